"""Smoothers that weight the bands of a kriged covariate, just as the scale check does."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.confounding.blurs.covariate_fields import FEWEST_SITES, CovariateField
from kriglet.confounding.blurs.scale_space import Ladder, into_bands
from kriglet.confounding.smoothing.covariate import Covariate
from kriglet.covariances.covariance import check_parameter
from kriglet.covariances.matern import Matern
from kriglet.covariances.on_domain import process_on
from kriglet.covariances.parameters import Values
from kriglet.covariances.process import JITTER
from kriglet.covariances.structure import parameters_of
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.state import checked_array


@dataclass(frozen=True, eq=False)
class BandFilter:
    """Holds only what can be saved: the covariate's fitted mean and Matérn parameters, and the gain."""

    mean: float
    parameters: dict[str, float]
    times: Floats
    weights: Floats
    nugget_weight: float = 0.0

    def __post_init__(self) -> None:
        """It may come from a file, and the compiled kernels trust what they are given."""
        if sorted(self.parameters) != ["nugget", "range", "smoothness", "variance"]:
            raise ValueError("the saved covariance is not one Matérn.")
        _ = self._values  # the family checks them
        check_parameter("nugget", float(self.parameters["nugget"]), zero_allowed=True)
        checked_array(np.array([self.mean, self.nugget_weight]), 2)
        checked_array(self.weights, len(checked_array(self.times, None)))
        if self.times[0] < 0 or (np.diff(self.times) <= 0).any():
            raise ValueError("the saved blurs are not in order.")

    @classmethod
    def blur(cls, covariate: Covariate, distance: float) -> "BandFilter":
        """The Gaussian-weighted average, with `distance` the standard deviation along each axis."""
        _check_width("distance", distance, longest_length(covariate.width))
        return cls(*_fitted_field(covariate), np.array([distance**2 / 2]), np.ones(1))

    @classmethod
    def fractional(cls, covariate: Covariate, length: float, order: float, denoise: bool) -> "BandFilter":
        """The gain (1 + (length * frequency)^2)^-order."""
        _check_width("length", length, longest_length(covariate.width, order))
        field, ladder = _fitted_field(covariate), _ladder(covariate)
        while ladder.longest < _reach(length, order):
            ladder = replace(ladder, rungs=ladder.rungs + 1)
        weights = _weights(ladder, length, order)
        return cls(*field, ladder.times, weights, 0.0 if denoise else max(float(weights[0]), 0.0))

    @classmethod
    def power(cls, covariate: Covariate, q: float) -> "BandFilter":
        """The covariate's own covariance operator to the power q, rescaled to keep its standard deviation."""
        (mean, parameters), ladder = _fitted_field(covariate), _ladder(covariate)
        order = q * (parameters["smoothness"] + covariate.heat.dimension(covariate.points) / 2)
        length = min(parameters["range"], ladder.longest / _reach(1.0, order))
        plain = cls(mean, parameters, ladder.times, _weights(ladder, length, order))
        return replace(plain, weights=plain.weights * covariate.values.std() / plain(covariate, covariate).std())

    @property
    def _values(self) -> Values:
        variance, range_, smoothness, nugget = (float(self.parameters[name]) for name in (*Matern.KINDS, "nugget"))
        return parameters_of(Matern(variance, range_, smoothness), nugget)

    def __call__(self, known: Covariate, wanted: Covariate) -> Floats:
        process = process_on(known.heat.nodes, self._values, known.points.shape[1], jitter=JITTER)
        result = np.full(len(wanted.points), np.nan)
        for sources, targets in _batches(known, wanted):
            blurring = known.heat.blurring(known.points[sources[:, 0]], wanted.points[targets[:, 0]], self.times)
            copies = blurring(process, known.values[sources] - self.mean)
            nugget = np.nan_to_num(wanted.values[targets] - self.mean - copies[:, 0])
            result[targets] = self.mean + self.weights @ into_bands(copies) + self.nugget_weight * nugget
        return result


def longest_length(width: float, order: float = 1.0) -> float:
    """That of a smoother which reaches from the middle of the sites to their corners."""
    return width / 2 / _reach(1.0, order)


def _batches(known: Covariate, wanted: Covariate) -> list[tuple[Integers, Integers]]:
    """Rows of each, as (sites, replicates). Replicates with the same sites and targets share the work."""
    alike: dict[tuple[bytes, bytes], list[tuple[Integers, Integers]]] = {}
    for code, targets in wanted.rows_by_replicate.items():
        sources = known.rows_by_replicate[code]
        key = known.points[sources].tobytes(), wanted.points[targets].tobytes()
        alike.setdefault(key, []).append((sources, targets))
    return [
        (np.column_stack([sources for sources, _ in pairs]), np.column_stack([targets for _, targets in pairs]))
        for pairs in alike.values()
    ]


def _fitted_field(covariate: Covariate) -> tuple[float, dict[str, float]]:
    if (sites := covariate.plan.sampling.most_sites) < FEWEST_SITES:
        raise ValueError(f"{sites} sites are too few to krige it; that takes {FEWEST_SITES} in one replicate and time.")
    field = CovariateField.fit(covariate.plan, covariate.values, covariate.points.shape[1])
    if field.evidence < LEAST_SPATIAL_GAIN:
        raise ValueError("the covariate shows no spatial structure, so it cannot be kriged. lowess() needs none.")
    return field.mean, {str(each.kind): value for each, value in field.process.values.items()}


def _check_width(name: str, value: float, most: float) -> None:
    if value > most:
        raise ValueError(
            f"this smoother is wider than the domain, where its {name} can be at most {most:.3g}. "
            "Distances are in the coordinates' units, or in km on the sphere."
        )


def _ladder(covariate: Covariate) -> Ladder:
    return covariate.heat.ladder(covariate.plan.sampling.densest.points)


def _reach(length: float, order: float) -> float:
    """The `Ladder.longest` that a gain needs."""
    return length * math.sqrt(max(abs(order), 1))


def _weights(ladder: Ladder, length: float, order: float) -> Floats:
    return ladder.weights(np.array([length]), np.array([order]))[0]
