"""A sparse matrix plus a dense term of low rank in each of its independent pieces (Woodbury's identity)."""

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg.thin import Cholesky
from kriglet.runtime.threads import spans

_VALUES_AT_ONCE = 1_000_000


def pieces_of(size: int, rows: Integers, columns: Integers) -> Integers:
    """For each row of a symmetric matrix with these entries, the number of its independent piece."""
    from scipy.sparse import csgraph

    graph = sparse.coo_array((np.ones(len(rows), dtype=bool), (rows, columns)), (size, size))
    return csgraph.connected_components(graph, directed=False)[1]


class UpdatedFactor:
    """A + U U', from the factor of A, whose pattern is `rows` and `columns`. Each column of U lies in one piece of A.

    With C = I + U' A^-1 U and C^-1 = R R', the inverse is A^-1 - Z Z' for Z = A^-1 U R. The pieces do not interact,
    so the first column of every piece shares one solve, the second another, and so on.
    """

    def __init__(
        self,
        factor: Cholesky,
        update: sparse.csr_array,
        rows: Integers,
        columns: Integers,
        piece: Integers | None = None,
    ) -> None:
        """`piece` spares the work of `pieces_of`."""
        self._factor, self._rows, self._columns = factor, rows, columns
        (size, count), self._log_gain = update.shape, 0.0
        self._packed = np.zeros((size, 0))  # Z, with the columns of all pieces laid over each other
        self.root, self.lost = sparse.eye_array(count, format="csr"), sparse.csr_array(update.shape)
        """R and Z."""
        if not (entries := sparse.coo_array(update)).nnz:
            return
        piece = pieces_of(size, rows, columns) if piece is None else piece
        owner = np.full(count, -1)
        owner[entries.col] = piece[entries.row]
        roots, places, self._packed = [], [], np.zeros((size, np.bincount(owner[owner >= 0]).max()))
        for own in _by_piece(owner):
            width = own.shape[1]
            packing = sparse.csr_array(
                (np.ones(own.size), (own.ravel(), np.arange(own.size) % width)), shape=(count, width)
            )
            solved = factor.solve((update @ packing).toarray())
            lower = np.linalg.cholesky(np.eye(width) + (update.T @ solved)[own])
            self._log_gain += 2 * float(np.log(np.diagonal(lower, axis1=1, axis2=2)).sum())
            roots.append(np.linalg.inv(lower).mT.ravel())
            places.append(np.broadcast_arrays(own[:, :, None], own[:, None, :]))
            self._add_lost(solved, roots[-1].reshape(lower.shape), own, owner, piece)
        down, across = (np.concatenate([pair[k].ravel() for pair in places]) for k in (0, 1))
        self.root = sparse.csr_array((np.concatenate(roots), (down, across)), shape=(count, count))
        self.root += sparse.diags_array(1.0 * (owner < 0))

    def _add_lost(self, solved: Floats, roots: Floats, own: Integers, owner: Integers, piece: Integers) -> None:
        """Z for some pieces that have equally many columns of U. `own` names those, as (pieces, width)."""
        width, number = own.shape[1], np.full(piece.max() + 1, -1)
        number[owner[own[:, 0]]] = np.arange(len(own))
        inside = np.flatnonzero(number[piece] >= 0)
        which = number[piece[inside]]
        for some in spans(len(inside), 1 + _VALUES_AT_ONCE // width**2):
            self._packed[inside[some], :width] = (solved[inside[some], None] @ roots[which[some]])[:, 0]
        places = np.repeat(inside, width), own[which].ravel()
        self.lost += sparse.csr_array((self._packed[inside, :width].ravel(), places), shape=self.lost.shape)

    @property
    def log_det(self) -> float:
        return self._factor.log_det + self._log_gain

    def solve(self, columns: Floats) -> Floats:
        solved = self._factor.solve(columns)
        return solved - self.lost @ (self.lost.T @ columns) if self.lost.nnz else solved

    def selected_inverse(self) -> Floats:
        inverse, packed = self._factor.selected_inverse(), self._packed
        for some in spans(len(inverse), 1 + _VALUES_AT_ONCE // packed.shape[1]) if packed.size else ():
            inverse[some] -= np.einsum("ij,ij->i", packed[self._rows[some]], packed[self._columns[some]])
        return inverse

    def inverse_forms(self, rows: sparse.csr_array) -> Floats:
        """c' (A + U U')^-1 c for each sparse row c."""
        return self._factor.inverse_forms(rows) - (rows @ self.lost).power(2).sum(axis=1)

    def log_det_derivative(self, change: sparse.csr_array) -> float:
        """When U alone changes, by `change`."""
        return 2 * float(self.lost.multiply(change @ self.root).sum()) if self.lost.nnz else 0.0


def _by_piece(owner: Integers) -> list[Integers]:
    """The columns that each piece owns, as one array of shape (pieces, width) for each width that occurs."""
    order = np.argsort(owner, kind="stable")[np.count_nonzero(owner < 0) :]
    widths = np.bincount(owner[order])[owner[order]]
    return [order[widths == width].reshape(-1, width) for width in np.unique(widths)]
