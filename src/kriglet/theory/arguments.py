"""Checks on the arguments that the theory's functions share."""

import numbers
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kriglet.arguments import check_count
from kriglet.arrays import Floats, Integers
from kriglet.covariances.covariance import Sum
from kriglet.covariances.matern import Matern
from kriglet.covariances.wendland import Wendland
from kriglet.errors import InputError

Covariance = Matern | Wendland


def check_dimension(dimension: int) -> None:
    check_count("dimension", dimension, least=1)


def check_smoothness(**smoothness: float) -> None:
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


def given_parameters(covariance: Covariance | Sum, dimension: int = 1) -> tuple[float, float, float]:
    """The variance, range or support, and smoothness of a covariance that is valid in this dimension."""
    check_dimension(dimension)
    if isinstance(covariance, Sum) or (isinstance(covariance, Covariance) and covariance.is_extended):
        raise InputError(
            f"The theory is that of a single isotropic, stationary covariance in space alone; got {covariance!r}."
        )
    if isinstance(covariance, Covariance):
        covariance.check_dimension(dimension)
        variance, length, smoothness, *_ = covariance.parameters.values()
        if variance and length and smoothness:
            return variance, length, smoothness
    raise InputError(
        f"A Matern or Wendland with its variance, range or support, and smoothness is needed; got {covariance!r}."
    )
