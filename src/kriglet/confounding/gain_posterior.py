"""The broad-scale slope, averaged over the gains `broad * (1 + (length * frequency)^2)^-order` that fit."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize, special

from kriglet.arrays import Floats
from kriglet.confounding.ladder import Ladder

# The prior is even in log length and in a coordinate that is the order up to 2, and logarithmic beyond.
_CELL = np.array([0.2, 0.05])
_ORDER_COORDINATES = (-1.5, 3.2)
_ORDINARY_PRIOR = 0.01
_ENOUGH_CELLS, _CELLS_SPLIT, _MOST_ROUNDS = 25, 100, 8
ERROR_POWER = 1.0


@dataclass(frozen=True)
class GainEvidence:
    """Whitened, with the other terms taken out: the Gram matrix of the copies, the covariate's nugget, the response."""

    gram: Floats
    df: float


@dataclass(frozen=True)
class GainPosterior:
    """Candidate gains, each with its probability and its own estimate of the broad slope."""

    lengths: Floats
    orders: Floats
    denoised: Floats  # 1 where the covariate's nugget is taken as noise, 0 where it is part of the signal
    weights: Floats  # on the copies and the nugget
    slopes: Floats
    errors: Floats
    probabilities: Floats

    def cdf(self, value: float) -> float:
        return float(self.probabilities @ special.ndtr((value - self.slopes) / self.errors))

    def quantile(self, share: float) -> float:
        low, high = (self.slopes - 8 * self.errors).min(), (self.slopes + 8 * self.errors).max()
        return optimize.brentq(lambda value: self.cdf(value) - share, low, high, xtol=1e-9 * self.errors.min())


def fit_gain(evidence: GainEvidence, ladder: Ladder) -> GainPosterior:
    """Integrate over length and order on a grid, and split its cells wherever the data are sharper than the grid."""
    unit = Ladder(1.0, ladder.rungs)
    cells, weights = _first_cells(unit)
    sizes = np.ones(len(cells))
    for _ in range(_MOST_ROUNDS):
        log_mass = np.logaddexp(*_score(evidence, _with_nugget(weights))[0].reshape(2, -1)) + 2 * np.log(sizes)
        if 1 / np.square(special.softmax(log_mass)).sum() > _ENOUGH_CELLS:
            break
        split, kept = np.split(np.argsort(-log_mass), [_CELLS_SPLIT])
        quarters = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * _CELL / 4
        children = (cells[split, None] + sizes[split, None, None] * quarters).reshape(-1, 2)
        cells, sizes = np.r_[cells[kept], children], np.r_[sizes[kept], np.repeat(sizes[split] / 2, 4)]
        weights = np.r_[weights[kept], unit.weights(*_lengths_and_orders(children))]

    # The ordinary model is a single point of the family, so it gets a probability of its own.
    lengths, orders = (np.tile(np.r_[0, each], 2) for each in _lengths_and_orders(cells))
    prior = np.r_[_ORDINARY_PRIOR, (1 - _ORDINARY_PRIOR) * sizes**2 / (sizes @ sizes)]
    weights = _with_nugget(np.r_[np.eye(1, ladder.rungs), weights])
    log_evidence, slopes, errors = _score(evidence, weights)
    probabilities = special.softmax(log_evidence + np.log(np.tile(prior, 2)))
    denoised = np.repeat([1.0, 0.0], len(prior))
    columns = (lengths * ladder.nearest, orders, denoised, weights, slopes, errors, probabilities)
    return GainPosterior(*(column[probabilities > 1e-9] for column in columns))


def _lengths_and_orders(cells: Floats) -> tuple[Floats, Floats]:
    return np.exp(cells[:, 0]), np.where(cells[:, 1] < 2, cells[:, 1], 2 * np.exp(3.65 * (cells[:, 1] - 2)))


@lru_cache(maxsize=16)
def _first_cells(unit: Ladder) -> tuple[Floats, Floats]:
    log_lengths = np.arange(math.log(0.25), math.log(unit.longest), _CELL[0])
    coordinates = np.arange(*_ORDER_COORDINATES, _CELL[1]) + _CELL[1] / 2
    cells = np.stack(np.meshgrid(log_lengths, coordinates), axis=-1).reshape(-1, 2)
    lengths, orders = _lengths_and_orders(cells)
    within = lengths**2 * np.abs(orders) <= unit.longest**2
    return cells[within], unit.weights(lengths[within], orders[within])


def _with_nugget(weights: Floats) -> Floats:
    """Each gain twice: with the covariate's nugget as noise, and as signal at the finest scale."""
    return np.block([[weights, np.zeros((len(weights), 1))], [weights, weights[:, :1].clip(0)]])


def _score(evidence: GainEvidence, weights: Floats) -> tuple[Floats, Floats, Floats]:
    gram = evidence.gram
    norms = np.einsum("ij,ij->i", weights @ gram[:-1, :-1], weights).clip(1e-300)
    slopes = weights @ gram[:-1, -1] / norms
    squares = (gram[-1, -1] - slopes**2 * norms).clip(1e-14 * gram[-1, -1])
    errors = np.sqrt(squares / evidence.df / norms)
    return ERROR_POWER * np.log(errors) - evidence.df / 2 * np.log(squares), slopes, errors
