"""The broad-scale slope, averaged over the gains `broad * (1 + (length * frequency)^2)^-order` that fit.

Real gains follow no formula exactly, and the bands are computed only approximately. So each band's weight may
stray from the family's by a few percent or, if the data insist, by much more. Without that allowance, large data
would extrapolate the broad slope from the finest scales, with an interval far too tight.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize, special

from kriglet.arrays import Floats
from kriglet.confounding.scale_space import Ladder

# The prior is even in log length and in a coordinate that is the order up to 2, and logarithmic beyond.
_CELL = np.array([0.2, 0.05])
_ORDER_COORDINATES = (-1.5, 3.2)
_ORDINARY_PRIOR = 0.1
# The slope's prior is normal with a heavy tail: these multiples of the typical slope, with these probabilities.
_PRIOR_WIDTHS, _PRIOR_SHARES = np.array([[1.0], [3.0], [30.0]]), np.array([[0.75], [0.23], [0.02]])
# The relative deviation of each band's weight, and its probability. Bands overlap, so the gain strays a third as far.
_STRAYS = {0.08: 0.999, 0.8: 0.001}
_ENOUGH_CELLS, _CELLS_SPLIT, _MOST_ROUNDS = 25, 100, 3


@dataclass(frozen=True)
class GainEvidence:
    """Whitened, with the other terms taken out: the Gram matrix of the bands, the covariate's nugget, the response."""

    gram: Floats
    df: float
    typical_slope: float  # at which the covariate would explain all of the response's spread
    log_weight: float = 0.0

    def with_stray(self, coefficients: Floats, stray: float, prior: float) -> "GainEvidence":
        """The evidence once the coefficients on the bands have independent errors of `stray` times their size."""
        residual = np.r_[-coefficients, 1.0]
        noise = max(residual @ self.gram @ residual, 1e-14 * self.gram[-1, -1]) / self.df
        scaled = self.gram[:-1] * (stray * coefficients / math.sqrt(noise))[:, None]
        inner = np.eye(len(scaled)) + scaled[:, :-1] * (stray * coefficients / math.sqrt(noise))
        gram = self.gram - scaled.T @ np.linalg.solve(inner, scaled)
        return GainEvidence(gram, self.df, self.typical_slope, math.log(prior) - np.linalg.slogdet(inner)[1] / 2)

    def score(self, weights: Floats) -> Floats:
        """Each candidate's log marginal likelihood, and the mean and deviation of its slope."""
        gram = self.gram
        norms = np.einsum("ij,ij->i", weights @ gram[:-1, :-1], weights).clip(1e-100)
        slopes = weights @ gram[:-1, -1] / norms
        squares = (gram[-1, -1] - slopes**2 * norms).clip(1e-14 * gram[-1, -1])
        variances = squares / self.df / norms

        priors = (_PRIOR_WIDTHS * self.typical_slope) ** 2
        spreads = variances + priors
        log_parts = np.log(_PRIOR_SHARES) + (np.log(variances / spreads) - slopes**2 / spreads) / 2
        log_total = np.logaddexp.reduce(log_parts)
        shares, kept = np.exp(log_parts - log_total), priors / spreads
        mean_kept = (shares * kept).sum(axis=0)
        deviations = np.sqrt(mean_kept * variances + slopes**2 * (shares * (kept - mean_kept) ** 2).sum(axis=0))
        return np.array([self.log_weight + log_total - self.df / 2 * np.log(squares), mean_kept * slopes, deviations])


@dataclass(frozen=True)
class GainPosterior:
    """Candidate gains, each with its probability and its own estimate of the broad slope."""

    lengths: Floats
    orders: Floats
    denoised: Floats  # 1 where the covariate's nugget is taken as noise, 0 where it is part of the signal
    weights: Floats  # on the bands and the nugget
    slopes: Floats
    errors: Floats
    probabilities: Floats

    @property
    def coefficients(self) -> Floats:
        """The mean coefficient on each band and on the nugget."""
        return (self.probabilities * self.slopes) @ self.weights

    def cdf(self, value: float) -> float:
        return float(self.probabilities @ special.ndtr((value - self.slopes) / self.errors))

    def quantile(self, share: float) -> float:
        low, high = (self.slopes - 8 * self.errors).min(), (self.slopes + 8 * self.errors).max()
        return optimize.brentq(lambda value: self.cdf(value) - share, low, high, xtol=1e-9 * self.errors.min())


def fit_gain(evidence: GainEvidence, ladder: Ladder) -> GainPosterior:
    unit = Ladder(1.0, ladder.rungs)
    cells, weights = _first_cells(unit)
    sizes = np.ones(len(cells))
    pilot = _posterior(evidence, [evidence], ladder, cells, sizes, weights).coefficients
    versions = [evidence.with_stray(pilot, stray, prior) for stray, prior in _STRAYS.items()]

    # Split the cells wherever the data are sharper than the grid.
    for _ in range(_MOST_ROUNDS):
        log_evidence = np.array([version.score(_with_nugget(weights))[0] for version in versions])
        log_mass = np.logaddexp.reduce(log_evidence.reshape(-1, len(cells))) + 2 * np.log(sizes)
        if 1 / np.square(special.softmax(log_mass)).sum() > _ENOUGH_CELLS:
            break
        split, kept = np.split(np.argsort(-log_mass), [_CELLS_SPLIT])
        quarters = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * _CELL / 4
        children = (cells[split, None] + sizes[split, None, None] * quarters).reshape(-1, 2)
        cells, sizes = np.r_[cells[kept], children], np.r_[sizes[kept], np.repeat(sizes[split] / 2, 4)]
        weights = np.r_[weights[kept], unit.weights(*_lengths_and_orders(children))]
    return _posterior(evidence, versions, ladder, cells, sizes, weights)


def _posterior(
    exact: GainEvidence, versions: list[GainEvidence], ladder: Ladder, cells: Floats, sizes: Floats, weights: Floats
) -> GainPosterior:
    # The ordinary model is a single point of the family, so it gets a probability of its own. It does not stray.
    ordinary = (exact, np.zeros(1), np.zeros(1), np.ones((1, ladder.rungs)), np.array([_ORDINARY_PRIOR]))
    family = (*_lengths_and_orders(cells), weights, (1 - _ORDINARY_PRIOR) * sizes**2 / (sizes @ sizes))
    parts = []
    for evidence, lengths, orders, on_bands, prior in [ordinary, *((version, *family) for version in versions)]:
        both = _with_nugget(on_bands)
        log_evidence, slopes, errors = evidence.score(both)
        shape = np.tile(lengths * ladder.nearest, 2), np.tile(orders, 2), np.repeat([1.0, 0.0], len(prior))
        parts.append((*shape, both, slopes, errors, log_evidence + np.log(np.tile(prior, 2))))
    *columns, log_mass = map(np.concatenate, zip(*parts, strict=True))
    likely = log_mass > log_mass.max() - 20
    return GainPosterior(*(column[likely] for column in (*columns, special.softmax(log_mass))))


def _lengths_and_orders(cells: Floats) -> tuple[Floats, Floats]:
    return np.exp(cells[:, 0]), np.where(cells[:, 1] < 2, cells[:, 1], 2 * np.exp(3.65 * (cells[:, 1] - 2)))


@lru_cache(maxsize=16)
def _first_cells(unit: Ladder) -> tuple[Floats, Floats]:
    log_lengths = np.arange(math.log(0.25), math.log(unit.longest), _CELL[0])
    coordinates = np.arange(*_ORDER_COORDINATES, _CELL[1]) + _CELL[1] / 2
    cells = np.stack(np.meshgrid(log_lengths, coordinates), axis=-1).reshape(-1, 2)
    lengths, orders = _lengths_and_orders(cells)
    # Sharpening over a length near the domain's cannot be told from a larger slope, so it is held shorter.
    reach = np.where(orders > 0, 0.92, 0.6) * unit.longest
    within = lengths * np.sqrt(np.maximum(np.abs(orders), 1)) <= reach
    return cells[within], unit.weights(lengths[within], orders[within])


def _with_nugget(weights: Floats) -> Floats:
    """Each gain twice: with the covariate's nugget as noise, and as signal at the finest scale."""
    return np.block([[weights, np.zeros((len(weights), 1))], [weights, weights[:, :1].clip(0)]])
