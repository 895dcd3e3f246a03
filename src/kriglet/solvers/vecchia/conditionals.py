"""Each site, or each target, given its neighbours: the kernels applied to many sets, in pieces."""

from functools import reduce
from operator import add

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.linalg.lanes import LANES, aligned_empty, aligned_zeros, whole_lanes
from kriglet.model.effect_sum import Covariance
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.interface import SMALLEST_PIVOT, Detail, SingularCovariance, Sums, directions_for
from kriglet.solvers.vecchia import kernels
from kriglet.solvers.vecchia.shards import Shard
from kriglet.solvers.vecchia.sparse_rows import multiply

_SMALL_RESULT = 2**14  # numbers


def shard_sums(
    shard: Shard,
    points: Floats,
    noise: Floats | None,
    columns: Floats,
    weight: float,
    process: Covariance,
    detail: Detail,
) -> Sums:
    """The arrays have a row for each member. Each set stands for `weight` sites."""
    sites, replicates, count = columns.shape
    directions = directions_for(process, detail)
    inputs = kernel_sites(process, points, noise, columns.reshape(sites, -1))

    def add_up(some: list[slice]) -> tuple[Floats, Floats, Floats]:
        logarithms, products = np.zeros(()), np.zeros((1 + directions, count, count))
        moments = np.zeros((directions, directions + 1))
        for sets in (shard.sets[each] for each in some):
            own_weight, whitened, own_moments = whiten(inputs, sets, directions, kept_weights=(1, 1))
            whitened = whitened.reshape(1 + directions, replicates, count, len(sets))
            found = whitened @ whitened[0].transpose(0, 2, 1)
            products += found[:, 0] if replicates == 1 else found.sum(axis=1)
            logarithms += np.log(own_weight).sum()
            moments += own_moments
            del whitened, found  # so that the next piece gets the same memory
        return logarithms, products, moments

    # A task's result is kept until the last task ends. Where it is large, a task takes several pieces.
    every = pieces(shard.sets, (1 + directions) * replicates * count)
    tasks = [every[some] for some in spans(len(every), 1 + (1 + directions) * count**2 // _SMALL_RESULT)]
    logarithms, products, moments = (
        weight * reduce(add, parts) for parts in zip(*parallel_map(add_up, tasks), strict=True)
    )
    log_det = -2 * replicates * float(logarithms)
    if not directions:
        return Sums(log_det, products[0])
    lower, traces = replicates * moments[:, :-1], replicates * moments[:, -1]
    gram_derivatives = -products[1:] - products[1:].transpose(0, 2, 1)
    return Sums(log_det, products[0], traces, gram_derivatives, lower + np.tril(lower, -1).T)


def shard_weights(shard: Shard, points: Floats, noise: Floats | None, process: Covariance) -> Floats:
    """The rows of the whitening matrix."""
    inputs, sets = kernel_sites(process, points, noise, np.empty((len(points), 0))), shard.sets
    weights = np.empty(sets.shape)

    def fill(some: slice) -> None:
        weights[some] = whiten(inputs, sets[some], directions=0, kept_weights=(1, sets.shape[1]))[0][0].T

    parallel_map(fill, pieces(sets, sets.shape[1]))
    return weights


def shard_weight_derivatives(
    shard: Shard, points: Floats, noise: Floats | None, columns: Floats, process: Covariance
) -> Floats:
    """The shard's part of d(W'W) columns along each direction, as (members, count, directions)."""
    directions, sets = directions_for(process, Detail.GRADIENT), shard.sets
    inputs = kernel_sites(process, points, noise, columns)
    total = np.zeros((directions, len(points), columns.shape[1]))
    for some in pieces(sets, (1 + directions) * sets.shape[1]):
        weights, whitened, _ = whiten(inputs, sets[some], directions, (1 + directions, sets.shape[1]))
        weights, whitened = (np.ascontiguousarray(each.transpose(0, 2, 1)) for each in (weights, whitened))
        for k in range(directions):  # the kernel gives the derivatives negated
            multiply(sets[some], weights[0], True, -whitened[1 + k], total[k])
            multiply(sets[some], weights[1 + k], True, -whitened[0], total[k])
    return total.transpose(1, 2, 0)


def krige(inputs: kernels.Sites, cross: PairFunctions, located: tuple[Floats, Integers]) -> tuple[Floats, Floats]:
    (targets, sets), columns = located, inputs.columns.shape[1]
    means, explained = np.empty((len(targets), len(cross), columns)), np.empty(len(targets))

    def fill(some: slice) -> None:
        means[some], explained[some] = _krige(inputs, _without_padding(sets[some]), targets[some], cross)

    parallel_map(fill, pieces(sets, len(cross) * columns))
    return means, explained


def pieces(sets: Integers, outputs_each: int) -> list[slice]:
    """Pieces of a few milliseconds, whose output fits in the cache."""
    by_time, by_memory = 4 * 10**6 // sets.shape[1] ** 2, max(256, 2**17 // max(outputs_each, 1))
    # With an odd number of vectors in each, the rows of the output do not compete for the same lines of the cache.
    return spans(len(sets), whole_lanes(min(by_time, by_memory, 4096)) | LANES)


def _without_padding(sets: Integers) -> Integers:
    return np.ascontiguousarray(sets[:, : np.count_nonzero(sets.max(axis=0) >= 0)])


def kernel_sites(process: Covariance, points: Floats, noise: Floats | None, columns: Floats) -> kernels.Sites:
    (listing, derivatives), places = process.functions.program, process.functions.place(points)
    noise = np.full((1, 1), process.noise) if noise is None else process.noise + noise[:, None]
    columns = np.require(columns, float, ["C", "W"])
    return kernels.Sites(listing, derivatives, places, noise, columns, SMALLEST_PIVOT * process.variance)


def whiten(
    sites: kernels.Sites, sets: Integers, directions: int, kept_weights: tuple[int, int]
) -> tuple[Floats, Floats, Floats]:
    """The outputs of `kernels.whiten_sets`."""
    count, width = len(sets), whole_lanes(len(sets))
    weights, whitened = (
        aligned_empty(*kept_weights, width),
        aligned_empty(1 + directions, sites.columns.shape[1], width),
    )
    moments, counted = aligned_zeros(directions, directions + 1, LANES), aligned_zeros(width)
    counted[:count] = 1
    room = kernels.make_room(sets.shape[1], sites.places.shape[1], 1 + directions)
    kernels.whiten_sets(sites, sets, room, counted, weights, whitened, moments)
    if not weights[0, -1].min() > 0:
        raise SingularCovariance
    return weights[..., :count], whitened[..., :count], moments.sum(axis=2)


def _krige(sites: kernels.Sites, sets: Integers, targets: Floats, cross: PairFunctions) -> tuple[Floats, Floats]:
    (count, size), width = sets.shape, whole_lanes(len(sets))
    means, explained = aligned_empty(len(cross), sites.columns.shape[1], width), aligned_empty(width)
    room = kernels.make_room(size, sites.places.shape[1], len(cross))
    places = np.require(cross.place(targets), float, ["C", "W"])
    kernels.krige_sets(sites, sets, room, places, cross.listing, means, explained)
    return means[..., :count].transpose(2, 0, 1), explained[:count]
