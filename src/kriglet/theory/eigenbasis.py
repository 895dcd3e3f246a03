"""The regression observed in the eigenbasis of the error's covariance, where GLS has a closed form."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kriglet.arguments import Seed, check_number, seeded_generator
from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.theory.arguments import check_dimension, check_smoothness, sample_sizes, vector


class EigenbasisModel:
    """Independent observations `response[j] ~ Normal(effect * acting[j], error_variance[j])`, fitted on `covariate`.

    Each array holds coefficients on the eigenfunctions, from the broadest to the finest. This is the setting
    of Proposition 1 in Bolin and Wallin (2024).

    >>> EigenbasisModel.matern(1000, covariate=1, acting=2, error=2).path([1000])["mean"].round(4).item()
    0.0422
    """

    def __init__(self, covariate: ArrayLike, acting: ArrayLike, error_variance: ArrayLike, effect: float = 1.0) -> None:
        check_number("effect", effect)
        self.covariate = vector("covariate", covariate)
        self.acting = vector("acting", acting, len(self.covariate))
        self.error_variance = vector("error_variance", error_variance, len(self.covariate))
        self.effect = effect
        if self.error_variance.min() <= 0:
            raise InputError("error_variance must be above 0 for every eigenfunction.")

    @classmethod
    def matern(
        cls,
        count: int,
        *,
        covariate: float,
        acting: float,
        error: float,
        dimension: int = 2,
        effect: float = 1.0,
        nugget: float = 0.0,
    ) -> "EigenbasisModel":
        """Whittle-Matérn fields of these smoothnesses, on eigenvalues `j^(2 / dimension)` for j = 1 to `count`.

        The covariate is a typical path: each coefficient equals its standard deviation. `nugget` is added to every
        error variance; noise of variance v at n sites corresponds to about v / n.
        """
        check_dimension(dimension)
        check_smoothness(covariate=covariate, acting=acting, error=error)
        check_number("nugget", nugget, 0)
        check_number("count", count, 1)
        ranks = np.arange(1.0, count + 1)
        covariate_sd, acting_sd, error_sd = (ranks ** -(nu / dimension + 0.5) for nu in (covariate, acting, error))
        return cls(covariate_sd, acting_sd, error_sd**2 + nugget, effect)

    def path(self, sizes: Sequence[int] | None = None) -> pd.DataFrame:
        """The `mean` and `variance` of the estimate, which is normal, from the first n observations."""
        counts = sample_sizes(sizes, len(self.covariate))
        weights = self.covariate / self.error_variance
        norms, products = (np.cumsum(weights * each)[counts - 1] for each in (self.covariate, self.acting))
        return estimator_moments(pd.Index(counts, name="n"), norms, self.effect * products)

    def draw(self, seed: Seed = None) -> Floats:
        """One response."""
        return seeded_generator(seed).normal(self.effect * self.acting, np.sqrt(self.error_variance))

    def estimate(self, response: ArrayLike) -> float:
        """The GLS estimate from the response's first coefficients, however many are given."""
        observed = vector("response", response)
        if len(observed) > len(self.covariate):
            raise InputError(f"response has {len(observed):,} coefficients, and the model {len(self.covariate):,}.")
        weights = (self.covariate / self.error_variance)[: len(observed)]
        return float(weights @ observed * self.path([len(observed)])["variance"].item())


def estimator_moments(sizes: pd.Index, squared_norms: Floats, products: Floats) -> pd.DataFrame:
    """From the covariate's Cameron-Martin products with itself and with the response's mean."""
    if not squared_norms.all():
        raise InputError(f"The covariate is zero in the first {sizes[squared_norms == 0][-1]:,} observations.")
    return pd.DataFrame({"mean": products / squared_norms, "variance": 1 / squared_norms}, index=sizes)
