"""The formula and labels of a model saved by kriglet 0.1.0, rewritten to say what that release really fitted.

That release read the left side as an algebra of terms, so that `after - before` meant `after`. It gave & and | the
precedence that they have in Python, dropped a column named 1, and merged labels that differed in spacing or a final
full stop. It also coded a truth value as one column of 0 and 1, as still happens to those not listed as truth values.
"""

import ast
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from kriglet.confounding.smoothing.terms import smoothers
from kriglet.errors import InputError
from kriglet.formula.expressions import BracketedLogic, Call, Column, columns_of, parse_expression, python_tree, text_of
from kriglet.formula.parsing import expanded, parse_formula
from kriglet.io.tables.levels import Level
from kriglet.state import unpack

_SPACING = re.compile(r"(?<!\d) | (?!\d)|[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]")


def with_formula_as_fitted(document: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The document of a version 1 file, changed so that today's reading of it gives the same model."""
    design, functions = document["recipe"], smoothers(None)  # Only their names are needed.
    content = unpack(document["content"], arrays)
    columns = content["observations"]["table"]["columns"]
    levels = _levels_by_column(design, content, functions)
    renamed: dict[str, str] = {}
    formula = _formula_as_fitted(design["formula"], levels, renamed)
    with suppress(InputError):
        if parse_formula(design["formula"], functions) == parse_formula(formula, functions):
            formula = design["formula"]
    spellings = {
        name: merged
        for name, known in levels.items()
        if isinstance(columns.get(name), dict) and (merged := _merged(columns[name]["labels"], known))
    }
    document = _renamed(document, renamed) if renamed else document
    return document | {"recipe": document["recipe"] | {"formula": formula, "truth_values": [], "spellings": spellings}}


def _levels_by_column(design: Any, content: Any, functions: Collection[str]) -> dict[str, list[Level]]:
    levels: dict[str, list[Level]] = defaultdict(list)
    for text, known in design["levels"].items():
        if text in content["observations"]["table"]["columns"]:
            levels[text] += known
            continue
        match parse_expression(text, functions):
            case Column(name=name) | Call(function="C", args=(Column(name=name), *_)):
                levels[name] += known
    if design["replicate"]:
        levels[design["replicate"]] += design["replicate_labels"]
    match content["specification"]["domain"]:
        case {"state": {"geometry": {"ids": list(ids)}}}:
            levels[design["coords"][0]] += ids
    return levels


def _formula_as_fitted(text: str, levels: dict[str, list[Level]], renamed: dict[str, str]) -> str:
    words = []
    stand_ins: dict[str, str] = {}
    for token in tokenize(text):
        word = "%in%" if token.token == "in" else token.token
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            code = f"`{token.token}`" if token.kind is Token.Kind.NAME else _code_as_fitted(word, levels, renamed)
            word = stand_ins.setdefault(re.sub(r"^`([^\W\d]\w*)`$", r"\1", code), f"f{len(stand_ins)}")
        words.append(word)
    sides = expanded(" ".join(words))
    codes = {stand_in: code for code, stand_in in stand_ins.items()}
    [[response], terms] = (
        [[codes[factor.expr] for factor in term.factors if factor.expr != "1"] for term in side]
        for side in (sides.lhs, sides.rhs)
    )
    has_intercept = [] in terms
    products = (":".join(code for code in term if not (has_intercept and code == "`1`")) for term in terms)
    return f"{response[0]} ~ {' + '.join(['0'] * (not has_intercept) + list(filter(None, products))) or '1'}"


def _code_as_fitted(code: str, levels: dict[str, list[Level]], renamed: dict[str, str]) -> str:
    """The code with brackets for Python's precedence, and with labels spelt as their levels are.

    Labels that are only compared with are added to `levels`, and comparisons whose text changes to `renamed`.
    """
    tree, aliases = python_tree(code)
    comparisons = [(node, text_of(node, aliases)) for node in ast.walk(tree) if isinstance(node, ast.Compare)]
    for node, _ in comparisons:
        for side, other in (node.left, node.comparators[0]), (node.comparators[0], node.left):
            if isinstance(other, ast.Constant) and isinstance(label := other.value, str):
                [name] = columns_of(parse_expression(text_of(side, aliases), ()))
                other.value = level = _merged([label], levels[name]).get(label, label)
                levels[name].append(level)
    for node, before in comparisons:
        if (after := text_of(BracketedLogic().visit(node), aliases)) != before:
            renamed[before] = after
    code = text_of(BracketedLogic().visit(tree), aliases)
    return code if isinstance(tree, ast.Call | ast.Name) and not code.startswith("`") else f"{{{code}}}"


def _merged(labels: list[Level], levels: list[Level]) -> dict[str, str]:
    """Each label that is no level, with the one level that 0.1.0 took it for."""
    known = {level for level in levels if isinstance(level, str)}
    alike = defaultdict(list)
    for level in known:
        alike[_wording(level)].append(level)
    strays = (label for label in labels if isinstance(label, str) and label not in known)
    return {label: found[0] for label in strays if len(found := alike[_wording(label)]) == 1}


def _wording(label: str) -> str:
    """What 0.1.0 compared of two labels."""
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    words = re.findall(r"[^\W\d_]+", text)
    letters = "".join(words).casefold()
    is_prose = len(set(letters)) > 2 and all(word in (word.lower(), word.upper(), word.title()) for word in words)
    ignores_case = is_prose or letters in ("no", "on", "off", "all")
    return _SPACING.sub("", text.casefold() if ignores_case else text).removesuffix(".")


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    """The names of terms recur in the keys and indexes of every table, so they are replaced in all text."""
    if isinstance(value, dict):
        return {_renamed(key, names): _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    if isinstance(value, str):
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(longest_first, lambda match: names[match[0]], value)
    return value
