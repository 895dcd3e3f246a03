"""The conditioning sets, in shards that stay with the workers that found them.

All shards follow one max-min order of all sites, and how many there are depends on the number of sites alone.
So threads and clusters of any size do the same arithmetic, in the same order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.linalg.rows import put_rows, take_rows
from kriglet.runtime.threads import parallel_map, spans
from kriglet.runtime.workers import Held, Workers
from kriglet.solvers.vecchia.neighbors import Neighbors
from kriglet.solvers.vecchia.tree import QUERIES_AT_ONCE

_ROOT_OF_SITES_PER_SHARD = 50


class Shard(NamedTuple):
    """Its members are its own sites, and then those of other shards on which they are conditioned."""

    members: Integers  # their positions among the `Neighbors`
    sets: Integers  # among the members: each own site's earlier neighbours, then the site
    ranks: Integers  # of its own sites


def shard_positions(sites: int) -> list[range]:
    """Whole subtrees, which are boxes. Their number and their size both grow as the root of the sites."""
    count = 2 ** max(0, round(math.log2(math.sqrt(sites) / _ROOT_OF_SITES_PER_SHARD)))
    return [range(k * sites // count, (k + 1) * sites // count) for k in range(count)]


def _find_shard(neighbors: Neighbors, positions: range | Integers) -> Shard:
    own = np.arange(positions.start, positions.stop) if isinstance(positions, range) else positions
    sets, is_other = np.empty((len(own), neighbors.width + 1), np.int32), np.zeros(len(neighbors.rows) + 1, bool)
    pieces, ranks = spans(len(own), QUERIES_AT_ONCE), neighbors.ranks[own]

    def search(some: slice) -> None:
        sets[some, :-1], sets[some, -1] = neighbors.of(own[some]), own[some]
        is_other.put(sets[some], True)

    parallel_map(search, pieces)
    is_other[own] = is_other[-1] = False
    members, numbers = np.r_[own, np.flatnonzero(is_other)].astype(np.int32), np.empty(len(is_other), dtype=np.int32)
    numbers[members], numbers[-1] = np.arange(len(members)), -1
    for some in pieces:
        sets[some] = numbers.take(sets[some])
    return Shard(members, sets, ranks)


@dataclass(frozen=True)
class Parts(Sequence):
    """Some rows of `values` for each shard. Each part is copied only when its task starts."""

    values: Floats
    rows: Sequence[Integers]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, k: Any) -> Any:
        return take_rows(self.values, self.rows[k])


class Shards:
    def __init__(self, workers: Workers, neighbors: Neighbors, positions: Sequence[Any]) -> None:
        self.workers, self.sites = workers, len(neighbors.rows)
        searches = workers.send([neighbors]) * len(positions)
        self.held: list[Held] = workers.keep(_find_shard, searches, positions)
        self.members = [neighbors.rows[each] for each in workers.run(attrgetter("members"), self.held)]
        self.own = [members[: len(own)] for members, own in zip(self.members, positions, strict=True)]

    def hand_out(self, values: Floats | None) -> list[Held]:
        """Each shard's members' rows. They are sent once, however often this is called."""
        if values is None:
            return [None] * len(self.held)
        return self.workers.remember(lambda: self.workers.send(Parts(values, self.members)), self, values)

    def joined(self, parts: list[Any], rows: list[Integers], out: Floats | None = None) -> Any:
        """The shards' results for their `rows`, as one array. What they return for others' sites is added."""
        out = np.empty((self.sites, *parts[0].shape[1:]), parts[0].dtype) if out is None else out
        for part, own in zip(parts, self.own, strict=True):
            put_rows(out, own, part[: len(own)])
        for part, own, some in zip(parts, self.own, rows, strict=True):
            others = some[len(own) :]
            put_rows(out, others, take_rows(out, others) + part[len(own) :])
        return out
