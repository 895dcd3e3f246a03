"""Block kriging by dense algebra, of sums over few targets: from all the rows, or from those around them.

The rows around a batch are the nearest ones, and the nearest of ever sparser subsets, which reach across any gap. The
outer half of them shows whether they are enough: it must take next to nothing off the error.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial

from kriglet.arrays import Floats, Integers
from kriglet.inference.model import Model
from kriglet.linalg import dense
from kriglet.linalg.conjugate_gradients import dots
from kriglet.model.effects import Setting
from kriglet.prediction import joint
from kriglet.prediction.averages.batches import Batch
from kriglet.prediction.own_effects import OwnEffects
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.planning import LARGEST_EXACT_DEFAULT

MOST_TARGETS = 4000
"""In one sum. Beyond these, a sparse prior costs less than all their pairs."""

_MARGIN, _THINNING, _SHARE_OF_EACH_THINNING = 100, 4, 0.35  # the margin is in rows, beyond those among the targets
_SUMS_AT_ONCE = 1000
_MOST_GAIN = 0.03  # of a variance, from the outer half of the rows
# A sum that is left to conjugate gradients costs this much for each row, where a dense factor costs the rows cubed.
_WORK_OF_SEARCH = 50_000


class _Sums(NamedTuple):
    """What is known of some sums before any data."""

    points: Floats  # of their targets
    variances: Floats
    through_own_effects: sparse.csr_array | None  # their covariance with the rows, as (sums, rows)


class DenseSums:
    def __init__(self, model: Model, setting: Setting, own: OwnEffects | None, residuals: Floats) -> None:
        self._model, self._own, self._residuals, self._field = model, own, residuals, model.effects[0]
        self._parts = [effect.at(replace(setting, free=()), None) for effect in model.effects]
        self._noise = model.observations.error_variance + self._parts[0].process.noise
        # Any other effect, or another response, may tie a target to rows that lie far from it.
        self._is_alone = len(self._parts) == 1 and not self._field.responses
        self._surroundings: dict[int, _Surroundings] = {}
        self._latest: tuple[Integers, Floats] | None = None

    def __call__(self, points: Floats, weights: sparse.csr_array) -> Floats:
        """The means and the variances, as two rows. They are NaN for sums that dense algebra does not suit."""
        found, by_target = np.zeros((2, weights.shape[0])), weights.tocsc()
        found[:, np.diff(weights.indptr) > MOST_TARGETS] = np.nan
        # The replicates of a field are independent, so their parts of a sum add up.
        for label, targets in self._by_replicate(points).items():
            rows = self._rows.get(label, np.empty(0, dtype=np.intp))
            if self._is_alone or len(rows) <= joint.LARGEST_EXACT:
                own = sparse.csr_array(by_target[:, targets])
                own = sparse.csr_array(sparse.diags_array(1.0 * np.isfinite(found[1])) @ own)
                found += self._in_replicate(label, rows, points[targets], own)
            else:
                found[:] = np.nan
        return found

    def _by_replicate(self, points: Floats) -> dict[int, Integers]:
        if not self._is_alone or self._field.across is None:
            return {0: np.arange(len(points))}
        labels = points[:, self._field.across].astype(np.intp)
        order = np.argsort(labels, kind="stable")
        return {int(labels[some[0]]): some for some in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)}

    @cached_property
    def _rows(self) -> dict[int, Integers]:
        """Of each replicate, in spatial order."""
        order = self._model.sampling.order
        return {label: order[some] for label, some in self._by_replicate(self._model.points[order]).items()}

    def _in_replicate(self, label: int, rows: Integers, points: Floats, weights: sparse.csr_array) -> Floats:
        found, whole = np.zeros((2, weights.shape[0])), Batch.of(weights)
        if not len(whole.sums):
            return found
        sums, places = self._before_data(points, weights), self._places(points)
        if not self._is_alone or len(rows) <= max(LARGEST_EXACT_DEFAULT, joint.LARGEST_EXACT - len(points)):
            for some in spans(len(whole.sums), _SUMS_AT_ONCE):
                batch = whole.take(some)
                found[:, batch.sums] = self._from_rows(rows, batch, sums)[:2]
            return found
        if label not in self._surroundings:
            self._surroundings[label] = _Surroundings(rows, self._places(self._model.points[rows]))
        around = self._surroundings[label]
        batches = list(around.divided(whole, places))
        results = parallel_map(lambda batch: self._from_around(around, places, batch, sums), batches)
        for batch, result in zip(batches, results, strict=True):
            found[:, batch.sums] = result
        return found

    def _places(self, points: Floats) -> Floats:
        places = self._field.places(points)
        return places @ self._parts[0].process.metric if self._is_alone else places

    def _from_around(self, around: "_Surroundings", places: Floats, batch: Batch, sums: _Sums) -> Floats:
        found = np.full((2, len(batch.sums)), np.nan)
        most = min(joint.LARGEST_EXACT, (_WORK_OF_SEARCH * len(around.rows) * len(batch.sums)) ** (1 / 3))
        for rows, inner in around.ever_wider(places[batch.targets], most):
            means, variances, gains = self._from_rows(rows, batch, sums, inner)
            is_enough = gains <= _MOST_GAIN * variances
            found[:, is_enough] = means[is_enough], variances[is_enough]
            if not np.isnan(found).any():
                break
        return found

    def _from_rows(self, rows: Integers, batch: Batch, sums: _Sums, inner: int = 0) -> Floats:
        """The means and the variances; and what the rows after the `inner` ones took off the squared error.

        That is its expected value or, where the data stray further than the model allows, what it comes to for them.
        """
        cross, sites = np.zeros((len(batch.sums), len(rows))), self._model.points[rows]
        if not len(rows):
            return np.array([0, 1, 0])[:, None] * sums.variances[batch.sums]
        try:
            lower = self._factor(rows)
        except np.linalg.LinAlgError:
            return np.full((3, len(batch.sums)), np.nan)
        by_target = batch.weights.tocsc()

        def of_targets(some: slice) -> tuple[Integers, Floats]:
            part = Batch.of(sparse.csr_array(by_target[:, some]))
            return part.sums, part.weights @ self._covariance(sums.points[batch.targets[some]], sites)

        for some, part in parallel_map(of_targets, spans(len(batch.targets), max(512, 2**19 // len(rows)))):
            cross[some] += part
        if sums.through_own_effects is not None:
            cross += sums.through_own_effects[batch.sums][:, rows].toarray()
        white = dense.solve_triangular(lower, np.column_stack([self._residuals[rows], cross.T]))
        data, white = white[:, 0], white[:, 1:]
        variances = sums.variances[batch.sums] - dots(white, white)
        gains = np.maximum(dots(white[inner:], white[inner:]), (data[inner:] @ white[inner:]) ** 2)
        return np.array([data @ white, variances, gains])

    def _factor(self, rows: Integers) -> Floats:
        if (latest := self._latest) is None or not np.array_equal(latest[0], rows):
            matrix = self._covariance(self._model.points[rows], self._model.points[rows])
            matrix[np.diag_indices(len(rows))] += self._noise[rows]
            self._latest = latest = rows, dense.cholesky(matrix)
        return latest[1]

    def _covariance(self, rows: Floats, columns: Floats) -> Floats:
        return reduce(iadd, (part.covariance(rows, columns) for part in self._parts))

    def _before_data(self, points: Floats, weights: sparse.csr_array) -> _Sums:
        def variance(number: int) -> float:
            entries = slice(*weights.indptr[number : number + 2])
            own, weight, total = points[weights.indices[entries]], weights.data[entries], 0.0
            for some in spans(len(own), 2 * dense.TILE):  # The blocks below the diagonal count twice.
                twice = np.r_[2 * weight[: some.start], weight[some]]
                total += weight[some] @ self._covariance(own[some], own[: some.stop]) @ twice
            return total

        variances = np.array(parallel_map(variance, range(weights.shape[0])))
        if self._own is None:
            return _Sums(points, variances, None)
        count = len(self._model.points)
        projector = self._own.part(np.arange(count), points).projector
        assert projector is not None
        on_values = weights @ projector[count:]
        variances += self._own.variance * on_values.power(2).sum(axis=1)
        return _Sums(points, variances, sparse.csr_array(self._own.variance * on_values @ projector[:count].T))


class _Surroundings:
    """The rows of one replicate, which are in spatial order, so that every so many cover the same ground."""

    def __init__(self, rows: Integers, places: Floats) -> None:
        self.rows, self._trees = rows, {1: spatial.KDTree(places)}
        while len(rows) // (stride := _THINNING * max(self._trees)) >= _SHARE_OF_EACH_THINNING * _MARGIN:
            self._trees[stride] = spatial.KDTree(places[::stride])

    def divided(self, batch: Batch, places: Floats) -> Iterator[Batch]:
        """Into batches that have no more rows among their targets than they need around them."""
        is_small = len(batch.targets) <= MOST_TARGETS and self._among(places[batch.targets])[1] <= 2 * _MARGIN
        if is_small or len(batch.sums) == 1:
            yield batch
            return
        for half in batch.halves(places):
            yield from self.divided(half, places)

    def ever_wider(self, targets: Floats, most: float) -> Iterator[tuple[Integers, int]]:
        """Sets of at most so many rows, each with the number of its leading rows that the set before had."""
        centre, count = self._among(targets)
        inner = self._nearest(centre, count := count + _MARGIN)
        while 2 * len(inner) <= most and count < len(self.rows):
            outer = np.setdiff1d(self._nearest(centre, count := 2 * count), inner)
            inner, before = np.r_[inner, outer], len(inner)
            yield self.rows[inner], before

    def _among(self, targets: Floats) -> tuple[Floats, int]:
        """The centre of a ball that holds the targets, and the number of rows in it."""
        centre = (targets.min(axis=0) + targets.max(axis=0)) / 2
        radius = np.sqrt(np.square(targets - centre).sum(axis=1).max())
        return centre, int(self._trees[1].query_ball_point(centre, radius, return_length=True))

    def _nearest(self, centre: Floats, count: int) -> Integers:
        sparser = int(_SHARE_OF_EACH_THINNING * count)
        found = (
            stride * np.atleast_1d(tree.query(centre, min(tree.n, count if stride == 1 else sparser))[1])
            for stride, tree in self._trees.items()
        )
        return np.unique(np.concatenate(list(found)))
