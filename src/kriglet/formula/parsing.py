"""A formula as a response and a list of terms. formulaic does the algebra of terms, and never sees any Python."""

import ast
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import formulaic
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from kriglet.errors import InputError
from kriglet.formula.expressions import Call, Column, Constant, Expression, columns_of, parse_expression, walk

_MAX_LENGTH = 20_000
_MAX_TERMS = 2_000
_MAX_INTERACTION_ORDER = 6
_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Formula:
    response: Expression
    terms: tuple[tuple[Expression, ...], ...]
    """Each term's factors; the intercept has none."""
    extra_functions: frozenset[str]

    @property
    def factors(self) -> list[Expression]:
        return list({factor.text: factor for term in self.terms for factor in term}.values())

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.response, *self.factors)

    @property
    def prediction_columns(self) -> tuple[str, ...]:
        """The columns that new sites must have: not those that only extra transforms use."""
        return columns_of(*self.factors, stop_at=self.extra_functions)

    @property
    def categorical_columns(self) -> tuple[str, ...]:
        """The columns that appear only as C(column)."""
        wrapped = [factor.args[0] for factor in self.factors if isinstance(factor, Call) and factor.function == "C"]
        uses = [part for root in (self.response, *self.factors) for part in walk(root) if isinstance(part, Column)]
        return tuple(dict.fromkeys(use.name for use in uses if uses.count(use) == wrapped.count(use)))

    @property
    def response_log(self) -> tuple[float, float] | None:
        """(a, shift) such that the column is exp(a * response) - shift, if the response is such a logarithm."""
        response = _unwrapped(self.response)
        if not isinstance(response, Call) or response.function not in _LOG_OF_BASE:
            return None
        match _unwrapped(response.args[0]):
            case Column():
                shift = 0.0
            case Call(function=ast.Add, args=(Column(), Constant(value=c)) | (Constant(value=c), Column())):
                shift = float(c)
            case Call(function=ast.Sub, args=(Column(), Constant(value=c))):
                shift = -float(c)
            case _:
                return None
        return _LOG_OF_BASE[response.function], shift + (response.function == "log1p")


def parse_formula(text: str, extra_functions: Collection[str] = ()) -> Formula:
    if not isinstance(text, str) or len(text) > _MAX_LENGTH:
        raise InputError(f"The formula must be text of at most {_MAX_LENGTH:,} characters, such as 'zinc ~ dist'.")
    try:
        skeleton, factors = _replace_factors(text, extra_functions)
        if _expansion_size(DefaultFormulaParser().get_ast(skeleton)) > _MAX_TERMS:
            raise InputError(f"The formula expands to more than {_MAX_TERMS:,} terms.")
        sides: Any = formulaic.Formula(skeleton)
    except InputError:
        raise
    except Exception as error:  # On some malformed formulas the parser trips over itself, with any kind of error.
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the formula {text!r}. {reason}") from error

    def terms_of(side: Any) -> tuple[tuple[Expression, ...], ...]:
        names = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in side]
        if any(name not in factors for term in names for name in term):
            raise InputError(f"A number cannot be a term in {text!r}. Put arithmetic inside I(), as in I(2 * dist).")
        return tuple(tuple(factors[name] for name in term) for term in names)

    responses = terms_of(sides.lhs) if hasattr(sides, "lhs") else ()
    if not any(responses):
        raise InputError(f"The formula {text!r} has no response. Write it as 'response ~ terms'.")
    if len(responses) > 1 or len(responses[0]) > 1:
        raise InputError(f"The formula {text!r} has several responses. Give one, with any arithmetic inside I().")
    terms = terms_of(sides.rhs)
    if any(len(term) > _MAX_INTERACTION_ORDER for term in terms):
        raise InputError(f"An interaction can have at most {_MAX_INTERACTION_ORDER} factors.")
    return Formula(responses[0][0], terms, frozenset(extra_functions))


def _replace_factors(text: str, extra_functions: Collection[str]) -> tuple[str, dict[str, Expression]]:
    """'log(a) ~ b + 1' as 'f0 ~ f1 + 1', with what each stand-in means."""
    words = []
    stand_ins: dict[str, str] = {}
    factors: dict[str, Expression] = {}
    for token in tokenize(text):
        word = token.token
        if word == ".":
            raise InputError("Name the terms in the formula; '.' for all other columns is not supported.")
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            factor = Column(word, word) if token.kind is Token.Kind.NAME else parse_expression(word, extra_functions)
            if not columns_of(factor):
                raise InputError(f"{factor.text} in the formula uses no column.")
            word = stand_ins.setdefault(factor.text, f"f{len(stand_ins)}")
            factors[word] = factor
        elif "|" in word:
            raise InputError("'|' is not supported in a formula. Use C(group) for a term, or the replicate option.")
        words.append("%in%" if word == "in" else word)
    return " ".join(words), factors


def _expansion_size(node: Any) -> float:
    """A bound on the terms that formulaic would build, so that (a + b)**99 is refused and not attempted."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_expansion_size(argument) for argument in node.args]
    match node.operator.symbol:
        case "**" | "^":
            exponent = str(node.args[1])
            if not exponent.isdecimal() or not 1 <= int(exponent) <= _MAX_INTERACTION_ORDER:
                raise InputError(
                    f"Terms can be raised to a whole power from 1 to {_MAX_INTERACTION_ORDER}, which gives their "
                    "interactions. For a power of a column, write I(dist**2)."
                )
            size = sizes[0] ** int(exponent)
        case "*":
            size = math.prod(sizes) + sum(sizes)
        case ":":
            size = math.prod(sizes)
        case _:
            size = sum(sizes)
    return min(size, _MAX_TERMS + 1)


def _unwrapped(expression: Expression) -> Expression:
    while isinstance(expression, Call) and expression.function == "I":
        expression = expression.args[0]
    return expression
