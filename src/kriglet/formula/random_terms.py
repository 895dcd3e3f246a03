"""The terms whose coefficients are random, computed for the rows of a table: groups, varying slopes and smooths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.errors import InputError
from kriglet.formula.evaluation import Evaluator, FactorValue
from kriglet.formula.expressions import Call, columns_of
from kriglet.formula.roles import RandomKind, WrittenRandomTerm

_FEWEST_VALUES_TO_SMOOTH = 4


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Row i gains multiplier[i] times its group's effect or a field at its site, or a curve at multiplier[i]."""

    name: str
    """Such as '(1 | g)', '(0 + x | g)', 'varying(x)' or 's(x)'."""
    kind: RandomKind
    multiplier: Floats
    """One for each row: ones for an intercept, and otherwise x."""
    codes: Integers | None
    """For groups, each row's position in `levels`. A group that the fit did not see has a negative code, which its
    rows share within one table."""
    levels: tuple[str, ...]
    """The labels of the groups in the fit."""
    variables: frozenset[str]
    fixed_column: int | None
    """For a varying slope or a smooth, the column of the design that holds x."""
    basis_size: int | None
    """The k of a smooth, if the formula gives it."""


def build_random_terms(
    written: Sequence[WrittenRandomTerm],
    evaluator: Evaluator,
    values: Mapping[str, FactorValue],
    fixed_columns: Mapping[str, int],
) -> tuple[RandomTerm, ...]:
    """`values` holds the factors of the fixed terms, and `fixed_columns` those terms' first columns, both by text."""
    terms = []
    for term in written:
        codes, levels = group_codes(term.groups, evaluator) if term.groups else (None, ())
        terms.append(
            RandomTerm(
                name=term.name,
                kind=term.kind,
                multiplier=_multiplier(term, evaluator, values),
                codes=codes,
                levels=levels,
                variables=frozenset(columns_of(*term.factors)),
                fixed_column=fixed_columns[term.covariate.text] if term.covariate and not term.groups else None,
                basis_size=term.basis_size,
            )
        )
    if evaluator.fitting:
        _check_groups([term for term in terms if term.kind == "group"])
    return tuple(terms)


def _multiplier(term: WrittenRandomTerm, evaluator: Evaluator, values: Mapping[str, FactorValue]) -> Floats:
    if term.covariate is None:
        return np.ones(len(evaluator.table))
    text = term.covariate.text
    value = values[text] if text in values else evaluator.factor(term.covariate)
    if not isinstance(value, np.ndarray):
        raise InputError(f"{term.name} needs one number for each row, but {text} is a factor or has several columns.")
    if value.dtype == bool:
        raise InputError(
            f"{term.name} needs a number, but {text} is a truth value, and so a factor. For its 0 and 1, write "
            f"I(1 * ({text}))."
        )
    if evaluator.fitting and not np.ptp(value):
        raise InputError(f"{term.name} cannot be estimated: {text} is constant, at {value[0]:g} in every row used.")
    if evaluator.fitting and term.kind == "smooth":
        distinct, needed = len(np.unique(value)), term.basis_size or _FEWEST_VALUES_TO_SMOOTH
        if distinct < needed:
            advice = "Choose a smaller k, or use" if term.basis_size else "Use"
            raise InputError(
                f"{term.name} needs at least {needed} distinct values, but {text} has {distinct}. {advice} C({text})."
            )
    return np.array(value, dtype=float)


def group_codes(factors: Sequence[Call], evaluator: Evaluator) -> tuple[Integers, tuple[str, ...]]:
    """Each row's combination of the factors' levels, and the labels of the combinations that the fit saw."""
    codes, levels = evaluator.group_codes(factors[0])
    labels = [str(level) for level in levels]
    for count, factor in enumerate(factors[1:], 2):
        inner, levels = evaluator.group_codes(factor)
        # A pair of levels is learned as one number, since labels joined by a colon could be ambiguous.
        pairs = np.where((codes < 0) | (inner < 0), -1, codes * len(levels) + inner)
        key = ":".join(each.text for each in factors[:count])
        if evaluator.fitting:
            evaluator.learned.levels[key] = np.unique(pairs).tolist()
        seen = np.array(evaluator.learned.levels[key], dtype=np.intp)
        if not len(seen) or (np.diff(seen, prepend=-1) <= 0).any():
            raise ValueError(f"the groups of {key} are not in order")
        labels = [f"{labels[pair // len(levels)]}:{levels[pair % len(levels)]}" for pair in seen.tolist()]
        positions = np.searchsorted(seen, pairs).clip(max=len(seen) - 1)
        if (unseen := seen[positions] != pairs).any():
            new_pairs = np.column_stack([codes[unseen], inner[unseen]])
            positions[unseen] = -1 - np.unique(new_pairs, axis=0, return_inverse=True)[1].ravel()
        codes = positions
    return codes, tuple(labels)


def _check_groups(terms: Sequence[RandomTerm]) -> None:
    for term in terms:
        if len(term.levels) == 1:
            raise InputError(
                f"{term.name} has only the group {term.levels[0]!r} in the rows used, so the variance between groups "
                "cannot be estimated. Remove it from the formula."
            )
        if len(term.levels) == len(term.multiplier):
            raise InputError(
                f"{term.name} has a group for every row, so it cannot be told from the nugget. "
                "Remove it from the formula."
            )
    for one, other in combinations(terms, 2):
        if len(one.levels) == len(other.levels) and np.array_equal(one.multiplier, other.multiplier):
            pairs = np.asarray(one.codes) * len(one.levels) + np.asarray(other.codes)
            if len(np.unique(pairs)) == len(one.levels):
                raise InputError(
                    f"{one.name} and {other.name} divide the rows into the same groups, so their variances cannot be "
                    "told apart. Keep one of them."
                )
