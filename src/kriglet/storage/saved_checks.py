"""Whether the numbers of a loaded analysis fit together.

The schema has checked their types. Anyone can write a checksum, and the compiled kernels trust the shapes and the
parameters that they are given.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kriglet.arguments import check_number
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import COLUMNS
from kriglet.covariances.anisotropy import SLOPES
from kriglet.covariances.covariance import check_parameter
from kriglet.covariances.names import FAMILY
from kriglet.covariances.on_domain import check_admitted
from kriglet.covariances.parameters import NUGGET, join_components, split_components
from kriglet.covariances.structure import covariance_of
from kriglet.domains.lattice.lattice import Lattice
from kriglet.formula.observations import Observations
from kriglet.inference.model import Model
from kriglet.model.effects import Setting
from kriglet.solvers.tapered.taper import Tapered

_LARGEST = 1e150  # its square is still finite
_LARGEST_FACTOR = 1e3  # of non-stationarity, which is raised to the power of a standardised covariate
_BY_SCALE = ["slope", "lower", "upper", "fitted", "fitted_lower", "fitted_upper"]


def check_observations(rows: Observations, lattice: Lattice | None) -> None:
    """This must come before anything is computed from them."""
    info, count = rows.info, len(rows.rows)
    if not (
        count > len(info.column_names)
        and rows.response.shape == rows.offset.shape == rows.replicate.shape == rows.error_variance.shape == (count,)
        and rows.design.shape == (count, len(info.column_names))
        and rows.coordinates.shape == (count, len(info.coords))
        and rows.features.shape == (count, len(info.feature_columns))
        and rows.groups.shape == rows.multipliers.shape == (count, len(info.random))
        and _are_floats(rows.response, rows.design, rows.offset, rows.coordinates, rows.features, rows.multipliers)
        and _are_floats(rows.error_variance)
        and rows.error_variance.min() >= 0
        and (rows.trials is not None) == info.parsed.has_trials
        and (
            rows.trials is None
            or (rows.trials.shape == (count,) and _are_floats(rows.trials) and rows.trials.min() > 0)
        )
        and (rows.censoring is None or (rows.censoring.shape == (count,) and _are_codes(rows.censoring + 4, range(7))))
        and _are_codes(rows.replicate, info.replicate_labels)
        and all(_are_codes(codes, term.levels) for codes, term in zip(rows.groups.T, info.random, strict=True))
        and (lattice is None or np.isin(rows.coordinates, np.arange(len(lattice.ids))).all())
        and {*info.parsed.columns, *info.new_columns} <= set(rows.table.columns)
        and np.allclose(replace(info, time=None).features(rows.table), rows.features[:, bool(info.time) :])
    ):
        raise ValueError("its observations do not fit together")


def check_analysis(analysis: Analysis) -> None:
    if list(analysis.estimate.setting.values) != list(analysis.model.parameters):
        raise ValueError("its parameters are not those of its effects")
    estimate, stacking = analysis.estimate, analysis.estimate.stacking
    coarse = [fit.setting for fit in stacking.fits] if stacking else []
    for setting in [estimate.setting, *coarse, *(each.setting for each in estimate.alternatives)]:
        _check_parameters(analysis.model, setting)
    if estimate.alternatives and not np.isclose(sum(each.weight for each in estimate.alternatives), 1):
        raise ValueError("the weights of its covariances do not add up to 1")
    checks = {"solver's settings": _sound_solver, "estimates": _sound_estimate, "tables": _sound_tables}
    checks["weights for gaps"] = _sound_stacking
    for name, is_sound in checks.items():
        if not is_sound(analysis):
            raise ValueError(f"its {name} are not those of a fit")


def _check_parameters(model: Model, setting: Setting) -> None:
    """A coarse fit may have fewer components than the model."""
    components, shared = split_components(model.parameters)
    given, *allowed = (
        {each for each in parameters if each.effect != FAMILY}
        for parameters in (setting.values, model.parameters, join_components(components[:1], shared))
    )
    if given not in allowed:
        raise ValueError("its parameters are not those of its effects")
    check_parameter("jitter", setting.jitter, zero_allowed=True)
    check_parameter("unresolved variance", setting.unresolved, zero_allowed=True)
    for each, value in setting.values.items():
        if each.kind in SLOPES:
            check_number(str(each.kind), value)
        elif each.component is None or each.effect == FAMILY:
            check_parameter(str(each.kind), value, zero_allowed=each.kind is NUGGET)
        if each.column and not 1 / _LARGEST_FACTOR < value < _LARGEST_FACTOR:
            raise ValueError(f"its factor for {each.column} is out of range")
    for effect in model.effects:
        if effect.dimension:
            covariance_of(setting.values, effect.name)  # Each family checks the parameters of its own components.
    check_admitted(covariance_of(setting.values), model.specification.domain)


def _sound_solver(analysis: Analysis) -> bool:
    solver, metric, field = analysis.model.specification.solver, analysis.model.metric, analysis.field
    if (scales := analysis.model.specification.axis_scales) and len(scales) != field.dimension:
        return False
    if metric is not None and not (_are_floats(metric) and metric.shape == field.metric.shape):
        return False
    if not isinstance(solver, Tapered):
        return True
    return bool(solver.taper.support and solver.taper.smoothness) if solver.taper else field.support_map is not None


def _sound_estimate(analysis: Analysis) -> bool:
    estimate, terms = analysis.estimate, len(analysis.model.observations.info.column_names)
    shapes = estimate.coefficients.shape, estimate.covariance_root.shape
    return _are_floats(estimate.coefficients, estimate.covariance_root) and shapes == ((terms,), (terms, terms))


def _sound_stacking(analysis: Analysis) -> bool:
    if (stacking := analysis.estimate.stacking) is None:
        return True
    knots = stacking.isolations
    return (
        _are_floats(knots, stacking.weights, stacking.inflation)
        and knots.shape == stacking.inflation.shape == stacking.weights.shape[1:]
        and stacking.weights.shape[:1] == (len(stacking.fits),)
        and bool((np.diff(knots, prepend=0) >= 0).all() and (stacking.inflation > 0).all())
        and all(1 < fit.share * len(analysis.model.sites) <= len(analysis.model.sites) for fit in stacking.fits)
    )


def _sound_tables(analysis: Analysis) -> bool:
    coefficients, parameters, tests = analysis.coefficients, analysis.parameters, analysis.tests
    return (
        tuple(coefficients.index) == analysis.model.observations.info.column_names
        and {*analysis.findings, *analysis.not_checked} == set(coefficients.index)
        and all(isinstance(text, str) for text in (*coefficients["verdict"], *parameters.index, *tests.index))
        and _holds_numbers(coefficients, [name for name in COLUMNS if name != "verdict"])
        and _holds_numbers(parameters, ["estimate", "lower", "upper", *parameters.columns])
        and _holds_numbers(tests, ["p", *tests.columns])
        and all(_holds_numbers(found.by_scale, _BY_SCALE) for found in analysis.findings.values())
    )


def _are_floats(*arrays: np.ndarray) -> bool:
    return all(array.dtype == np.float64 and np.abs(array).max(initial=0) < _LARGEST for array in arrays)


def _are_codes(codes: np.ndarray, labels: Sequence[object]) -> bool:
    """Without labels, all codes are zero."""
    return codes.dtype.kind == "i" and 0 <= codes.min() <= codes.max() < max(len(labels), 1)


def _holds_numbers(table: pd.DataFrame, columns: Sequence[str]) -> bool:
    return all(name in table and (table.empty or table[name].dtype.kind in "iuf") for name in columns)
