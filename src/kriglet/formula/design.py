"""The design matrix: formulaic codes the factors, multiplies them and names the columns."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser import types as syntax
from formulaic.transforms import C

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.evaluation import EVALUATION_ERRORS, Basis, Categories, Evaluator, FactorValue
from kriglet.formula.expressions import Call, Column, Expression, columns_of, walk
from kriglet.formula.parsing import Formula
from kriglet.formula.random_terms import RandomTerm, build_random_terms

_MAX_COLUMNS = 5_000
_MAX_CELLS = 500_000_000
_CELLS_PER_BLOCK = 4_000_000
_PRIVATE_CHARACTERS = 0xF0000

TermKind = Literal["intercept", "numeric", "factor", "spline", "interaction", "smoothed"]


@dataclass(frozen=True)
class Term:
    """One term of the formula, its columns in the design, and the data columns it uses."""

    name: str
    columns: tuple[int, ...]
    variables: frozenset[str]
    kind: TermKind


@dataclass(frozen=True)
class Design:
    matrix: Floats
    column_names: tuple[str, ...]
    terms: tuple[Term, ...]
    random: tuple[RandomTerm, ...]
    offset: Floats
    """The sum of the offset() terms for each row, and zero if there are none."""

    @property
    def random_terms(self) -> tuple[RandomTerm, ...]:
        """The random terms without their rows."""
        return tuple(replace(term, multiplier=np.empty(0), codes=None) for term in self.random)

    @property
    def beside_matrix(self) -> dict[str, Any]:
        """The offset, and a column of `groups` and one of `multipliers` for each random term."""
        shape = len(self.matrix), len(self.random)
        groups, multipliers = np.zeros(shape, dtype=np.intp), np.empty(shape)
        for k, term in enumerate(self.random):
            groups[:, k], multipliers[:, k] = 0 if term.codes is None else term.codes, term.multiplier
        return {"offset": self.offset, "groups": groups, "multipliers": multipliers}


def build_design(formula: Formula, evaluator: Evaluator) -> Design:
    rows = len(evaluator.table)
    values = {factor.text: evaluator.factor(factor) for factor in formula.fixed_factors}
    matrix, names, terms = _fixed_part(formula, values, rows)
    random = build_random_terms(formula.random, evaluator, values, {term.name: term.columns[0] for term in terms})
    if evaluator.fitting:
        _check_not_fixed_and_random(formula, values)
    return Design(matrix, names, terms, random, sum(map(evaluator.numbers, formula.offsets), np.zeros(rows)))


def _fixed_part(
    formula: Formula, values: dict[str, FactorValue], rows: int
) -> tuple[Floats, tuple[str, ...], tuple[Term, ...]]:
    if not formula.terms:
        return np.empty((rows, 0)), (), ()
    # formulaic holds several copies of what it builds, so it gets a block of rows at a time.
    step = _CELLS_PER_BLOCK // _checked_width(formula, values, rows)
    first = _materialise(formula, values, range(min(step, rows)))
    matrix = np.empty((rows, first.shape[1]))
    matrix[:step] = first
    for start in range(step, rows, step):
        matrix[start : start + step] = _materialise(formula, values, range(start, min(start + step, rows)))

    names: list[str] = []
    terms = []
    for factors, encoded in zip(formula.terms, first.model_spec.structure, strict=True):
        columns = tuple(range(len(names), len(names) + len(encoded.columns)))
        names += (_column_name(column, values) for column in encoded.columns)
        name = ":".join(factor.text for factor in factors) or "Intercept"
        if columns:
            terms.append(Term(name, columns, frozenset(columns_of(*factors)), _kind(factors, values, formula)))
    if len(set(names)) < len(names):
        raise InputError(f"Two terms would both be called {max(names, key=names.count)!r}. Rename that column.")
    return matrix, tuple(names), tuple(terms)


def _check_not_fixed_and_random(formula: Formula, values: dict[str, FactorValue]) -> None:
    """A coefficient for each group leaves nothing from which to estimate the variance between the groups."""

    def role(factor: Expression) -> tuple[bool, str]:
        """Whether the factor has levels, and what it is made of: soil and C(soil) are alike."""
        inner = factor.args[0] if isinstance(factor, Call) and factor.function == "C" else factor
        value = values.get(factor.text)
        has_levels = inner is not factor or isinstance(value, Categories) or getattr(value, "dtype", None) == "bool"
        return has_levels, inner.name if isinstance(inner, Column) else inner.text

    fixed = {frozenset(map(role, term)): ":".join(factor.text for factor in term) for term in formula.terms}
    for term in formula.random:
        if term.groups and (twin := fixed.get(frozenset(map(role, term.factors)))):
            raise InputError(f"{twin} already gives each group of {term.name} a coefficient. Keep one of the two.")


def _checked_width(formula: Formula, values: dict[str, FactorValue], rows: int) -> int:
    """A bound on the number of columns, refused if the matrix would be too large."""
    widths = {}
    for term in formula.terms:
        widths[":".join(factor.text for factor in term)] = math.prod(_width(values[factor.text]) for factor in term)
    total = max(sum(widths.values()), 1)
    if total > _MAX_COLUMNS or total * rows > _MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The design would be too large: {rows:,} rows by {total:,} columns ({8e-9 * rows * total:.1f} GB), "
            f"of which {widest} needs {widths[widest]:,}. Is that an identifier, or a number taken as a factor?"
        )
    return total


def _width(value: FactorValue) -> int:
    if isinstance(value, Categories):
        return len(value.levels)
    if isinstance(value, Basis):
        return len(value.columns)
    return 2 if value.dtype == bool else 1


def _stand_ins(values: dict[str, FactorValue]) -> dict[str, str]:
    """One character for each factor. Under its own name, formulaic would take a column called 1 for the intercept."""
    return {text: chr(_PRIVATE_CHARACTERS + i) for i, text in enumerate(values)}


def _column_name(encoded: str, values: dict[str, FactorValue]) -> str:
    """The name with the factors' own text. Where a truth value needs only its True column, that has the bare name."""
    for text, stand_in in _stand_ins(values).items():
        if stand_in in encoded:
            if isinstance(values[text], np.ndarray):
                encoded = encoded.replace(f"{stand_in}[T.True]", stand_in)
            encoded = encoded.replace(stand_in, text)
    return encoded


def _materialise(formula: Formula, values: dict[str, FactorValue], rows: range) -> Any:
    stand_ins = _stand_ins(values)
    intercept = [syntax.Factor("1", eval_method="literal")]
    terms = [
        syntax.Term([syntax.Factor(stand_ins[factor.text], eval_method="lookup") for factor in term] or intercept)
        for term in formula.terms
    ]
    context = {stand_ins[text]: _for_formulaic(value, slice(rows.start, rows.stop)) for text, value in values.items()}
    try:
        with np.errstate(all="ignore"):
            return formulaic.SimpleFormula(terms, _ordering="none").get_model_matrix(
                pd.DataFrame(index=range(len(rows))), context=context, output="numpy", na_action="ignore"
            )
    except (FormulaicError, *EVALUATION_ERRORS) as error:
        raise InputError(f"Cannot build the terms of the formula: {_column_name(str(error), values)}") from error


def _for_formulaic(value: FactorValue, rows: slice) -> Any:
    if isinstance(value, Categories):
        levels = pd.Index(value.levels, dtype=object)
        return C(pd.Series(pd.Categorical.from_codes(value.codes[rows], levels)), value.contrasts)
    if isinstance(value, Basis):
        return formulaic.FactorValues(
            {key: column[rows] for key, column in value.columns.items()},
            kind="numerical",
            spans_intercept=value.spans_intercept,
            drop_field=next(iter(value.columns), None),
        )
    if value.dtype == bool:
        return _for_formulaic(Categories(value[rows].astype(np.intp), [False, True], None), slice(None))
    return value[rows]


def _kind(factors: tuple[Expression, ...], values: dict[str, FactorValue], formula: Formula) -> TermKind:
    if len(factors) != 1:
        return "interaction" if factors else "intercept"
    value = values[factors[0].text]
    if isinstance(value, Basis):
        return "spline"
    if isinstance(value, Categories) or value.dtype == bool:
        return "factor"
    smoothed = any(isinstance(part, Call) and part.function in formula.extra_functions for part in walk(factors[0]))
    return "smoothed" if smoothed else "numeric"
