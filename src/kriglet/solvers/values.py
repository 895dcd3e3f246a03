"""What a prior needs of the values of each effect."""

import numpy as np

from kriglet.arrays import Floats
from kriglet.solvers.interface import Kriging


class Values:
    """Gaussian values with the covariance K = R R', as columns with a row for each."""

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        raise NotImplementedError

    def times(self, columns: Floats) -> Floats:
        """K columns."""
        raise NotImplementedError

    def root(self, columns: Floats) -> Floats:
        """R' columns."""
        raise NotImplementedError

    def kriging(self, columns: Floats) -> Kriging:
        """At other keys, given the values."""
        raise NotImplementedError
