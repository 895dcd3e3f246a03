"""Covariates split into bands of scale, which add up to them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats, Integers
from kriglet.confounding.covariate_fields import CovariateField, fit_fields
from kriglet.confounding.covariate_terms import CovariateTerms, Curve, Curves
from kriglet.confounding.heat import Heat
from kriglet.confounding.other_terms import NEGLIGIBLE, Span
from kriglet.confounding.scale_space import Ladder
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.inference.model import Model
from kriglet.linalg.lanes import LANES
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.interface import Gaussian, Plan

_ROWS_AT_ONCE, _COLUMNS_AT_ONCE = 2048, 16
_BANDS_IN_GROUP = 3
# More values than this are stored in single precision, whose rounding is far below the blurs' own errors.
_MOST_IN_DOUBLE_PRECISION = 40_000_000
# In the test: that of the first direction, as a squared t, and the weight of a smooth's bend beside it.
_HEAD_START, _SHARE_OF_BEND = 10, 0.25


@dataclass(frozen=True)
class Bands:
    """A covariate's columns of the design, recombined into uncorrelated directions and split by scale.

    The first direction is the closest to the covariate itself. Each is scaled so that, once kriged, it would explain
    all of the response's spread with a slope of 1.
    """

    in_design: list[int]
    ladder: Ladder
    columns: Floats  # each direction's bands and its nugget (what kriging leaves of it); then a spare column
    to_slopes: Floats  # from the directions' slopes to those of the design's columns
    pivot: Floats  # how all coefficients move with those slopes, if the fit at the covariate's mean is to stay
    plain_gram: Floats  # of the first direction's bands and nugget, with the other terms taken out

    @property
    def directions(self) -> int:
        return self.to_slopes.shape[1]

    @property
    def copies(self) -> Floats:
        """A few blurred copies of each direction."""
        return self.copies_among(self.columns)

    def copies_among(self, columns: Floats) -> Floats:
        """The same from columns that are laid out like its own, such as whitened ones."""
        weights = self._for_each_direction(np.pad(self.ladder.few_copies, ((0, 1), (0, 0))))
        return np.concatenate([columns[some] @ weights for some in spans(len(columns), _ROWS_AT_ONCE)])

    def inaccurate(self, first_accurate: int) -> Floats:
        """Weights on the columns that give each nugget and groups of the finest bands, if any band is inaccurate."""
        identity = np.eye(self.ladder.rungs + 1)
        groups = [identity[:, some].sum(axis=1) for some in spans(first_accurate, _BANDS_IN_GROUP)]
        return self._for_each_direction(np.column_stack([identity[:, -1], *groups]) if groups else identity[:, :0])

    def _for_each_direction(self, weights: Floats) -> Floats:
        """From weights on one direction's bands and nugget to weights on all columns."""
        return np.pad(np.kron(np.eye(self.directions), weights), ((0, 1), (0, 0)))

    def whitened(self, error: Gaussian, white_response: Floats) -> Floats:
        """The columns, with the response in the spare one."""
        white = np.empty(self.columns.shape)
        for some in spans(self.columns.shape[1], _COLUMNS_AT_ONCE):
            white[:, some] = error.whiten(np.asarray(self.columns[:, some], dtype=float))
        white[:, -1] = white_response
        return white

    def gls(self, white_design: Span, white_response: Floats) -> Floats | None:
        """The directions' slopes and their errors, if there are several. GLS has none for the bend of a smooth."""
        if not 1 < self.directions == len(self.in_design):
            return None
        root = np.linalg.solve(self.to_slopes, np.linalg.inv(white_design.coordinates)[self.in_design])
        return np.array([root @ (white_design.basis.T @ white_response), np.linalg.norm(root, axis=1)])

    def shares_in_test(self, gls: Floats | None) -> Floats:
        """For each of the `copies`. Idle interactions and powers must not drown a mismatch of the main effect.

        So a direction counts by its squared t under GLS, which is independent of the residuals that are tested.
        """
        further = self.directions - 1
        if gls is None:
            shares = np.r_[1, np.full(further, _SHARE_OF_BEND)]
        else:
            shares = np.square(gls[0] / gls[1]) + np.r_[_HEAD_START, np.full(further, 1 / further)]
        return np.repeat(shares / shares.max(), self.ladder.few_copies.shape[1])


@dataclass(frozen=True)
class _Spatial:
    """A covariate that has spatial structure."""

    in_design: list[int]
    values: Floats
    field: CovariateField
    curves: list[Curve]

    @cached_property
    def means(self) -> list[float]:
        """For each curve, that to which kriging reverts."""
        own = self.field.mean
        return [own if np.array_equal(curve.values, self.values) else curve.sample_mean for curve in self.curves]

    def centred(self, rows: Integers) -> dict[tuple[str, int], Floats]:
        """Each distinct curve at these rows, in the unit of the field's process."""
        pairs = zip(self.curves, self.means, strict=True)
        return {curve.name: (curve.values[rows] - mean) / self.field.scale for curve, mean in pairs}


def split_covariates(
    model: Model, plan: Plan, heat: Heat, flat: Floats, covariates: list[CovariateTerms], ladder: Ladder
) -> tuple[list[Bands], int]:
    """The bands of each covariate that has spatial structure, and the first accurate band."""
    with progress("checking scales", "covariates", total=2 * len(covariates)) as advance:
        curves = Curves(model)
        values = [curves.values(covariate) for covariate in covariates]
        spatial = [
            _Spatial(covariate.columns, own, field, curves.of(covariate))
            for covariate, own, field in zip(
                covariates, values, fit_fields(plan, values, flat.shape[1], advance), strict=True
            )
            if field.evidence > LEAST_SPATIAL_GAIN
        ]
        advance(len(covariates) - len(spatial))

        widths, first_accurate = [len(each.curves) * (ladder.rungs + 1) + 1 for each in spatial], 0
        precision = np.float32 if len(flat) * sum(widths) > _MOST_IN_DOUBLE_PRECISION else np.float64
        split = [np.zeros((len(flat), width), precision) for width in widths]
        for layout in plan.sampling.layouts if spatial else ():
            rows, sites = layout.rows, flat[layout.rows[:, 0]]
            blurring = heat.blurring(sites, sites, ladder.times)
            first_accurate = max(first_accurate, blurring.first_accurate)
            for batch in _batches(spatial):
                centred = [spatial[k].centred(rows) for k in batch]
                copies = blurring.each(spatial[batch[0]].field.process, [np.hstack([*own.values()]) for own in centred])
                for k, own in zip(batch, centred, strict=True):
                    _fill(split[k], rows, spatial[k], own, next(copies))
                    advance(rows.size / len(flat))
            del blurring, copies
    bands = parallel_map(lambda k: _in_directions(model, spatial[k], split[k], ladder), range(len(split)))
    return bands, first_accurate


def _batches(spatial: list[_Spatial]) -> list[list[int]]:
    """The covariates that are kriged together."""
    alike: dict[int, list[int]] = {}
    for k, each in enumerate(spatial):
        alike.setdefault(id(each.field.process), []).append(k)
    return [group[some] for group in alike.values() for some in spans(len(group), LANES)]


def _fill(columns: Floats, rows: Integers, covariate: _Spatial, centred: dict, copies: Floats) -> None:
    """Write the bands and nuggets of these rows, from the `centred` curves and their blurred copies."""
    blurred, scale = dict(zip(centred, np.split(copies, len(centred), axis=2), strict=True)), covariate.field.scale
    parts = np.split(columns[:, :-1], len(covariate.curves), axis=1)

    def fill(some: slice) -> None:
        for own, curve, mean in zip(parts, covariate.curves, covariate.means, strict=True):
            each = blurred[curve.name][some].transpose(0, 2, 1)
            block = np.empty((*each.shape[:2], own.shape[1]))
            block[..., :-1], block[..., -1] = each, centred[curve.name][some] - each[..., 0]
            block[..., :-2] -= each[..., 1:]
            block *= scale
            block[..., -2] += mean - curve.sample_mean  # kriging's own mean may lie far outside the data
            own[rows[some]] = block if curve.multiplier is None else block * curve.multiplier[rows[some], None]

    parallel_map(fill, spans(len(rows), 1 + _ROWS_AT_ONCE // rows.shape[1]))


def _in_directions(model: Model, covariate: _Spatial, columns: Floats, ladder: Ladder) -> Bands:
    """Recombines `columns` in place."""
    design, in_design, count = model.observations.design, covariate.in_design, len(covariate.curves)
    own, pieces = np.split(columns[:, :-1], count, axis=1), spans(len(columns), _ROWS_AT_ONCE)
    others, regression = np.delete(np.arange(design.shape[1]), in_design), model.regression
    basis = regression.columns[:, :-1]
    rotation, triangle = linalg.qr(regression.triangle[:, others], mode="economic", check_finite=False)

    def cleared(values: Floats) -> Floats:
        return values - basis @ (rotation @ (rotation.T @ (basis.T @ values)))

    # The other terms absorb a curve's mean times its multiplier. What they cannot absorb joins the widest band.
    pivot = np.eye(design.shape[1])[:, in_design]
    for k, curve in enumerate(covariate.curves[: len(in_design)]):
        multiplier = np.ones(len(design)) if curve.multiplier is None else curve.multiplier
        absorbed = rotation.T @ (basis.T @ multiplier)
        pivot[others, k] = -curve.sample_mean * np.linalg.solve(triangle, absorbed)
        left = multiplier - basis @ (rotation @ absorbed)
        if np.linalg.norm(left) > NEGLIGIBLE * np.linalg.norm(multiplier):
            own[k][:, -2] += curve.sample_mean * left

    whole = np.kron(np.eye(count + 1, count), np.r_[np.ones(ladder.rungs), 0][:, None])[: columns.shape[1]]
    kriged = linalg.qr(cleared(np.concatenate([columns[some] @ whole for some in pieces])), mode="r")[0][:count]
    explained = regression.projection - rotation @ (rotation.T @ regression.projection)
    to_slopes = np.linalg.inv(kriged) * math.hypot(*explained, np.linalg.norm(regression.columns[:, -1]))
    if count > 1:
        itself = np.linalg.lstsq(cleared(design[:, in_design]), cleared(covariate.values), rcond=None)[0]
        to_slopes = to_slopes @ linalg.qr((kriged[:, : len(in_design)] @ itself)[:, None])[0]

    gram, projection = np.zeros((ladder.rungs + 1,) * 2), np.zeros((design.shape[1], ladder.rungs + 1))
    for some in pieces:
        block = columns[some, :-1].reshape(-1, count, ladder.rungs + 1)
        block = to_slopes.T @ block if count > 1 else to_slopes[0, 0] * block
        columns[some, :-1] = block.reshape(len(block), -1)
        gram += block[:, 0].T @ block[:, 0]
        projection += basis[some].T @ block[:, 0]
    projection = rotation.T @ projection
    return Bands(in_design, ladder, columns, to_slopes[: len(in_design)], pivot, gram - projection.T @ projection)
