"""The mean of a random matrix, from as few draws as its spread allows (Hutchinson 1990)."""

from collections.abc import Callable

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg.equilibration import unit_diagonal_scales

_FIRST_PROBES, _MOST_PROBES = 8, 64
_RELATIVE_ERROR = 0.06  # of a variance, and so half as much of a standard error


def mean_of_probes(probe: Callable[[int, np.random.Generator], Floats], most: int) -> Floats:
    """`probe` draws that many positive semi-definite matrices. The first few show how many more are needed."""
    random, most = np.random.default_rng(0), int(np.clip(most, 1, _MOST_PROBES))
    drawn = probe(min(most, _FIRST_PROBES), random)
    if len(drawn) < most and (more := min(most, _needed(drawn)) - len(drawn)) > 0:
        drawn = np.concatenate([drawn, probe(more, random)])
    return drawn.mean(axis=0)


def _needed(drawn: Floats) -> int:
    """Judged on the inverse's diagonal, which is what intervals use, and which the least certain direction rules."""
    mean = drawn.mean(axis=0)
    unit = unit_diagonal_scales(mean)
    inverse = np.linalg.pinv(mean * np.outer(unit, unit), hermitian=True) * unit[:, None]
    shares = np.einsum("ik,pij,jk->pk", inverse, drawn, inverse)
    spread = shares.std(axis=0, ddof=1) / shares.mean(axis=0).clip(1e-300)
    return int(np.ceil((spread.max(initial=0) / _RELATIVE_ERROR) ** 2))
