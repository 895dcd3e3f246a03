"""Solve with a sparse matrix that is triangular once its rows and columns are put in some order."""

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled


@compiled
def substitute(
    starts: Integers, members: Integers, weights: Floats, order: Integers, transposed: bool, columns: Floats
) -> None:
    """Overwrite `columns` with W^-1 columns, or W^-T columns. The first three arrays hold W by compressed rows."""
    for turn in range(len(order)):
        row = order[len(order) - 1 - turn if transposed else turn]
        own, diagonal = columns[row], 0.0
        for entry in range(starts[row], starts[row + 1]):
            if members[entry] == row:
                diagonal += weights[entry]
        if transposed:
            for k in range(len(own)):
                own[k] /= diagonal
        for entry in range(starts[row], starts[row + 1]):
            if members[entry] != row:
                weight, other = weights[entry], columns[members[entry]]
                source, sink = (own, other) if transposed else (other, own)
                for k in range(len(own)):
                    sink[k] -= weight * source[k]
        if not transposed:
            for k in range(len(own)):
                own[k] /= diagonal
