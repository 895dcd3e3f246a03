"""Checks of the numbers, choices and seeds that users pass."""

import math
import numbers
from typing import Any, TypeGuard, get_args

import numpy as np

from kriglet.errors import InputError

Seed = int | np.random.Generator | None


def is_finite_number(value: object) -> TypeGuard[float]:
    try:
        return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:
        return False


def check_number(name: str, value: object, least: float = -math.inf, *, strictly: bool = False) -> None:
    if not is_finite_number(value):
        raise InputError(f"{name} must be a finite number; got {value!r}.")
    if value < least or (strictly and value == least):
        raise InputError(f"{name} must be {'above' if strictly else 'at least'} {least:g}; got {value!r}.")


def check_count(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}; got {value!r}.")
    return int(value)


def seeded_generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0, or a NumPy generator; got {seed!r}.") from None


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that is not in the `Literal` type `choices`."""
    if not isinstance(value, str) or value not in get_args(choices):
        raise InputError(f"{name} must be {' or '.join(map(repr, get_args(choices)))}; got {value!r}.")
