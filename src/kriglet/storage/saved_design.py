"""A design info as a part of a saved model, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.formula.design import TermKind, build_design
from kriglet.formula.design_info import DesignInfo
from kriglet.formula.evaluation import EVALUATION_ERRORS, Evaluator, Learned
from kriglet.formula.functions import Rows, Transforms
from kriglet.formula.parsing import parse_formula
from kriglet.io.tables.levels import Level
from kriglet.state import checked_array, pack, unpack


def design_state(info: DesignInfo) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Strict JSON, and the arrays that it refers to by name."""
    arrays: dict[str, np.ndarray] = {}
    state = {
        "formula": info.formula,
        "column_names": list(info.column_names),
        "term_kinds": [term.kind for term in info.terms],
        "coords": list(info.coords),
        "replicate": info.replicate,
        "replicate_labels": list(info.replicate_labels),
        "error_variance": info.error_variance,
        "time": info.time,
        "has_dates": info.has_dates,
        "drivers": {name: list(summary) for name, summary in info.drivers.items()},
        "crs": info.crs,
        "centroids": info.centroids,
        "levels": {text: list(levels) for text, levels in info.learned.levels.items()},
        "truth_values": sorted(info.learned.truth_values),
        "spellings": info.learned.spellings,
        "transforms": {text: pack(state, arrays) for text, state in info.learned.states.items()},
    }
    return state, arrays


def design_from_state(state: Any, arrays: Mapping[str, np.ndarray], transforms: Transforms) -> DesignInfo:
    try:
        return _checked_design(state, arrays, transforms)
    except (RecursionError, RuntimeError, *EVALUATION_ERRORS) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"The saved formula cannot be used: {reason}") from error


def _checked_design(state: Any, arrays: Mapping[str, np.ndarray], transforms: Transforms) -> DesignInfo:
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
    truth_values, spellings = state["truth_values"], state["spellings"]
    if not (isinstance(truth_values, list) and all(isinstance(text, str) for text in truth_values)):
        raise ValueError("its truth values are not named")
    if not all(isinstance(level, Level) for merged in spellings.values() for level in merged.values()):
        raise ValueError("a spelling stands for no label")
    parsed = parse_formula(state["formula"], transforms)
    learned = Learned(
        levels={text: _checked_levels(levels) for text, levels in state["levels"].items()},
        states={text: {**unpack(packed, arrays)} for text, packed in state["transforms"].items()},
        truth_values=set(truth_values),
        spellings=spellings,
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
    return DesignInfo(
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
