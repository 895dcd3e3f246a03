"""What a model needs of a domain that is made of nodes: one sparse symmetric matrix, and a way to read off values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.linalg.shifted import Shifted


@dataclass(frozen=True, eq=False)
class Operator:
    """A Laplacian or an adjacency, made symmetric by scaling the values at the nodes."""

    matrix: Shifted
    basis: Callable[[Floats], sparse.csr_array]  # from the scaled values to those at some points
    squared_scale: Floats | None = None  # if the noise that drives the field is white before the scaling, not after
    kept: dict[Any, Any] = field(default_factory=dict, repr=False)  # work that holds for all parameters

    @cached_property
    def middle(self) -> Floats:
        """The diagonal that stands between the factors of a precision."""
        return np.ones(self.matrix.size) if self.squared_scale is None else self.squared_scale

    def powers(self, degree: int) -> list[sparse.csr_array]:
        """The matrices of which a product of `degree` factors is a combination. A middle allows only degree 2."""
        matrix, powers = self.matrix.matrix, [sparse.diags_array(self.middle, format="csr")]
        for exponent in range(degree):
            powers.append(powers[-1] @ matrix if exponent % 2 else matrix @ powers[-1])
        return [sparse.csr_array(power + power.T) / 2 for power in powers]
