"""A recipe as a part of a saved model, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from kriglet.data.design import TermKind, build_design
from kriglet.data.evaluation import EVALUATION_ERRORS, Evaluator, Learned
from kriglet.data.formula import parse_formula
from kriglet.data.functions import Rows, Transforms
from kriglet.data.levels import Level
from kriglet.data.recipe import Recipe
from kriglet.data.state import checked_array, pack, unpack
from kriglet.errors import InputError


def recipe_state(recipe: Recipe) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Strict JSON, and the arrays that it refers to by name."""
    arrays: dict[str, np.ndarray] = {}
    state = {
        "formula": recipe.formula,
        "column_names": list(recipe.column_names),
        "term_kinds": [term.kind for term in recipe.terms],
        "coords": list(recipe.coords),
        "replicate": recipe.replicate,
        "replicate_labels": list(recipe.replicate_labels),
        "error_variance": recipe.error_variance,
        "time": recipe.time,
        "has_dates": recipe.has_dates,
        "drivers": {name: list(summary) for name, summary in recipe.drivers.items()},
        "crs": recipe.crs,
        "centroids": recipe.centroids,
        "levels": {text: list(levels) for text, levels in recipe.learned.levels.items()},
        "transforms": {text: pack(state, arrays) for text, state in recipe.learned.states.items()},
    }
    return state, arrays


def recipe_from_state(state: Any, arrays: Mapping[str, np.ndarray], transforms: Transforms) -> Recipe:
    try:
        return _checked_recipe(state, arrays, transforms)
    except (RecursionError, RuntimeError, *EVALUATION_ERRORS) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"The saved formula cannot be used: {reason}") from error


def _checked_recipe(state: Any, arrays: Mapping[str, np.ndarray], transforms: Transforms) -> Recipe:
    coords, replicate, variance, crs = (state[key] for key in ("coords", "replicate", "error_variance", "crs"))
    if not (isinstance(coords, list) and 1 <= len(coords) <= 3 and all(isinstance(name, str) for name in coords)):
        raise ValueError("the coordinates are not one to three names")
    if not all(isinstance(name, str | None) for name in (replicate, variance, crs, state["time"], *state["drivers"])):
        raise ValueError("a name is not text")
    if not all(isinstance(state[key], bool) for key in ("has_dates", "centroids")):
        raise ValueError("it does not say whether its times are dates and its sites centroids")
    labels = _checked_levels(state["replicate_labels"])
    if bool(labels) != bool(replicate):
        raise ValueError("the replicates and their labels disagree")
    parsed = parse_formula(state["formula"], transforms)
    learned = Learned(
        levels={text: _checked_levels(levels) for text, levels in state["levels"].items()},
        states={text: {**unpack(packed, arrays)} for text, packed in state["transforms"].items()},
    )
    # Building the design for no rows proves that the parts fit together, and recovers the terms.
    empty = pd.DataFrame({name: np.empty(0) for name in parsed.columns})
    nowhere = Rows(np.empty((0, len(coords))), np.empty(0, dtype=np.intp), tuple(coords))
    evaluator = Evaluator(empty, nowhere, transforms, learned, fitting=False)
    evaluator.numbers(parsed.response)
    design = build_design(parsed, evaluator)
    kinds = state["term_kinds"]
    if list(design.column_names) != state["column_names"] or not set(kinds) <= set(get_args(TermKind)):
        raise ValueError("it does not give the saved terms")
    return Recipe(
        formula=state["formula"],
        column_names=design.column_names,
        terms=tuple(replace(term, kind=kind) for term, kind in zip(design.terms, kinds, strict=True)),
        coords=tuple(coords),
        replicate=replicate,
        replicate_labels=tuple(labels),
        error_variance=variance,
        time=state["time"],
        has_dates=state["has_dates"],
        drivers={name: checked_array(summary, 4).tolist() for name, summary in state["drivers"].items()},
        crs=crs,
        centroids=state["centroids"],
        parsed=parsed,
        learned=learned,
    )


def _checked_levels(levels: Any) -> list[Level]:
    if not isinstance(levels, list) or len({level for level in levels if isinstance(level, Level)}) != len(levels):
        raise ValueError("the levels are not distinct labels")
    return levels
