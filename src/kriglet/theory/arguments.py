"""Checks on the arguments that the theory's functions share."""

import numbers
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kriglet.arguments import check_count
from kriglet.arrays import Floats, Integers
from kriglet.errors import InputError


def check_model(dimension: int, **smoothness: float) -> None:
    check_count("dimension", dimension, least=1)
    for name, value in smoothness.items():
        if not isinstance(value, numbers.Real) or not 0 < float(value) < np.inf:
            raise InputError(f"{name} must be a Matérn smoothness, a positive number; got {value!r}.")


def vector(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    try:
        result = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers.") from None
    if result.ndim != 1 or not len(result) or len(result) != (length or len(result)):
        raise InputError(f"{name} must be one column of {length or 'some'} numbers; got the shape {result.shape}.")
    if not np.isfinite(result).all():
        raise InputError(f"{name} has missing or infinite values.")
    return result


def sample_sizes(sizes: Sequence[int] | None, available: int) -> Integers:
    """In increasing order. By default they double, up to all that are available."""
    if sizes is None:
        return available >> np.arange(max(1, available.bit_length() - 4))[::-1]
    wanted = vector("sizes", sizes)
    if (wanted % 1).any() or wanted.min() < 1 or wanted.max() > available:
        raise InputError(f"sizes must be whole numbers from 1 to {available:,}; got {sizes!r}.")
    return np.unique(wanted).astype(int)
