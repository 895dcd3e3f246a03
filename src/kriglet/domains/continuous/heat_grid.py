"""The heat kernel in flat space, applied to a field that is known on a grid.

The grid is regular near the sites and stretches away from them, so that it reaches far beyond the data, and
across empty stretches, with few nodes. A blur is one small matrix for each axis. Its result is read off by a
quintic B-spline, which is itself nearly a Gaussian: it counts as a part of the blur, and leaves nothing rough.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from kriglet.arrays import Floats, Integers, Mask
from kriglet.linalg.lanes import LANES, aligned_zeros, filled, lanes_of
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans

_GROWTH, _MARGIN_CELLS = 1.25, 3
_NEAR_CELLS, _STRIDE_IN_GAPS = 4, 3
_TAPS = 6
_SPLINE_VARIANCE = _TAPS / 12  # in squared steps
_LEAST_DEVIATION = 0.8  # in steps; a narrower Gaussian is not resolved by its samples
_MOST_OUTPUT_NODES, _MOST_ELONGATED = 4_000_000, 8
_NODES_AT_ONCE = 4096
_TIME_SPAN = 200  # a blur so much longer than another is cheaper on a coarser lattice of its own


class HeatGrid:
    def __init__(self, points: Floats, step: float, reach: float) -> None:
        self.step, self._points = step, points
        self._axes = [_stretched_axis(axis, step, reach) for axis in points.T]
        self.size = math.prod(map(len, self._axes))

    @property
    def least_time(self) -> float:
        """The shortest blur that `filter` can apply."""
        return (_LEAST_DEVIATION**2 + _SPLINE_VARIANCE) * self.step**2 / 2

    def nodes(self) -> Floats:
        """Those at which the field must be given."""
        return np.column_stack([axis[at] for axis, at in zip(self._axes, np.nonzero(self._is_given), strict=True)])

    @cached_property
    def _coarse(self) -> list[Integers]:
        """Along each axis, the nodes of the coarser grid that serves in gaps. They include both ends."""
        cells = (np.floor((axis - axis[0]) / (_STRIDE_IN_GAPS * self.step) + 1e-6) for axis in self._axes)
        return [np.union1d(np.unique(each, return_index=True)[1], len(each) - 1) for each in cells]

    @cached_property
    def _is_given(self) -> Mask:
        """Away from the sites a kriged field has no detail, so most nodes there are interpolated."""
        is_near = np.zeros([len(axis) for axis in self._axes], dtype=bool)
        pairs = zip(self._axes, self._points.T, strict=True)
        is_near[tuple(np.searchsorted(axis, own - self.step / 2) for axis, own in pairs)] = True
        is_given = ndimage.maximum_filter(is_near, 2 * _NEAR_CELLS + 1)
        is_given[np.ix_(*self._coarse)] = True
        return is_given

    def _on_all_nodes(self, values: Floats) -> Floats:
        given = np.zeros(self._is_given.shape)
        given[self._is_given] = values
        field = given[np.ix_(*self._coarse)]
        for k, (axis, coarse) in enumerate(zip(self._axes, self._coarse, strict=True)):
            place = np.interp(axis, axis[coarse], np.arange(len(coarse)))
            before = place.astype(int).clip(max=len(coarse) - 2)
            share = (place - before).reshape(-1, *[1] * (field.ndim - 1 - k))
            field = (1 - share) * field.take(before, k) + share * field.take(before + 1, k)
        return np.where(self._is_given, given, field)

    def filter(self, times: Floats, targets: Floats, is_reused: bool = False) -> Callable[[Floats, Floats], None]:
        """It fills an array (targets, times) with exp(time * Laplacian) of values at `nodes()`. Times must increase."""
        # The weights of a long and narrow grid would take far more memory than the grid.
        keep = is_reused and max(map(len, self._axes)) ** 2 <= _MOST_ELONGATED * self.size
        kept = list(self._stages(times, targets, list)) if keep else None

        def blur(values: Floats, out: Floats) -> None:
            field = self._on_all_nodes(values)
            for stage in kept or self._stages(times, targets, iter):
                out[stage.targets, stage.times] = stage.blurred(field)

        return blur

    def _stages(self, times: Floats, targets: Floats, hold: Callable) -> Iterator["_Stage"]:
        origin, start = np.array([axis[0] for axis in self._axes]), 0
        while start < len(times):
            some = slice(start, min(start + LANES, int(np.searchsorted(times, _TIME_SPAN * times[start]))))
            step, start = max(self.step, math.sqrt(2 * times[start]) / 2.5), some.stop
            cells, fractions = np.divmod((targets - origin) / step, 1)
            for which, lattice in _lattices(cells, slice(None)):
                places = [np.searchsorted(axis, own - 2) for axis, own in zip(lattice, cells[which].T, strict=True)]
                axes = [(nodes, nodes[0] + step * each) for nodes, each in zip(self._axes, lattice, strict=True)]
                variances, shape = 2 * times[some] - _SPLINE_VARIANCE * step**2, tuple(map(len, lattice))
                weights = [[hold(_gaussian_weights(*axis, variance)) for axis in axes] for variance in variances]
                yield _Stage(some, which, shape, np.ravel_multi_index(places, shape), fractions[which], weights)


class _Stage(NamedTuple):
    """A few like times, whose blurs are computed on one lattice and read off together."""

    times: slice
    targets: slice | Integers
    shape: tuple[int, ...]  # of the lattice
    corners: Integers  # each target's first node on it
    fractions: Floats  # and the target's place in its cell
    weights: list[list[Iterable[tuple[slice, slice, Floats]]]]  # for each time and axis

    def blurred(self, field: Floats) -> Floats:
        def blur(lane: int) -> Floats:
            partial = field
            for count, blocks in zip(self.shape, self.weights[lane], strict=True):
                flat = partial.reshape(len(partial), -1)
                moved = np.empty((flat.shape[1], count))  # the blurred axis moves to the end
                for near, some, weights in blocks:
                    np.matmul(flat[near].T, weights, out=moved[:, some])
                partial = moved.reshape(*partial.shape[1:], count)
            return partial.ravel()

        blurred, each = aligned_zeros(*self.shape, LANES), parallel_map(blur, range(len(self.weights)))
        for some in spans(len(each[0]), _NODES_AT_ONCE):
            blurred.reshape(-1, LANES)[some, : len(each)] = np.transpose([lane[some] for lane in each])
        strides = np.array(blurred.strides[:-1]) // blurred.strides[-2]
        offsets = reduce(np.add.outer, [np.arange(_TAPS) * stride for stride in strides]).ravel()
        result, scratch = aligned_zeros(len(self.corners), LANES), np.empty(len(offsets))
        _read_off(blurred.ravel(), self.corners, offsets, self.fractions, _spline_polynomials(), scratch, result)
        return result[:, : len(self.weights)]


def _lattices(cells: Floats, which: slice | Integers) -> Iterator[tuple[slice | Integers, list[Floats]]]:
    """The targets in parts, each with the cells along every axis that their splines reach."""
    lattice = [np.unique(np.unique(axis)[:, None] + np.arange(-2, _TAPS - 2)) for axis in cells[which].T]
    if math.prod(shape := [len(axis) for axis in lattice]) <= _MOST_OUTPUT_NODES:
        yield which, lattice
        return
    for half in np.array_split(np.arange(len(cells))[which][np.argsort(cells[which, np.argmax(shape)])], 2):
        yield from _lattices(cells, half)


def _stretched_axis(coordinates: Floats, step: float, reach: float) -> Floats:
    low = coordinates.min()
    cells = np.unique(np.rint((coordinates - low) / step))
    outward = np.cumsum(np.r_[np.ones(_MARGIN_CELLS), _GROWTH ** np.arange(1, 200)])
    beyond = outward[: np.searchsorted(outward, reach / step) + 1]
    parts = [cells, cells[0] - beyond, cells[-1] + beyond]
    for gap in np.flatnonzero(np.diff(cells) > 1):
        left, right = cells[gap], cells[gap + 1]
        inward = outward[outward <= (right - left) / 2]
        parts += [left + inward, right - inward]
    return low + step * np.unique(np.concatenate(parts))


def _gaussian_weights(nodes: Floats, positions: Floats, variance: float) -> Iterator[tuple[slice, slice, Floats]]:
    """The blur along one axis, in blocks: some nodes, some positions, and the weights between them."""
    widths = np.gradient(nodes)
    inside = positions.clip(nodes[0], nodes[-1])
    # Where the grid has stretched, the field is an extrapolation and as smooth as the grid.
    deviations = np.maximum(math.sqrt(variance), _LEAST_DEVIATION * np.interp(inside, nodes, widths))
    first, last = np.searchsorted(nodes, [inside - 7 * deviations, inside + 7 * deviations])
    for some in spans(len(positions), 64):
        near = slice(first[some].min(), last[some].max())
        weights = np.exp(-0.5 * np.minimum(np.square((nodes[near, None] - inside[some]) / deviations[some]), 100))
        weights *= widths[near, None]
        yield near, some, weights / weights.sum(axis=0)


@cache
def _spline_polynomials() -> Floats:
    """For each tap, its weight as a polynomial in the position within the cell, highest power first."""
    degree, rows = _TAPS - 1, []
    for tap in range(_TAPS):
        terms = [(-1) ** k * math.comb(_TAPS, k) * np.poly([k + tap - degree] * degree) for k in range(_TAPS - tap)]
        rows.append(np.sum(terms, axis=0) / math.factorial(degree))
    return np.array(rows)


@compiled
def _read_off(
    blurred: Floats,
    corners: Integers,
    offsets: Integers,
    fractions: Floats,
    polynomials: Floats,
    weights: Floats,
    result: Floats,
) -> None:
    values, out = lanes_of(blurred), lanes_of(result)
    for target in range(len(corners)):
        weights[0], count = 1.0, 1
        for axis in range(fractions.shape[1] - 1, -1, -1):
            for tap in range(_TAPS - 1, -1, -1):
                weight = 0.0
                for power in range(_TAPS):
                    weight = weight * fractions[target, axis] + polynomials[tap, power]
                for k in range(count):
                    weights[tap * count + k] = weight * weights[k]
            count *= _TAPS
        total = filled(0.0)
        for k in range(count):
            total += weights[k] * values[corners[target] + offsets[k]]
        out[target] = total
