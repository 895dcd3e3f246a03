"""The broad-scale slope, averaged over the gains `broad * (1 + (length * frequency)^2)^-order` that fit.

Real gains follow no formula exactly, and the bands are computed only approximately. So each band's weight may
stray from the family's by a few percent or, if the data insist, by much more. Without that allowance, large data
would extrapolate the broad slope from the finest scales, with an interval far too tight.

A covariate with several columns has one gain and several slopes. They are held as the `Bands`' directions.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kriglet.arrays import Floats
from kriglet.confounding.blurs.scale_space import Ladder
from kriglet.runtime.threads import spans

# The grid is even in log length and in a coordinate that is the order up to 2, and logarithmic beyond.
_CELL = np.array([0.2, 0.05])
_ORDER_COORDINATES = (-1.5, 3.2)
_FAINT = 0.1  # of the covariate's variance; gains that leave less at the sites are ever less plausible
# The slope's prior is normal with a heavy tail: these multiples of the typical slope, with these probabilities.
_PRIOR_WIDTHS, _PRIOR_SHARES = np.array([1.0, 3.0, 30.0]), np.array([0.75, 0.23, 0.02])
# The relative deviation of each band's weight, and its probability. Bands overlap, so the gain strays a third as far.
_STRAYS = {0.08: 0.999, 0.8: 0.001}
_ENOUGH_CELLS, _CELLS_SPLIT, _MOST_ROUNDS = 25, 100, 3
_GAINS_AT_ONCE = 1024


class Scores(NamedTuple):
    """For each gain: its log marginal likelihood, and the mean and covariance of its slopes."""

    log_evidence: Floats
    slopes: Floats  # as (gains, directions)
    covariances: Floats


@dataclass(frozen=True)
class GainEvidence:
    """Whitened, with the other terms taken out: the Gram matrix of `Bands.columns`."""

    gram: Floats
    df: float
    log_weight: float = 0.0

    def with_stray(self, coefficients: Floats, stray: float, prior: float) -> "GainEvidence":
        """The evidence once each band's coefficients, as (directions, bands), may be off by `stray` of their size."""
        residual = np.r_[-coefficients.ravel(), 1.0]
        noise = max(residual @ self.gram @ residual, 1e-14 * self.gram[-1, -1]) / self.df
        errors = np.hstack([np.diag(each) for each in stray * coefficients / math.sqrt(noise)])
        scaled = errors @ self.gram[:-1]
        inner = np.eye(len(scaled)) + scaled[:, :-1] @ errors.T
        gram = self.gram - scaled.T @ np.linalg.solve(inner, scaled)
        return GainEvidence(gram, self.df, math.log(prior) - np.linalg.slogdet(inner)[1] / 2)

    def score(self, weights: Floats) -> Scores:
        """`weights` has a row for each gain, on the bands and the nugget."""
        gram, bands = self.gram, weights.shape[1]
        count = (len(gram) - 1) // bands
        by_band = gram[:-1, :-1].reshape(count, bands, -1).transpose(1, 0, 2).reshape(bands, -1)
        normal = np.empty((len(weights), count, count))
        for some in spans(len(weights), _GAINS_AT_ONCE):
            half = (weights[some] @ by_band).reshape(-1, count, count, bands)
            normal[some] = np.einsum("gijb,gb->gij", half, weights[some])
        # Along the eigenvectors the slopes are independent, both in the likelihood and in each part of the prior.
        norms, axes = np.linalg.eigh(normal) if count > 1 else (normal[:, 0], np.ones_like(normal))
        norms = np.maximum(norms, 1e-12 * norms[:, -1:]).clip(1e-100)
        slopes = np.einsum("gij,gi->gj", axes, weights @ gram[:-1, -1].reshape(count, bands).T) / norms
        squares = (gram[-1, -1] - (slopes**2 * norms).sum(axis=1)).clip(1e-14 * gram[-1, -1])
        variances = squares[:, None] / self.df / norms

        # All directions together pay Occam's factor once. Otherwise idle ones would favour gains that leave nothing.
        priors = _PRIOR_WIDTHS[:, None, None] ** 2
        spreads = variances + priors
        log_parts = np.log(variances / spreads).mean(axis=2) - (slopes**2 / spreads).sum(axis=2)
        log_parts = np.log(_PRIOR_SHARES)[:, None] + log_parts / 2
        shares = np.exp(log_parts - (highest := log_parts.max(axis=0)))
        log_total = highest + np.log(total := shares.sum(axis=0))
        shares, kept = (shares / total)[..., None], priors / spreads
        mean_kept = (shares * kept).sum(axis=0)
        variances = mean_kept * variances + slopes**2 * (shares * (kept - mean_kept) ** 2).sum(axis=0)
        return Scores(
            self.log_weight + log_total - self.df / 2 * np.log(squares),
            np.einsum("gij,gj->gi", axes, mean_kept * slopes),
            np.einsum("gij,gkj->gik", axes * variances[:, None], axes),
        )


@dataclass(frozen=True)
class GainPrior:
    ladder: Ladder
    plain_gram: Floats  # of the covariate's bands and nugget at the sites, not whitened
    ordinary_odds: float  # of the ordinary model against all other gains

    def density(self, weights: Floats) -> Floats:
        """From the share of the kriged covariate's variance that each gain leaves at the sites.

        No data can rule out a huge effect behind a gain that leaves next to nothing, so the prior must. Among the other
        gains it leans to the stronger smoothing, which makes up for the pull of the slope's prior towards zero.
        """
        shares = np.einsum("ij,ij->i", weights @ self.plain_gram, weights) / self.plain_gram[:-1, :-1].sum()
        shares = shares.clip(1e-100, 1)
        return shares**2 / (shares + _FAINT) ** 3


@dataclass(frozen=True)
class Slope:
    """The posterior of one slope: a mixture of normal distributions."""

    means: Floats
    errors: Floats
    probabilities: Floats

    def cdf(self, value: float) -> float:
        return float(self.probabilities @ special.ndtr((value - self.means) / self.errors))

    def quantile(self, share: float) -> float:
        low, high = (self.means - 8 * self.errors).min(), (self.means + 8 * self.errors).max()
        return optimize.brentq(lambda value: self.cdf(value) - share, low, high, xtol=1e-9 * self.errors.min())


@dataclass(frozen=True)
class GainPosterior:
    """Candidate gains, each with its probability and its own estimate of the broad slopes."""

    lengths: Floats
    orders: Floats
    denoised: Floats  # 1 where the covariate's nugget is taken as noise, 0 where it is part of the signal
    weights: Floats  # on the bands and the nugget
    slopes: Floats  # as (gains, directions)
    covariances: Floats
    probabilities: Floats

    @property
    def coefficients(self) -> Floats:
        """The mean coefficient on each band and on the nugget, as (directions, bands)."""
        return (self.probabilities * self.slopes.T) @ self.weights

    @property
    def covariance(self) -> Floats:
        offsets = self.slopes - self.probabilities @ self.slopes
        return np.tensordot(self.probabilities, self.covariances, 1) + (self.probabilities * offsets.T) @ offsets

    def slope(self, contrast: Floats) -> Slope:
        return Slope(self.slopes @ contrast, np.sqrt(self.covariances @ contrast @ contrast), self.probabilities)


class _Cells(NamedTuple):
    centres: Floats
    sizes: Floats
    weights: Floats  # of each cell's gain, on the bands


def fit_gain(evidence: GainEvidence, prior: GainPrior) -> GainPosterior:
    unit = replace(prior.ladder, nearest=1.0)
    cells = _first_cells(unit)
    pilot = _posterior(evidence, [evidence], prior, cells).coefficients
    versions = [evidence.with_stray(pilot, stray, chance) for stray, chance in _STRAYS.items()]

    # Split the cells wherever the data are sharper than the grid.
    log_evidence = _log_evidence(versions, cells.weights)
    for _ in range(_MOST_ROUNDS):
        centres, sizes, weights = cells
        log_mass = log_evidence + 2 * np.log(sizes)
        if 1 / np.square(special.softmax(log_mass)).sum() > _ENOUGH_CELLS:
            break
        split, kept = np.split(np.argsort(-log_mass), [_CELLS_SPLIT])
        quarters = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * _CELL / 4
        children = (centres[split, None] + sizes[split, None, None] * quarters).reshape(-1, 2)
        added = unit.weights(*_lengths_and_orders(children))
        cells = _Cells(
            np.r_[centres[kept], children],
            np.r_[sizes[kept], np.repeat(sizes[split] / 2, 4)],
            np.r_[weights[kept], added],
        )
        log_evidence = np.r_[log_evidence[kept], _log_evidence(versions, added)]
    return _posterior(evidence, versions, prior, cells)


def _log_evidence(versions: list[GainEvidence], weights: Floats) -> Floats:
    each = np.array([version.score(_with_nugget(weights)).log_evidence for version in versions])
    return np.logaddexp.reduce(each.reshape(-1, len(weights)))


def _posterior(exact: GainEvidence, versions: list[GainEvidence], prior: GainPrior, cells: _Cells) -> GainPosterior:
    # The ordinary model is a single point of the family, so it gets a probability of its own. It does not stray.
    flat, weights = _with_nugget(np.ones((1, prior.ladder.rungs))), _with_nugget(cells.weights)
    ordinary = (exact, np.zeros(1), np.zeros(1), flat, np.full(2, prior.ordinary_odds / 2))
    masses = np.tile(cells.sizes**2, 2) * prior.density(weights)
    family = (*_lengths_and_orders(cells.centres), weights, masses / masses.sum())
    parts = []
    for evidence, lengths, orders, both, mass in [ordinary, *((version, *family) for version in versions)]:
        log_evidence, slopes, covariances = evidence.score(both)
        shape = np.tile(lengths * prior.ladder.nearest, 2), np.tile(orders, 2), np.repeat([1.0, 0.0], len(orders))
        parts.append((*shape, both, slopes, covariances, log_evidence + np.log(mass)))
    *columns, log_mass = map(np.concatenate, zip(*parts, strict=True))
    likely = log_mass > log_mass.max() - 20
    return GainPosterior(*(column[likely] for column in (*columns, special.softmax(log_mass))))


def _lengths_and_orders(cells: Floats) -> tuple[Floats, Floats]:
    return np.exp(cells[:, 0]), np.where(cells[:, 1] < 2, cells[:, 1], 2 * np.exp(3.65 * (cells[:, 1] - 2)))


@lru_cache(maxsize=16)
def _first_cells(unit: Ladder) -> _Cells:
    log_lengths = np.arange(math.log(0.25), math.log(unit.longest), _CELL[0])
    coordinates = np.arange(*_ORDER_COORDINATES, _CELL[1]) + _CELL[1] / 2
    cells = np.stack(np.meshgrid(log_lengths, coordinates), axis=-1).reshape(-1, 2)
    lengths, orders = _lengths_and_orders(cells)
    # Sharpening over a length near the domain's cannot be told from a larger slope, so it is held shorter.
    reach = np.where(orders > 0, 0.92, 0.6) * unit.longest
    within = lengths * np.sqrt(np.maximum(np.abs(orders), 1)) <= reach
    return _Cells(cells[within], np.ones(within.sum()), unit.weights(lengths[within], orders[within]))


def _with_nugget(weights: Floats) -> Floats:
    """Each gain twice: with the covariate's nugget as noise, and as signal at the finest scale."""
    return np.block([[weights, np.zeros((len(weights), 1))], [weights, weights[:, :1].clip(0)]])
