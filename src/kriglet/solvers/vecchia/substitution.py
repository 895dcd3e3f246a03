"""Solve with a sparse matrix that is triangular once its rows and columns are put in some order."""

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled


@compiled
def substitute(
    starts: Integers, members: Integers, weights: Floats, order: Integers, transposed: bool, columns: Floats
) -> None:
    """Overwrite `columns` with W^-1 columns, or W^-T columns. The first three arrays hold W by compressed rows."""
    width = columns.shape[1]
    own = columns[0].copy()  # a row apart from `columns` lets the loops use vector lanes
    for turn in range(len(order)):
        row = order[len(order) - 1 - turn if transposed else turn]
        diagonal = 0.0
        for entry in range(starts[row], starts[row + 1]):
            diagonal += weights[entry] * (members[entry] == row)
        for k in range(width):
            own[k] = columns[row, k] / diagonal
        for entry in range(starts[row], starts[row + 1]):
            other, weight = members[entry], weights[entry]
            if transposed:
                for k in range(width):
                    columns[other, k] -= weight * own[k]
            elif other != row:
                weight /= diagonal
                for k in range(width):
                    own[k] -= weight * columns[other, k]
        for k in range(width):
            columns[row, k] = own[k]
