"""A design info as a part of a saved model, and back."""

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
from kriglet.formula.response import read_response
from kriglet.io.tables.calendars import CALENDARS
from kriglet.state import checked_array
from kriglet.storage import schema


def saved_design(info: DesignInfo) -> schema.Design:
    return schema.Design(
        formula=info.formula,
        column_names=list(info.column_names),
        term_kinds=[term.kind for term in info.terms],
        coords=list(info.coords),
        replicate=info.replicate,
        replicate_labels=list(info.replicate_labels),
        error_variance=info.error_variance,
        time=info.time,
        has_dates=info.has_dates,
        calendar=info.calendar,
        drivers={name: (mean, sd, least, most) for name, (mean, sd, least, most) in info.covariance_columns.items()},
        crs=info.crs,
        centroids=info.centroids,
        levels=info.learned.levels,
        truth_values=sorted(info.learned.truth_values),
        spellings=info.learned.spellings,
        transforms={text: schema.State(state) for text, state in info.learned.states.items()},
    )


def loaded_design(saved: schema.Design, transforms: Transforms) -> DesignInfo:
    try:
        return _checked_design(saved, transforms)
    except (RecursionError, RuntimeError, *EVALUATION_ERRORS) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"The saved formula cannot be used: {reason}") from error


def _checked_design(saved: schema.Design, transforms: Transforms) -> DesignInfo:
    if any(len(set(levels)) < len(levels) for levels in (saved.replicate_labels, *saved.levels.values())):
        raise ValueError("the levels are not distinct")
    if bool(saved.replicate_labels) != bool(saved.replicate):
        raise ValueError("the replicates and their labels disagree")
    if saved.calendar not in (None, *CALENDARS):
        raise ValueError(f"there is no calendar {saved.calendar!r}")
    parsed = parse_formula(saved.formula, transforms)
    states = {text: state.value for text, state in saved.transforms.items()}
    learned = Learned(saved.levels, states, set(saved.truth_values), saved.spellings)
    # Building the design for no rows proves that the parts fit together, and recovers the terms.
    empty = pd.DataFrame({name: np.empty(0) for name in parsed.columns})
    nowhere = Rows(np.empty((0, len(saved.coords))), np.empty(0, dtype=np.intp), tuple(saved.coords))
    evaluator = Evaluator(empty, nowhere, transforms, learned, fitting=False)
    if parsed.response.text not in saved.levels:  # A response of two labels is no number.
        read_response(parsed.response, evaluator, {})
    design = build_design(parsed, evaluator)
    kinds: Any = saved.term_kinds
    if list(design.column_names) != saved.column_names or not set(kinds) <= set(get_args(TermKind)):
        raise ValueError("it does not give the saved terms")
    return DesignInfo(
        formula=saved.formula,
        column_names=design.column_names,
        terms=tuple(replace(term, kind=kind) for term, kind in zip(design.terms, kinds, strict=True)),
        random=design.random_terms,
        coords=tuple(saved.coords),
        replicate=saved.replicate,
        replicate_labels=tuple(saved.replicate_labels),
        error_variance=saved.error_variance,
        time=saved.time,
        has_dates=saved.has_dates,
        calendar=saved.calendar,
        covariance_columns={name: checked_array(summary, 4).tolist() for name, summary in saved.drivers.items()},
        crs=saved.crs,
        centroids=saved.centroids,
        parsed=parsed,
        learned=learned,
    )
