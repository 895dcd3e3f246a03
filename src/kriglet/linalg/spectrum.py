"""The eigenvalues of a sparse symmetric matrix, as far as Lanczos's recurrence tells them without a factorisation."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import linalg, sparse

from kriglet.arrays import Floats

_LARGEST_DENSE = 300
_PROBES, _QUADRATURE_STEPS = 4, 40
_STEPS_BETWEEN_CHECKS, _MOST_CHECKS, _SETTLED = 30, 100, 1e-7


def extremes(matrix: sparse.csr_array) -> tuple[float, float]:
    """The least and the greatest eigenvalue."""
    if matrix.shape[0] <= _LARGEST_DENSE:
        return tuple(np.linalg.eigvalsh(matrix.toarray())[[0, -1]].tolist())
    recurrence = _lanczos(matrix, np.random.default_rng(0).random(matrix.shape[0]))
    steps, found = list[tuple[float, float]](), np.zeros(2)
    for _ in range(_MOST_CHECKS):
        steps += islice(recurrence, _STEPS_BETWEEN_CHECKS)
        diagonal, below = np.transpose(steps)
        before, found = found, linalg.eigvalsh_tridiagonal(diagonal, below[:-1])[[0, -1]]
        if np.allclose(before, found, rtol=_SETTLED, atol=0):
            break
    return float(found[0]), float(found[1])


def quadrature(matrix: sparse.csr_array) -> tuple[Floats, Floats]:
    """Points and weights whose sums estimate sums over the eigenvalues (Ubaru, Chen and Saad 2017)."""
    size, rules = matrix.shape[0], []
    if size <= _LARGEST_DENSE:
        return np.linalg.eigvalsh(matrix.toarray()), np.ones(size)
    for probe in np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, size)):
        diagonal, below = np.transpose(list(islice(_lanczos(matrix, probe), _QUADRATURE_STEPS)))
        values, vectors = linalg.eigh_tridiagonal(diagonal, below[:-1])
        rules.append((values, vectors[0] ** 2))
    points, weights = np.hstack(rules)
    # The first moments are known exactly, and matching them takes out most of the probes' error.
    square = matrix @ matrix
    moments = [size, matrix.trace(), square.trace(), square.multiply(matrix).sum(), square.data @ square.data]
    powers = np.vander(points, len(moments), increasing=True)
    return points, weights * (powers @ np.linalg.lstsq((powers.T * weights) @ powers, moments, rcond=None)[0])


def _lanczos(matrix: sparse.csr_array, start: Floats) -> Iterator[tuple[float, float]]:
    """The diagonal of the tridiagonal matrix, and the entry below it."""
    previous, current, below = np.zeros(len(start)), start / np.linalg.norm(start), 0.0
    while True:
        image = matrix @ current - below * previous
        diagonal = float(image @ current)
        image -= diagonal * current
        below = float(np.linalg.norm(image))
        yield diagonal, below
        if below < 1e-12:
            return
        previous, current = current, image / below
