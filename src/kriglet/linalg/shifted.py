"""A fixed sparse symmetric matrix S, and the factors of `a I + b S` for any a and b."""

import threading
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg import spectrum
from kriglet.linalg.sparse import SparsePattern
from kriglet.linalg.thin import Cholesky, Pattern, ThinPattern

_KEPT_BYTES, _FEWEST_KEPT, _MOST_KEPT = 2e8, 2, 100
_FEW_ROWS = 5000  # up to these, even a mesh's factor may be thin, and the calls for dense blocks cost the most
_PATH_ENTRIES = 4  # in a row, on average; a path has three, and a square grid five


class Shifted:
    """`links` marks further places, beyond those of S, at which inverses are wanted. `points` guide the ordering."""

    def __init__(self, matrix: sparse.csr_array, links: sparse.csr_array | None, points: Floats | None) -> None:
        self.matrix, self.points, self.size = matrix, points, matrix.shape[0]
        structure = abs(matrix) + sparse.eye_array(self.size)
        self.structure = sparse.csr_array(structure if links is None else structure + links).astype(bool)
        self.rows, self.columns = sparse.tril(self.structure).coords
        self._values, self._identity = matrix[self.rows, self.columns], 1.0 * (self.rows == self.columns)
        self._factors: dict[tuple[float, float], Cholesky] = {}
        self._traces: WeakKeyDictionary[Cholesky, Floats] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return Shifted, (self.matrix, self.structure, self.points)

    @cached_property
    def bound(self) -> float:
        """No eigenvalue is larger in size."""
        return float(abs(self.matrix).sum(axis=1).max())

    def factor(self, a: float, b: float) -> Cholesky:
        """Raises `np.linalg.LinAlgError` unless it is positive definite. The latest factors are kept."""
        with self._lock:
            factor = self._factors.pop((a, b), None)
        factor = factor or self._pattern.factorise(a * self._identity + b * self._values)
        with self._lock:
            self._factors[a, b] = factor
            while len(self._factors) > self._room:
                del self._factors[next(iter(self._factors))]
        return factor

    def traces(self, factor: Cholesky) -> Floats:
        """The derivatives of the factor's log-determinant in a and in b."""
        if factor not in self._traces:
            inverse = self.both_sides * factor.selected_inverse()
            self._traces[factor] = np.array([inverse @ self._identity, inverse @ self._values])
        return self._traces[factor]

    @property
    def entries(self) -> tuple[Floats, Floats]:
        """Of I and of S, at `rows` and `columns`."""
        return self._identity, self._values

    @property
    def both_sides(self) -> Floats:
        """How often each entry of the lower triangle occurs in the whole matrix."""
        return 2 - self._identity

    def products(self, vectors: sparse.csr_array) -> sparse.csr_array:
        """For each row v, the entries of v v' at `rows` and `columns`: an array of shape (entries, vectors)."""
        by_index = sparse.csr_array(vectors.T)
        return sparse.csr_array(by_index[self.rows].multiply(by_index[self.columns]))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return spectrum.extremes(self.matrix)

    @cached_property
    def quadrature(self) -> tuple[Floats, Floats]:
        return spectrum.quadrature(self.matrix)

    def pattern_on(self, size: int, rows: Integers, columns: Integers, points: Floats | None) -> Pattern:
        """The analysis of a matrix that is built on this one's graph."""
        is_mostly_paths = self.structure.nnz < _PATH_ENTRIES * self.size
        return (ThinPattern.of if is_mostly_paths else SparsePattern)(size, rows, columns, points)

    def combined(self, a: float, b: float, scales: Floats | float = 1.0) -> sparse.csr_array:
        """a I + b S, with its rows multiplied by `scales`."""
        identity, values = self._whole
        entries = (a * identity + b * values) * np.repeat(
            np.broadcast_to(scales, self.size), np.diff(self.structure.indptr)
        )
        return sparse.csr_array((entries, self.structure.indices, self.structure.indptr), self.structure.shape)

    @cached_property
    def _whole(self) -> tuple[Floats, Floats]:
        """I and S on the structure."""
        rows, columns = self.structure.tocoo().coords
        return 1.0 * (rows == columns), self.matrix[rows, columns]

    @cached_property
    def _pattern(self) -> Pattern:
        analyse = ThinPattern.of if self.size <= _FEW_ROWS else self.pattern_on
        return analyse(self.size, self.rows, self.columns, self.points)

    @cached_property
    def _room(self) -> int:
        return int(np.clip(_KEPT_BYTES / self._pattern.factor_bytes, _FEWEST_KEPT, _MOST_KEPT))
