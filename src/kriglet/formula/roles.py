"""The role of each term of a formula: fixed, random or an offset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from kriglet.errors import InputError
from kriglet.formula.expressions import Call, Constant, Expression, as_argument, as_factor, unquoted, unwrapped
from kriglet.formula.functions import WHOLE_TERMS

_BASIS_SIZES = range(3, 201)

RandomKind = Literal["group", "varying", "smooth"]


@dataclass(frozen=True)
class WrittenRandomTerm:
    """A term with random coefficients, before it meets any data."""

    kind: RandomKind
    covariate: Expression | None
    """None for a random intercept."""
    groups: tuple[Call, ...] = ()
    """The factors whose combinations are the groups, each as C(g)."""
    basis_size: int | None = None

    @property
    def factors(self) -> tuple[Expression, ...]:
        return (self.covariate, *self.groups) if self.covariate else self.groups

    @property
    def name(self) -> str:
        if self.covariate and not self.groups:
            return f"{'s' if self.kind == 'smooth' else 'varying'}({as_argument(self.covariate)})"
        effect = f"0 + {as_factor(self.covariate)}" if self.covariate else "1"
        return f"({effect} | {':'.join(as_factor(group.args[0]) for group in self.groups)})"

    @property
    def code(self) -> str:
        """The term as a formula would write it."""
        return f"{self.name[:-1]}, k={self.basis_size})" if self.basis_size else self.name


_Terms = list[tuple[Expression, ...]]
Part = Expression | list[WrittenRandomTerm]
"""What a stand-in means: a factor, or all the terms that a bracket with a bar asks for."""


def sorted_by_role(terms: Sequence[tuple[Part, ...]]) -> tuple[_Terms, list[WrittenRandomTerm], list[Expression]]:
    """The fixed terms, with the covariates of varying() and s() among them; the random terms; and the offsets."""
    fixed: _Terms = []
    random: list[WrittenRandomTerm] = []
    offsets: list[Expression] = []
    # With I(a * b) among the terms, varying(a * b) must not add the same column again.
    covariates = {_bare(term[0]).text: term[0] for term in terms if len(term) == 1 and not isinstance(term[0], list)}
    for term in terms:
        match term:
            case [list(group_terms)]:
                random += group_terms
            case [Call(function="offset", args=[argument])]:
                offsets.append(unquoted(argument))
            case [Call(function="varying" | "s" as function, args=[argument]) as call]:
                if _bare(argument).text not in covariates:
                    covariates[_bare(argument).text] = unquoted(argument)
                    fixed.append((unquoted(argument),))
                covariate = covariates[_bare(argument).text]
                kind: RandomKind = "smooth" if function == "s" else "varying"
                random.append(WrittenRandomTerm(kind, covariate, basis_size=_basis_size(call)))
            case _:
                fixed.append(ordinary_factors(term, "an interaction"))
    distinct: dict[Any, WrittenRandomTerm] = {}
    for each in random:
        key = (each.kind, each.covariate and _bare(each.covariate).text, frozenset(group.text for group in each.groups))
        if distinct.setdefault(key, each).basis_size != each.basis_size:
            raise InputError(f"{each.name} is in the formula twice, with different k.")
    return fixed, list(distinct.values()), offsets


def terms_for_groups(effects: _Terms, groupings: _Terms, correlated: bool) -> list[WrittenRandomTerm]:
    """Each effect before a bar for each grouping after it."""
    groupings = [grouping for grouping in groupings if grouping]
    if not effects or not groupings:
        raise InputError("A term for groups needs an intercept or a slope before its bar, and a column after it.")
    if any(len(effect) > 1 for effect in effects):
        raise InputError("A slope for groups takes one covariate. For a product, write (0 + I(a * b) | group).")
    terms = [
        WrittenRandomTerm("group", unquoted(effect[0]) if effect else None, tuple(map(_as_group, grouping)))
        for grouping in groupings
        for effect in effects
    ]
    if len(effects) > 1 and correlated:
        raise InputError(
            "Correlated effects of a group are not supported. For independent ones, write || in place of |, or "
            f"{' + '.join(term.name for term in terms)}."
        )
    return terms


def ordinary_factors(term: Sequence[Part], place: str) -> tuple[Expression, ...]:
    factors = []
    for part in term:
        if isinstance(part, list) or is_whole_term(part):
            name = part[0].name if isinstance(part, list) else part.text
            raise InputError(f"{name} cannot be part of {place}. Add it to the formula as a term by itself.")
        factors.append(part)
    return tuple(factors)


def _basis_size(call: Call) -> int | None:
    match call.keywords.get("k"):
        case None:
            return None
        case Constant(value=int(size)) if size in _BASIS_SIZES:
            return size
    raise InputError(f"In {call.text}, k must be a whole number from {_BASIS_SIZES[0]} to {_BASIS_SIZES[-1]}.")


def _as_group(factor: Expression) -> Call:
    labels = unquoted(factor.args[0] if isinstance(factor, Call) and factor.function == "C" else factor)
    argument = replace(labels, text=as_argument(labels))
    return Call(f"C({argument.text})", "C", (argument,))


def is_whole_term(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function in WHOLE_TERMS


def _bare(expression: Expression) -> Expression:
    return unquoted(unwrapped(expression))
