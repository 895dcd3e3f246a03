"""The compiled loops that evaluate pair functions, on a run of pairs at a time.

Pair e of a run joins the place at `left + e * step` with the one at `right + e * width`. So a step of zero sets one
place against many. Each stage is a short loop of its own over the run, which keeps branches out of the loops.
"""

from typing import Any, NamedTuple

from kriglet.arrays import Floats
from kriglet.covariances.evaluation.look_up import locate, look_up
from kriglet.covariances.evaluation.terms import Listing
from kriglet.covariances.tables.table import WIDEST_BUNDLE, folded, key_of
from kriglet.linalg.lanes import LANES, Lanes, Pointer, advance, aligned_zeros, filled, if_above, root
from kriglet.runtime.compilation import compiled_part


class Run(NamedTuple):
    left: Pointer
    step: int
    right: Pointer
    width: int  # of a place
    pairs: int
    apart: int  # so many are looked up; one more may join a place with itself


@compiled_part
def row_among(places: Pointer, width: int, i: int) -> Run:
    """Row i of the lower triangle."""
    return Run(advance(places, i * width), 0, places, width, i + 1, i)


def make_scratch(longest_run: int) -> Floats:
    """Two rows for where a run lies in the tables, two for terms' values, and one for each table of a bundle."""
    return aligned_zeros(4 + WIDEST_BUNDLE, longest_run, LANES)


@compiled_part
def evaluate(listing: Listing, which: int, run: Run, scratch: Pointer, out: Pointer) -> None:
    """Function `which` at each pair."""
    is_first = True
    for t in range(len(listing.terms)):
        term = listing.terms[t]
        if term.function > which:
            break
        if term.function == which:
            values, table = out if is_first else advance(scratch, 2 * run.pairs), term.table
            locate_run(term, run, scratch)
            for e in range(run.apart):
                look_up(listing.tables, table, advance(scratch, 2 * e), advance(values, e), 0)
            if run.apart < run.pairs:
                values[run.apart] = filled(term.at_zero)
            with_factors(term, run, values, values)
            if not is_first:
                for e in range(run.pairs):
                    out[e] += values[e]
            is_first = False


@compiled_part
def _places(term: Any, run: Run) -> tuple[Pointer, Pointer]:
    """The term's own columns in the first pair."""
    return advance(run.left, term.first_column), advance(run.right, term.first_column)


@compiled_part
def is_non_stationary(term: Any, run: Run) -> bool:
    """Whether the places have deviations and ranges of their own."""
    return (term.columns or run.width) > term.axes


@compiled_part
def _squared(weights: tuple, axes: int, a: Pointer, b: Pointer) -> Lanes:
    squared = weights[0] * (a[0] - b[0]) * (a[0] - b[0])  # written out: a loop this short costs more than its body
    if axes > 1:
        squared += weights[1] * (a[1] - b[1]) * (a[1] - b[1])
    if axes > 2:
        squared += weights[2] * (a[2] - b[2]) * (a[2] - b[2])
    if axes > 3:
        squared += weights[3] * (a[3] - b[3]) * (a[3] - b[3])
    return squared


@compiled_part
def locate_run(term: Any, run: Run, located: Pointer) -> None:
    """Where each pair lies in the term's table, as two Lanes for each."""
    (a, b), axes, varies = _places(term, run), term.axes, is_non_stationary(term, run)
    weights = term.weights[0], term.weights[1], term.weights[2], term.weights[3]
    # One place against many, in the plane and then on the globe or in space and time, takes the fewest operations.
    is_plain = not run.step and not varies and not term.is_folded and weights[0] == weights[1]
    if is_plain and axes == 2:
        x, y = a[0], a[1]
        for e in range(run.apart):
            d0, d1, b = x - b[0], y - b[1], advance(b, run.width)
            locate(key_of(weights[0] * (d0 * d0 + d1 * d1)), advance(located, 2 * e))
    elif is_plain and axes == 3:
        x, y, z, ratio = a[0], a[1], a[2], weights[2] / weights[0]
        for e in range(run.apart):
            d0, d1, d2, b = x - b[0], y - b[1], z - b[2], advance(b, run.width)
            locate(key_of(weights[0] * (d0 * d0 + d1 * d1 + ratio * d2 * d2)), advance(located, 2 * e))
    else:
        for e in range(run.apart):
            scale = 2.0 / (a[axes + 1] + b[axes + 1]) if varies else filled(1.0)
            key = key_of(scale * _squared(weights, axes, a, b))
            locate(folded(key) if term.is_folded else key, advance(located, 2 * e))
            a, b = advance(a, run.step), advance(b, run.width)


@compiled_part
def with_factors(term: Any, run: Run, values: Pointer, out: Pointer) -> Pointer:
    """Where the values are to be found once they are multiplied by the term's factors: in `out`, if it has any."""
    if term.has_form:
        _times_form(term, run, values, out)
        values = out
    if is_non_stationary(term, run):
        _times_overlap(term, run, values, out)
        values = out
    if term.multiplier >= 0 or term.label >= 0:
        _times_multipliers(term, run, values, out)
        values = out
    return values


@compiled_part
def _times_form(term: Any, run: Run, values: Pointer, out: Pointer) -> None:
    (a, b), axes, form = _places(term, run), term.axes, term.form
    weights = term.weights[0], term.weights[1], term.weights[2], term.weights[3]
    f00, f01, f11, f02, f12 = form[0, 0], form[0, 1], form[1, 1], form[0, 2], form[1, 2]
    f22, f33 = form[2, 2], form[3, 3]
    for e in range(run.pairs):
        d0, d1 = a[0] - b[0], a[1] - b[1]
        factor = d0 * (f00 * d0 + f01 * d1) + f11 * d1 * d1
        if axes > 2:
            factor += (f02 * d0 + f12 * d1 + f22 * (a[2] - b[2])) * (a[2] - b[2])
        if axes > 3:
            factor += f33 * (a[3] - b[3]) * (a[3] - b[3])
        out[e] = factor / (_squared(weights, axes, a, b) + 1e-300) * values[e]
        a, b = advance(a, run.step), advance(b, run.width)


@compiled_part
def _times_overlap(term: Any, run: Run, values: Pointer, out: Pointer) -> None:
    """The two places' deviations, the overlap of their ranges, and any factor that a covariate's derivative brings."""
    (a, b), axes = _places(term, run), term.axes
    for e in range(run.pairs):
        inverse = 2.0 / (a[axes + 1] + b[axes + 1])
        overlap, factor = root(root(a[axes + 1] * b[axes + 1]) * inverse), a[axes] * b[axes]
        for _ in range(axes):
            factor *= overlap
        if term.covariate >= 0:
            z1, z2 = a[axes + 2 + term.covariate], b[axes + 2 + term.covariate]
            mean = 0.5 * inverse * (a[axes + 1] * z1 + b[axes + 1] * z2)
            factor *= term.on_sum * (z1 + z2) + term.on_mean * mean
        out[e] = factor * values[e]
        a, b = advance(a, run.step), advance(b, run.width)


@compiled_part
def _times_multipliers(term: Any, run: Run, values: Pointer, out: Pointer) -> None:
    """The product of the places' multipliers, or zero where their labels differ."""
    a, b, own, other, label = run.left, run.right, term.multiplier, term.partner, term.label
    end, times = own + term.multipliers, term.times
    for e in range(run.pairs):
        factor = filled(1.0)
        if own >= 0:
            factor = a[own] * b[own] if other < 0 else a[own] * b[other] + a[other] * b[own]
            for column in range(own + 1, end):
                factor += a[column] * b[column]
            factor *= times
        if label >= 0:
            factor = if_above(0.25, (a[label] - b[label]) * (a[label] - b[label]), factor)
        out[e] = factor * values[e]
        a, b = advance(a, run.step), advance(b, run.width)
