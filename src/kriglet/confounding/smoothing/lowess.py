"""Cleveland's (1979) robust local linear regression, computed at nodes and interpolated between them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, spatial

from kriglet.arrays import Floats
from kriglet.confounding.smoothing.covariate import Covariate
from kriglet.confounding.smoothing.windows import Windows
from kriglet.state import checked_array

_ROBUSTNESS_PASSES = 3
_DELTA = 0.01  # on a line, sites within this share of its length are interpolated
_NODES_PER_RADIUS, _MOST_WINDOWS_PER_SITE = 5, 200


@dataclass(frozen=True, eq=False)
class Lowess:
    """For each replicate, a grid of nodes and the smooth at them."""

    axes: dict[int, list[Floats]]
    heights: dict[int, Floats]

    @classmethod
    def fit(cls, covariate: Covariate, span: float) -> "Lowess":
        axes, heights = {}, {}
        for code, rows in covariate.rows_by_replicate.items():
            axes[code], heights[code] = _smooth(covariate.points[rows], covariate.values[rows], span)
        return cls(axes, heights)

    def __call__(self, known: Covariate, wanted: Covariate) -> Floats:
        result = np.empty(len(wanted.points))
        for code, rows in wanted.rows_by_replicate.items():
            axes = [checked_array(axis, None) for axis in self.axes[code]]
            result[rows] = _interpolate(axes, checked_array(self.heights[code], *map(len, axes)), wanted.points[rows])
        return result


def _smooth(points: Floats, values: Floats, span: float) -> tuple[list[Floats], Floats]:
    count, dimension = points.shape
    size, fewest = int(span * count + 1e-10), dimension + 3
    some = points[:: 1 + count // 25].copy()
    radius = float(np.median(np.sqrt(Windows(points, some, size).squared_radii))) if size >= fewest else 0
    if not radius:
        raise ValueError(
            f"a span of {span:g} of {count:,} rows covers too few sites for a local fit, which takes {fewest}."
        )
    axes = [_line_nodes(np.sort(points[:, 0]))] if dimension == 1 else _grid_axes(points, radius, span)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    nodes = grid.reshape(-1, dimension)
    windows, level = Windows(points, nodes, size), np.median(values)

    def heights_given(trust: Floats) -> Floats:
        heights = _local_fits(windows.moments(values - level, trust), windows.squared_radii) + level
        if (empty := np.isnan(heights)).any():  # a window of outliers only takes its nearest value
            heights[empty] = values[spatial.KDTree(points).query(nodes[empty])[1]]
        return heights.reshape(grid.shape[:-1])

    heights = heights_given(np.ones(count))
    for _ in range(_ROBUSTNESS_PASSES):
        misses = np.abs(values - _interpolate(axes, heights, points))
        limit = 6 * np.median(misses)
        if limit <= 1e-10 * np.ptp(values):  # most values are met exactly, so nothing can be called an outlier
            break
        heights = heights_given(np.square(1 - np.square(np.minimum(misses / limit, 1))))
    return axes, heights


def _local_fits(moments: Floats, squared_radii: Floats) -> Floats:
    """At each node, the height of the weighted plane through its window; NaN if that has no weight."""
    totals = moments[:, :1, :1]
    means = moments / np.where(totals > 0, totals, 1)
    centres = means[:, :1, 1:]
    about_centre = means[:, 1:, 1:] - means[:, 1:, :1] * centres
    # A direction in which the window's sites hardly spread gets no slope.
    spreads, directions = np.linalg.eigh(about_centre[..., :-1])
    inverse = 1 / np.where(spreads > 1e-6 * squared_radii[:, None], spreads, np.inf)
    slopes = (directions * inverse[:, None]) @ directions.transpose(0, 2, 1) @ about_centre[..., -1:]
    return np.where(totals > 0, centres[..., -1:] - centres[..., :-1] @ slopes, np.nan).ravel()


def _line_nodes(ordered: Floats) -> Floats:
    """From each node, the farthest site within delta or else the next; as in statsmodels, the last two count."""
    delta, nodes = _DELTA * (ordered[-1] - ordered[0]), [ordered[0]]
    while nodes[-1] < ordered[-1]:
        following, beyond = np.searchsorted(ordered, [nodes[-1], nodes[-1] + delta], side="right")
        nodes.append(ordered[max(min(beyond, len(ordered) - 1) - 1, following)])
    return np.array(nodes)


def _grid_axes(points: Floats, radius: float, span: float) -> list[Floats]:
    """Several nodes across a typical window, and closer together where the sites crowd."""
    step = radius / _NODES_PER_RADIUS
    sides = np.ptp(points, axis=0).clip(step)
    while math.prod(counts := np.ceil(sides / step).astype(int) + 3) * span > _MOST_WINDOWS_PER_SITE:
        step *= 1.1
    axes = []
    for coordinates, side, count in zip(points.T, sides, counts, strict=True):
        marks = np.unique(np.r_[coordinates, coordinates.min() + side])
        shares = (np.linspace(0, 1, len(marks)) + (marks - marks[0]) / side) / 2
        axes.append(np.interp(np.linspace(0, 1, count), shares, marks))
    return axes


def _interpolate(axes: list[Floats], heights: Floats, targets: Floats) -> Floats:
    """Linear on a line, and a cubic spline otherwise. Beyond the grid, the value at its edge."""
    degree, knots = 1 if len(axes) == 1 else 3, []
    for axis in axes:
        spline = interpolate.make_interp_spline(axis, heights, degree)
        heights = np.moveaxis(spline.c, 0, -1)
        knots.append(spline.t)
    inside = targets.clip([axis[0] for axis in axes], [axis[-1] for axis in axes])
    return interpolate.NdBSpline(tuple(knots), heights, degree)(inside)
