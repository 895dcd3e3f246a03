"""Dense factorisation in tiles of a fixed size: threaded, interruptible and the same on any number of threads."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from kriglet.arrays import Floats
from kriglet.runtime.threads import Result, parallel_map, spans

TILE = 128
_SMALL = (3 * TILE) ** 3  # So many multiplications take two milliseconds, and starting threads takes a third of that.


def _on_tiles(work: Callable[[slice], Result], tiles: list[slice], *sides: int) -> list[Result]:
    """`parallel_map`, unless the product of the sides shows the whole job to be too small for threads."""
    return [work(tile) for tile in tiles] if math.prod(sides) <= _SMALL else parallel_map(work, tiles)


def cholesky(matrix: Floats) -> Floats:
    """Overwrite the lower triangle with its factor; what lies above the diagonal tiles is left as it was."""
    tiles = spans(len(matrix), TILE)
    for index, columns in enumerate(tiles):
        done = matrix[columns, : columns.start]
        corner, failed = lapack.dpotrf(matrix[columns, columns] - done @ done.T, lower=True)
        if failed:
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        matrix[columns, columns] = corner

        def eliminate(rows: slice, columns: slice = columns, done: Floats = done, corner: Floats = corner) -> None:
            rest = matrix[rows, columns] - matrix[rows, : columns.start] @ done.T
            matrix[rows, columns] = blas.dtrsm(1.0, corner, rest.T, lower=True, overwrite_b=True).T

        _on_tiles(eliminate, tiles[index + 1 :], len(matrix), *matrix.shape)
    return matrix


def _substitute(factor: Floats, columns: Floats, transposed: bool) -> None:
    for rows in spans(len(factor), TILE)[:: -1 if transposed else 1]:
        if transposed:
            rest = columns[rows] - factor[rows.stop :, rows].T @ columns[rows.stop :]
        else:
            rest = columns[rows] - factor[rows, : rows.start] @ columns[: rows.start]
        corner = factor[rows, rows].T
        columns[rows] = blas.dtrsm(1.0, corner, rest.T, side=1, trans_a=transposed, overwrite_b=True).T


def solve_triangular(factor: Floats, columns: Floats, transposed: bool = False) -> Floats:
    """L^-1 columns, or L^-T columns."""
    solved = np.array(columns, dtype=float, order="C")
    tiles = spans(solved.shape[1], TILE)
    _on_tiles(lambda some: _substitute(factor, solved[:, some], transposed), tiles, len(factor), *solved.shape)
    return solved


def inverse(factor: Floats) -> Floats:
    """(L L')^-1, from L."""
    result = np.eye(len(factor))

    def fill(some: slice) -> None:
        # From row `some.start` down, these columns are those of the trailing block's own inverse.
        trailing, block = factor[some.start :, some.start :], result[some.start :, some]
        _substitute(trailing, block, transposed=False)
        _substitute(trailing, block, transposed=True)
        result[some, some.stop :] = result[some.stop :, some].T

    _on_tiles(fill, spans(len(factor), TILE), len(factor), *factor.shape)
    return result


def inverse_diagonal(factor: Floats) -> Floats:
    """Of (L L')^-1: the squared lengths of the columns of L^-1, for half the work of the whole inverse."""

    def lengths(some: slice) -> Floats:
        block = np.eye(len(factor) - some.start, some.stop - some.start)
        _substitute(factor[some.start :, some.start :], block, transposed=False)
        return np.einsum("ij,ij->j", block, block)

    return np.concatenate(_on_tiles(lengths, spans(len(factor), TILE), len(factor), *factor.shape))


def product(left: Floats, right: Floats) -> Floats:
    result = np.empty((len(left), right.shape[1]))
    tiles = spans(len(left), TILE)
    _on_tiles(lambda rows: np.matmul(left[rows], right, out=result[rows]), tiles, len(left), *right.shape)
    return result


def traces_of_products(matrices: list[Floats]) -> Floats:
    """tr(A B) for each pair, tile by tile so that the transposes stay in the cache."""
    if not matrices:
        return np.zeros((0, 0))
    tiles = spans(len(matrices[0]), TILE)

    def across(rows: slice) -> Floats:
        total = np.zeros((len(matrices), len(matrices)))
        for columns in tiles:
            straight = np.array([matrix[rows, columns] for matrix in matrices])
            mirrored = np.array([matrix[columns, rows].T for matrix in matrices])
            total += np.tensordot(straight, mirrored, ([1, 2], [1, 2]))
        return total

    return np.sum(_on_tiles(across, tiles, len(matrices[0]), *matrices[0].shape), axis=0)
