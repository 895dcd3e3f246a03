"""The Gaussian likelihood, full or restricted, with the coefficients at their GLS values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from kriglet.arrays import Floats
from kriglet.covariances.parameters import Kind, Parameter
from kriglet.formula.levels import level_columns
from kriglet.solvers.interface import Sums

Method = Literal["reml", "ml"]

_ROWS_FOR_A_SAMPLE = 100  # for each term


@dataclass(frozen=True)
class Regression:
    """A design and a response as orthogonal columns, because a Gram matrix squares the condition number."""

    columns: Floats  # an orthonormal basis of the design, then the least-squares residual
    triangle: Floats  # design = basis @ triangle; it is triangular once any `levels` stand first
    projection: Floats  # response = basis @ projection + residual
    noise: Floats | None = None  # each row's known variance, which adds to the nugget
    typical_variance: float | None = None  # what stands in for the residuals' variance, where noise swamps that
    levels: sparse.csr_array | None = None  # the first columns in sparse form, if they are those of a large factor

    @classmethod
    def of(
        cls, design: Floats, response: Floats, noise: Floats | None = None, variance: float | None = None
    ) -> "Regression":
        if (levels := level_columns(design)) is None:
            columns, triangle = _orthogonalised(_side_by_side(design, response))
            return cls(columns, triangle[:-1, :-1], triangle[:-1, -1], noise, variance)
        count, rest = len(levels.lengths), _side_by_side(design[:, levels.others], response)
        width, others = design.shape[1] + 1, np.r_[levels.others, -1]
        columns, triangle = np.zeros((len(design), width), order="F"), np.zeros((width, width))
        triangle[:count, levels.own], triangle[:count, others] = np.diag(levels.lengths), levels.taken_out(rest)
        columns[:, count:], triangle[count:, others] = _orthogonalised(rest)
        columns[np.arange(len(design)), levels.basis.indices] = levels.basis.data
        return cls(columns, triangle[:-1, :-1], triangle[:-1, -1], noise, variance, levels.basis)

    @property
    def dense_columns(self) -> Floats:
        """Those after the `levels`."""
        return self.columns if self.levels is None else self.columns[:, self.levels.shape[1] :]

    @property
    def is_wide(self) -> bool:
        """Whether a sample of the rows could not tell the levels, and would spare little of their work."""
        return self.levels is not None and self.rows < _ROWS_FOR_A_SAMPLE * self.terms

    @cached_property
    def log_volume(self) -> float:
        """Half the log-determinant of the design's Gram matrix."""
        return float(np.linalg.slogdet(self.triangle)[1])

    def weighted_gram(self, weights: Floats) -> Floats:
        """columns' diag(weights) columns."""
        weighted = weights[:, None] * self.dense_columns
        corner = self.dense_columns.T @ weighted
        if self.levels is None:
            return corner
        side = self.levels.T @ weighted
        return np.block([[np.diag(self.levels.power(2).T @ weights), side], [side.T, corner]])

    @property
    def rows(self) -> int:
        return len(self.columns)

    @property
    def terms(self) -> int:
        return len(self.triangle)

    @property
    def has_sampling_noise(self) -> bool:
        """Whether every row is noisy whatever the parameters, so that jitter cannot help."""
        return False

    @property
    def least_gain(self) -> float:
        """In log-likelihood. A search need not take a step that promises less."""
        return 0.0

    @property
    def cause_of_failure(self) -> str:
        """Why no start gives a likelihood, if the covariance is not to blame."""
        return ""

    @property
    def ceilings(self) -> Mapping[Kind, float]:
        """For the field's parameters, where they are lower than the usual bounds."""
        return {}

    @property
    def starts(self) -> Mapping[Parameter, float]:
        """For the parameters of the response's own distribution, which also set the scale of their bounds."""
        return {}

    @property
    def residual_variance(self) -> float:
        return self.typical_variance or float(self.columns[:, -1] @ self.columns[:, -1]) / (self.rows - self.terms)


def _side_by_side(design: Floats, response: Floats) -> Floats:
    columns = np.empty((len(design), design.shape[1] + 1), order="F")
    columns[:, :-1], columns[:, -1] = design, response
    return columns


def _orthogonalised(columns: Floats) -> tuple[Floats, Floats]:
    """The QR factorisation, in place, except that the last column keeps its length."""
    columns, triangle = linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)
    columns[:, -1] *= triangle[-1, -1]
    return columns, triangle


@dataclass(frozen=True)
class Likelihood:
    """The likelihood at one covariance. Coefficients are those of the orthonormal basis."""

    value: float
    scale: float  # the factor by which the covariance was multiplied first
    coefficients: Floats
    precision_root: Floats  # lower triangular; times its transpose, the inverse of the coefficients' covariance
    gradient: Floats | None = None
    # These two come together. The derivatives of the coefficients' covariance are root @ each @ root.T.
    relative_derivatives: Floats | None = None
    information: Floats | None = None

    @property
    def covariance_root(self) -> Floats:
        return linalg.solve_triangular(self.precision_root, np.eye(len(self.coefficients)), lower=True).T


def likelihood(sums: Sums, regression: Regression, method: Method, rescale: Floats | None) -> Likelihood:
    """Turn a solver's sums into the likelihood and its derivatives.

    Unless `rescale` is None, the whole covariance is first multiplied by the factor that fits best, which costs
    nothing. It then holds 1 for each parameter that is itself a variance, and 0 for each logarithm.
    """
    whole = np.linalg.cholesky(sums.gram)
    lower, squares, restricted = np.asfortranarray(whole[:-1, :-1]), whole[-1, -1] ** 2, method == "reml"
    coefficients = linalg.solve_triangular(lower, whole[-1, :-1], trans="T", lower=True, check_finite=False)
    count = regression.rows - restricted * regression.terms
    scale = 1.0 if rescale is None else squares / count

    deviance = count * math.log(2 * math.pi * scale) + sums.log_det + squares / scale
    if restricted:
        deviance += 2 * (np.log(lower.diagonal()).sum() + regression.log_volume)
    fitted = (-deviance / 2, scale, regression.projection + coefficients, lower / math.sqrt(scale))
    if sums.gram_derivatives is None:
        return Likelihood(*fitted)

    residual, changes = np.r_[-coefficients, 1.0], sums.gram_derivatives[:, :-1, :-1]
    of_deviance = sums.log_det_derivatives + sums.gram_derivatives @ residual @ residual / scale
    per_unit = np.ones(len(of_deviance)) if rescale is None else scale**-rescale
    if sums.information is None:
        if restricted and regression.terms:
            of_deviance += np.einsum("kij,ij->k", changes, _mirrored(lapack.dpotri(lower, lower=True)[0]))
        return Likelihood(*fitted, -per_unit * of_deviance / 2)

    relative, information = np.empty(changes.shape), sums.information
    for own, change in zip(relative, changes, strict=True) if regression.terms else ():
        own[:] = _mirrored(lapack.dsygst(change, lower, lower=True)[0])  # lower^-1 change lower^-T
    if restricted:
        of_deviance += np.trace(relative, axis1=1, axis2=2)
        # Take out the information that lies within the design's span: all that first derivatives show.
        information = information - np.tensordot(relative, relative, ([1, 2], [1, 2])) / 2
    relative *= -per_unit[:, None, None]
    return Likelihood(*fitted, -per_unit * of_deviance / 2, relative, information * np.outer(per_unit, per_unit))


def _mirrored(matrix: Floats) -> Floats:
    """The symmetric matrix with this lower triangle."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)
