"""A formula as a response and a list of terms.

The left side is arithmetic. On the right, formulaic does the algebra of terms, on stand-ins for the factors.
"""

import ast
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import formulaic
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from kriglet.errors import InputError
from kriglet.formula.expressions import QUOTED, Call, Column, Constant, Expression, columns_of, parse_expression, walk

_MAX_LENGTH = 20_000
_MAX_TERMS = 2_000
_MAX_INTERACTION_ORDER = 6
_NAME = re.compile(r"(?![\d.]+$)[\w.]+|`[^`]+`")
_NUMBER_AS_TERM = (
    "A number cannot be a term or a part of one. Put arithmetic inside I(), as in I(1 / dist), and backticks around "
    "a column that is named by a number, as in `2020`."
)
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
        left, right = _sides(text)
        response = _response(left, extra_functions)
        terms = _terms(list(tokenize(right)), extra_functions)
    except InputError:
        raise
    except Exception as error:  # On some malformed formulas the parser trips over itself, with any kind of error.
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the formula {text!r}. {reason}") from error
    _check_distinct([response, *(factor for term in terms for factor in term)])
    return Formula(response, terms, frozenset(extra_functions))


def _sides(text: str) -> tuple[str, str]:
    """What stands before and after the first ~ outside brackets and quotes."""
    depth = 0
    for match in re.finditer(rf"{QUOTED}|[~(){{}}]", text):
        depth += (match[0] in "({") - (match[0] in ")}")
        if match[0] == "~" and not depth and (left := text[: match.start()].strip()):
            return left, text[match.end() :]
    if depth:
        raise ValueError("Its brackets do not match.")
    raise InputError(f"The formula {text!r} has no response. Write it as 'response ~ terms'.")


def _response(code: str, extra_functions: Collection[str]) -> Expression:
    response = Column(code, code.strip("`")) if _NAME.fullmatch(code) else parse_expression(code, extra_functions)
    if not columns_of(response):
        raise InputError(f"The response {code} uses no column. If that is a column's name, write `{code}`.")
    return Column(response.name, response.name) if isinstance(response, Column) else response


def _terms(tokens: Sequence[Token], extra_functions: Collection[str]) -> tuple[tuple[Expression, ...], ...]:
    skeleton, factors = _replace_factors(tokens, extra_functions)
    _check_not_arithmetic(DefaultFormulaParser().get_ast(skeleton))
    sides = expanded(skeleton)
    terms = [tuple(factors[factor.expr] for factor in term.factors if factor.expr != "1") for term in sides.rhs]
    if any(len(term) > _MAX_INTERACTION_ORDER for term in terms):
        raise InputError(f"An interaction can have at most {_MAX_INTERACTION_ORDER} factors.")
    return tuple(terms)


def expanded(skeleton: str) -> Any:
    """The terms on both sides of a formula whose factors are plain names."""
    if _expansion_size(DefaultFormulaParser().get_ast(skeleton)) > _MAX_TERMS:
        raise InputError(f"The formula expands to more than {_MAX_TERMS:,} terms.")
    return formulaic.Formula(skeleton)


def _replace_factors(tokens: Sequence[Token], extra_functions: Collection[str]) -> tuple[str, dict[str, Expression]]:
    """'log(a) + b + 1' as 'response ~ f0 + f1 + 1', with what each stand-in means."""
    words = ["response", "~"]
    stand_ins: dict[tuple[type, str], str] = {}
    factors: dict[str, Expression] = {}
    for token in tokens:
        word = token.token
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            factor = Column(word, word) if token.kind is Token.Kind.NAME else parse_expression(word, extra_functions)
            if not columns_of(factor):
                raise InputError(f"{factor.text} in the formula uses no column.")
            word = stand_ins.setdefault((type(factor), factor.text), f"f{len(stand_ins)}")
            factors[word] = factor
        elif word == ".":
            raise InputError("Name the terms in the formula; '.' for all other columns is not supported.")
        elif token.kind is Token.Kind.VALUE:
            _check_constant(word, words)
        elif "|" in word:
            raise InputError("'|' is not supported in a formula. Use C(group) for a term, or the replicate option.")
        words.append("%in%" if word == "in" else word)
    return " ".join(words), factors


def _check_constant(word: str, before: list[str]) -> None:
    """Among terms, a constant is an exponent, or the 1 or 0 that keeps or removes the intercept."""
    if before[-1] in ("**", "^"):
        return
    if word[0] in "'\"":
        raise InputError(f"{word} is text, not a term. Put backticks around a column name, as in `{word[1:-1]}`.")
    if word not in ("0", "1") or before[-1] in ("*", "/", ":", "%in%"):
        raise InputError(_NUMBER_AS_TERM)
    # R would remove the intercept here, and formulaic would keep it.
    if (word == "0" or before[-1].endswith("-")) and before.count("(") > before.count(")"):
        raise InputError("Remove the intercept outside any brackets, or put arithmetic inside I(), as in I(dist - 1).")


def _check_not_arithmetic(node: Any) -> None:
    """In the algebra of terms, both 1/dist and dist**2 come to plain dist, which is never what was meant."""
    if not hasattr(node, "operator"):
        return
    if node.operator.symbol in ("*", "/", ":", "in") and any(str(part) == "1" for part in node.args):
        raise InputError(_NUMBER_AS_TERM)
    if node.operator.symbol in ("**", "^") and not hasattr(node.args[0], "operator"):
        raise InputError("Among terms, a power gives the interactions of a sum. For a square, write I(dist**2).")
    for part in node.args:
        _check_not_arithmetic(part)


def _check_distinct(expressions: Sequence[Expression]) -> None:
    """Expressions are known by their text, so a column named log(a) cannot stand beside the logarithm of a."""
    columns = {each.text for each in expressions if isinstance(each, Column)}
    for each in expressions:
        if isinstance(each, Call) and each.text in columns:
            raise InputError(f"{each.text} is both a column and a calculation in the formula. Rename that column.")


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
                    f"A sum of terms can be raised to a whole power from 1 to {_MAX_INTERACTION_ORDER}, which gives "
                    "their interactions. For a power of a column, write I(dist**2)."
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
