"""Whether the parts of a loaded analysis are of the kinds that a fit makes. Anyone can write a checksum."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import COLUMNS, Effect
from kriglet.covariances.matern import Matern
from kriglet.covariances.process import Process
from kriglet.domains.choice import lattice_of
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.likelihood import Method
from kriglet.inference.model import Model
from kriglet.solvers.tapered.taper import Tapered

_LARGEST = 1e150  # its square is still finite
_BY_SCALE = ["slope", "lower", "upper", "fitted", "fitted_lower", "fitted_upper"]
_Number = int | float


def check_observations(observations: Observations) -> None:
    """Before anything is computed from them: the compiled kernels trust the shapes that they are given."""
    if not _sound_observations(observations):
        raise ValueError("its observations do not fit together")


def check_parts(analysis: Analysis) -> None:
    model = analysis.model
    sound = {
        "options and sites": _sound_options(model),
        "tapers": _sound_taper(model.specification.solver, analysis.estimate.process),
        "estimates": _sound_estimate(analysis.estimate, len(model.observations.info.column_names)),
        "tables": _sound_tables(analysis),
        "findings": _sound_findings(analysis),
    }
    if damaged := [name for name, is_sound in sound.items() if not is_sound]:
        raise ValueError(f"its {damaged[0]} are not those of a fit")
    if persistent := analysis.estimate.process.persistent:
        covariance_of(persistent.values)  # checks the family's limits


def _sound_options(model: Model) -> bool:
    asked = model.specification
    lattice = lattice_of(asked.domain)
    return (
        asked.method in get_args(Method)
        and hasattr(asked.solver, "set_up")
        and isinstance(asked.persistent, Matern | None)
        and (lattice is None or bool(np.isin(model.observations.coordinates, np.arange(len(lattice.ids))).all()))
    )


def _sound_taper(solver: Any, process: Process) -> bool:
    if not isinstance(solver, Tapered):
        return True
    return bool(solver.taper.support and solver.taper.smoothness) if solver.taper else process.support_map is not None


def _sound_observations(rows: Observations) -> bool:
    info, count = rows.info, len(rows.rows)
    return (
        count > len(info.column_names)
        and rows.response.shape == rows.replicate.shape == rows.error_variance.shape == (count,)
        and rows.design.shape == (count, len(info.column_names))
        and rows.coordinates.shape == (count, len(info.coords))
        and rows.features.shape == (count, len(info.feature_columns))
        and _are_floats(rows.response, rows.design, rows.coordinates, rows.features, rows.error_variance)
        and rows.error_variance.min() >= 0
        and rows.replicate.dtype.kind == "i"
        and 0 <= rows.replicate.min() <= rows.replicate.max() < max(len(info.replicate_labels), 1)
        and {*info.parsed.columns, *info.new_columns} <= set(rows.table.columns)
        and np.allclose(replace(info, time=None).features(rows.table), rows.features[:, bool(info.time) :])
        and _maps_names_to(rows.dropped, int)
        and _all_of([rows.dropped_count, rows.copies], int)
        and isinstance(rows.geographic, bool | None)
    )


def _sound_estimate(estimate: Estimate, terms: int) -> bool:
    process = estimate.process
    return (
        _are_floats(estimate.coefficients, estimate.covariance_root)
        and (estimate.coefficients.shape, estimate.covariance_root.shape) == ((terms,), (terms, terms))
        and _all_of([estimate.relative_derivatives, estimate.information], np.ndarray)
        and np.array([estimate.loglik, estimate.spatial_gain, process.jitter, *process.values.values()]).dtype == float
        and isinstance(estimate.converged, bool)
        and _maps_names_to(estimate.at_bounds, str)
        and {*process.free, *estimate.at_bounds} <= set(process.values)
    )


def _sound_tables(analysis: Analysis) -> bool:
    coefficients = analysis.coefficients
    return (
        tuple(coefficients.index) == analysis.model.observations.info.column_names
        and _all_of(coefficients["verdict"], str)
        and _holds_numbers(coefficients, [name for name in COLUMNS if name != "verdict"])
        and _holds_numbers(analysis.parameters, ["estimate", "lower", "upper"], alone=True)
        and _holds_numbers(analysis.tests, ["p"], alone=True)
        and _all_of([*analysis.parameters.index, *analysis.tests.index], str)
    )


def _sound_findings(analysis: Analysis) -> bool:
    return (
        _maps_names_to(analysis.tried, _Number)
        and _maps_names_to(analysis.not_checked, str)
        and analysis.effect in (None, *get_args(Effect))
        and isinstance(analysis.persistence, str | None)
        and {*analysis.findings, *analysis.not_checked} == set(analysis.coefficients.index)
        and all(
            _holds_numbers(found.by_scale, _BY_SCALE)
            and _all_of((value for value in vars(found).values() if value is not found.by_scale), _Number)
            for found in analysis.findings.values()
        )
    )


def _are_floats(*arrays: np.ndarray) -> bool:
    return all(array.dtype == np.float64 and np.abs(array).max(initial=0) < _LARGEST for array in arrays)


def _all_of(values: Iterable[Any], kind: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


def _maps_names_to(mapping: Any, kind: Any) -> bool:
    return isinstance(mapping, Mapping) and _all_of(mapping, str) and _all_of(mapping.values(), kind)


def _holds_numbers(table: pd.DataFrame, columns: Sequence[str], alone: bool = False) -> bool:
    """Whether it has these columns, of numbers; and with `alone`, nothing but numbers."""
    dtypes = table.dtypes if alone else table[columns].dtypes
    return set(columns) <= set(table.columns) and (table.empty or all(dtype.kind in "iuf" for dtype in dtypes))
