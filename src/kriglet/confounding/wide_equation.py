"""The whole equation over wide areas: the intercept and the other terms that go with the broad slopes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats, Mask
from kriglet.confounding.finding import Examined
from kriglet.confounding.other_terms import NEGLIGIBLE
from kriglet.inference.model import Model
from kriglet.solvers.interface import Gaussian


@dataclass(frozen=True)
class AdjustedFit:
    """The design's coefficients in a model that also holds the fitted effects of the suspect covariates.

    Beside its own fitted effect, a suspect's coefficient means nothing. It is therefore put at its broad slope.
    """

    coefficients: Floats
    covariance: Floats
    design_means: Floats
    response_mean: float
    constant: Floats  # the combination of the design's columns that is 1 in every row, or zeros

    @classmethod
    def of(
        cls, model: Model, error: Gaussian, terms: Floats, white_response: Floats, suspects: Iterable[Examined]
    ) -> "AdjustedFit":
        """`terms` are the design and then those effects, whitened."""
        design, response, count = model.observations.design, model.observations.adjusted, model.regression.terms
        short = linalg.qr(np.column_stack([terms, white_response]), mode="raw", check_finite=False)[1]
        root = linalg.solve_triangular(short[:-1, :-1], np.eye(terms.shape[1]))[:count]
        coefficients = root @ short[:-1, -1]
        if model.noise is not None:  # rows of unequal precision count with their known noise filtered out
            plain = linalg.solve_triangular(short[:count, :count], short[:count, -1])
            response = response - model.noise * error.solve((response - design @ plain)[:, None])[:, 0]
        regression = model.regression
        ones = regression.columns[:, :-1].sum(axis=0)
        has_constant = ones @ ones > (1 - NEGLIGIBLE) * len(design)
        constant = np.linalg.solve(regression.triangle, ones) * has_constant
        fitted = cls(coefficients, root @ root.T, design.mean(axis=0), float(response.mean()), constant)
        return fitted.at_broad_slopes(suspects)

    def at_broad_slopes(self, covariates: Iterable[Examined]) -> "AdjustedFit":
        """Each covariate's slopes turn about its mean, in the order given."""
        coefficients, covariance = self.coefficients, self.covariance
        for each in covariates:
            kept = np.eye(len(coefficients))
            kept[:, each.columns] -= each.pivot
            coefficients = kept @ coefficients + each.pivot @ [found.broad for found in each.findings]
            covariance = kept @ covariance @ kept.T + each.pivot @ each.covariance @ each.pivot.T
        return replace(self, coefficients=coefficients, covariance=covariance)

    def holding(self, coefficients: Floats, held: Mask, values: Floats, free: Mask) -> Floats:
        """With the `held` coefficients at `values`, the `free` ones fitted again, and residuals that average zero.

        GLS takes its level from the rows at the edges of the data, which can leave all residuals on one side.
        """
        errors, result = np.sqrt(self.covariance.diagonal()), np.where(held, values, coefficients)
        correlation = self.covariance / np.outer(errors, errors)
        steps = np.linalg.lstsq(correlation[np.ix_(held, held)], ((values - coefficients) / errors)[held])[0]
        result[free] += errors[free] * (correlation[np.ix_(free, held)] @ steps)
        return result + np.where(free, self.constant, 0) * (self.response_mean - self.design_means @ result)
