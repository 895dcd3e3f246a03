"""The small dense problems of Vecchia's approximation, solved eight at a time in vector lanes.

A set lists rows of the sites' arrays, padded with -1.
"""

from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.evaluation.derivative_products import add_derivatives_times
from kriglet.covariances.evaluation.runs import Run, evaluate, make_scratch, row_among
from kriglet.covariances.evaluation.terms import Bundled, Listing
from kriglet.linalg import batched
from kriglet.linalg.batched import BLOCK, dot, dots, factorise, row_of, solve_lower, solve_upper, solve_upper_one
from kriglet.linalg.lanes import LANES, Pointer, advance, filled, gather, gather_block, lanes_of, several_zeros
from kriglet.runtime.compilation import compiled, compiled_part

# Padding is placed so far away that it is independent of everything, yet products of such numbers stay finite.
_NOWHERE = 1e40


class Sites(NamedTuple):
    listing: Listing
    derivatives: Bundled
    places: Floats
    noise: Floats  # as one column, or one number for all
    columns: Floats
    floor: float  # of a pivot


class Room(NamedTuple):
    """Working memory for one batch of sets, lane index last."""

    members: Integers
    places: Floats  # the members', then a target's
    noise: Floats
    matrix: Floats
    weights: Floats
    values: Floats  # of some columns
    scratch: Floats


def make_room(size: int, width: int, vectors: int) -> Room:
    """For sets of `size` places of this `width`, and for so many vectors of weights."""
    stride = batched.stride_of(size)
    shapes = (size + 1, width), (size,), (batched.packed_size(size),), (vectors + BLOCK, stride), (LANES, stride)
    places, noise, matrix, weights, values = several_zeros(*shapes)
    return Room(np.empty((size, LANES), dtype=np.int64), places, noise, matrix, weights, values, make_scratch(size))


@compiled_part
def _factorise_batch(sites: Sites, sets: Integers, first: int, room: Room) -> None:
    members, places, matrix = room.members, lanes_of(room.places), lanes_of(room.matrix)
    size, width, signs = len(members), room.places.shape[1], 0
    for lane in range(LANES):
        own = sets[min(first + lane, len(sets) - 1)]
        for i in range(np.uint64(size)):
            members[i, lane] = own[i]
    for i in range(np.uint64(size)):
        for lane in range(LANES):
            members[i, lane], signs = max(members[i, lane], 0), signs | members[i, lane]
    for i in range(size):
        lanes_of(room.noise)[i] = (
            gather(sites.noise, members, i, 0) if len(sites.noise) > 1 else filled(sites.noise[0, 0])
        )
        for k in range(width):
            places[i * width + k] = gather(sites.places, members, i, k)
    for lane in range(LANES if signs < 0 else 0):
        for i in range(size):
            if sets[min(first + lane, len(sets) - 1), i] < 0:
                for k in range(width):
                    room.places[i, k, lane] = _NOWHERE * (i + 1)

    for i in range(size):
        evaluate(sites.listing, 0, row_among(places, width, i), lanes_of(room.scratch), row_of(matrix, i))
        row_of(matrix, i)[i] += lanes_of(room.noise)[i]
    factorise(matrix, size, sites.floor)


@compiled_part
def _apply(count: int, columns: Floats, room: Room, solve_first: bool, out: Pointer, step: int) -> None:
    """Weigh each column's values in the set, or L^-1 times them, by each of the first `count` vectors of weights."""
    size, width, stride = len(room.members), columns.shape[1], room.values.shape[1]
    weights, values = lanes_of(room.weights), lanes_of(room.values)
    at_once = min(width, LANES)
    for start in range(0, width, LANES):
        first = min(start, width - at_once)  # the last block may overlap the one before
        if at_once == LANES:
            for i in range(size):
                gather_block(columns, room.members, i, first, advance(values, i), stride)
        else:
            for column in range(width):
                for i in range(size):
                    values[column * stride + i] = gather(columns, room.members, i, column)
        if solve_first:
            solve_lower(lanes_of(room.matrix), values, at_once, stride)
        for column in range(start, first + at_once):
            own, results = advance(values, (column - first) * stride), advance(out, column * step)
            for k in range(0, count - BLOCK + 1, BLOCK):
                dots(advance(weights, k * stride), own, stride, advance(results, k * width * step), width * step)
            for k in range(count - count % BLOCK, count):
                results[k * width * step] = dot(advance(weights, k * stride), own, stride)


@compiled_part
def _differentiate(derivatives: Bundled, room: Room, directions: int, counted: Pointer, moments: Pointer) -> None:
    """Put each direction's a, its last entry halved, behind the weights b. Add to the `counted` lanes' moments."""
    size, stride, last = len(room.members), room.weights.shape[1], len(room.members) - 1
    matrix, weights, scratch = lanes_of(room.matrix), lanes_of(room.weights), lanes_of(room.scratch)
    changes = advance(weights, stride)
    of_field, of_noise = advance(changes, (directions - 2) * stride), advance(changes, (directions - 1) * stride)
    for i in range(directions * stride):
        changes[i] = filled(0.0)
    add_derivatives_times(
        derivatives, lanes_of(room.places), room.places.shape[1], size, weights, scratch, changes, stride
    )
    for i in range(size):  # The field's covariance is A less its noise, and L^-1 A b = e.
        of_field[i], of_noise[i] = 0.0 - weights[i] * lanes_of(room.noise)[i], weights[i]
    solve_lower(matrix, changes, directions, stride)
    of_field[last] += 1.0
    additions = derivatives.additions
    for row in range(len(additions)):
        change = advance(weights, additions[row, 0] * stride)
        other = advance(weights, additions[row, 1] * stride) if additions[row, 1] else of_field
        for i in range(size):
            change[i] += additions[row, 2] * other[i]

    for k in range(directions):
        change, sums = advance(changes, k * stride), advance(moments, k * (directions + 1))
        sums[directions] += counted[0] * change[last]
        for start in range(0, k + 1, BLOCK):
            dots(advance(changes, start * stride), change, stride, scratch, 1)
            for other in range(start, min(start + BLOCK, k + 1)):
                product = scratch[other - start] - 0.5 * change[last] * changes[other * stride + last]
                sums[other] += counted[0] * product
    for k in range(directions):
        changes[k * stride + last] *= 0.5


@compiled
def whiten_sets(
    sites: Sites,
    sets: Integers,
    room: Room,
    counted: Floats,
    own_weights: Floats,
    whitened: Floats,
    moments: Floats,
) -> None:
    """Whiten the last member of each set against the others, with derivatives if `moments` has room for them.

    With A = L L' the set's covariance, the whitening weights are b = L^-T e, e the last unit vector. For a
    direction dA let a = L^-1 dA b. Its last entry is the derivative of the log conditional variance; b moves by
    -L^-T a with that entry halved; and the information is a'a less half the last entry squared (Guinness 2021).

    `own_weights` gets the last entries of b and of its negated derivatives, as many as fit; `whitened` gets
    b' columns and its negated derivatives. Each lane of `moments` adds up the sets that are `counted`: the lower
    triangle of the information, and in a last column the derivatives of the log determinant.
    """
    size, stride, batches = len(room.members), room.weights.shape[1], whitened.shape[2] // LANES
    directions, kept, weights = len(moments), own_weights.shape[1], lanes_of(room.weights)
    matrix = lanes_of(room.matrix)
    # (L^-T a)' column is a' (L^-1 column), so the solves can go to whichever are fewer.
    solves_columns = len(own_weights) == 1 and 0 < sites.columns.shape[1] <= directions

    for batch in range(batches):
        _factorise_batch(sites, sets, batch * LANES, room)
        _last_unit_vector(weights, size, stride)
        solve_upper_one(matrix, weights, stride)
        if directions:
            _differentiate(sites.derivatives, room, directions, advance(lanes_of(counted), batch), lanes_of(moments))
            if not solves_columns:
                solve_upper(matrix, advance(weights, stride), directions, stride)
        for k in range(len(own_weights)):
            for i in range(kept):
                lanes_of(own_weights)[(k * kept + i) * batches + batch] = weights[k * stride + size - kept + i]
        if solves_columns:
            _last_unit_vector(weights, size, stride)
        _apply(1 + directions, sites.columns, room, solves_columns, advance(lanes_of(whitened), batch), batches)


@compiled_part
def _last_unit_vector(vector: Pointer, size: int, stride: int) -> None:
    for i in range(stride):
        vector[i] = filled(0.0)
    vector[size - 1] = filled(1.0)


@compiled
def krige_sets(
    sites: Sites, sets: Integers, room: Room, targets: Floats, cross: Listing, means: Floats, explained: Floats
) -> None:
    """Krige each column at each target from its set, once for each function of `cross`."""
    size, stride, batches, width = len(room.members), room.weights.shape[1], len(explained) // LANES, targets.shape[1]
    matrix, weights, places = lanes_of(room.matrix), lanes_of(room.weights), lanes_of(room.places)
    solves_columns = 0 < sites.columns.shape[1] < len(means)

    for batch in range(batches):
        _factorise_batch(sites, sets, batch * LANES, room)
        for lane in range(LANES):
            for k in range(width):
                room.places[size, k, lane] = targets[min(batch * LANES + lane, len(targets) - 1), k]
        run = Run(advance(places, size * width), 0, places, width, size, size)
        for k in range(len(means)):
            evaluate(cross, k, run, lanes_of(room.scratch), advance(weights, k * stride))
        solve_lower(matrix, weights, len(means), stride)
        lanes_of(explained)[batch] = dot(weights, weights, stride)
        if len(means) == 1:
            solve_upper_one(matrix, weights, stride)
        elif not solves_columns:
            solve_upper(matrix, weights, len(means), stride)
        _apply(len(means), sites.columns, room, solves_columns, advance(lanes_of(means), batch), batches)
