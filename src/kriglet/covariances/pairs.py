"""Tabulated functions of pairs of sites, and their dense matrices."""

from dataclasses import dataclass

from kriglet.arrays import Floats
from kriglet.covariances.table import key_of, look_up
from kriglet.linalg.lanes import LANES, aligned_zeros, filled, lanes_of, whole_lanes
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans


@dataclass(frozen=True)
class PairFunctions:
    """Functions of two sites. Each is a table in the squared distance between `site @ metric`."""

    tables: Floats
    metric: Floats

    def __len__(self) -> int:
        return len(self.tables)

    def __getitem__(self, some: slice) -> "PairFunctions":
        return PairFunctions(self.tables[some], self.metric)

    def matrix(self, rows: Floats, columns: Floats, which: int = 0) -> Floats:
        """Function `which` between each site of `rows` and each of `columns`."""
        width = whole_lanes(len(columns))
        across = aligned_zeros(len(self.metric.T), width)
        across[:, : len(columns)] = (columns @ self.metric).T
        down, result = rows @ self.metric, aligned_zeros(len(rows), width)
        pieces = spans(len(rows), max(1, 2**18 // max(width, 1)))
        parallel_map(lambda some: _fill(self.tables, which, down[some], across, result[some]), pieces)
        return result[:, : len(columns)]


@compiled
def _fill(tables: Floats, which: int, down: Floats, across: Floats, result: Floats) -> None:
    batches = across.shape[1] // LANES
    others, entries = lanes_of(across), lanes_of(result)
    for i in range(len(down)):
        for j in range(batches):
            squared = filled(0.0)
            for axis in range(len(across)):
                difference = others[axis * batches + j] - down[i, axis]
                squared += difference * difference
            entries[i * batches + j] = key_of(squared)
        for j in range(i * batches, (i + 1) * batches):
            entries[j] = look_up(tables, which, entries, j)
