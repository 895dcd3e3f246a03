"""The `Tapered` choice of solver, and the taper that it takes by default."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Literal

from kriglet.arguments import check_choice
from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.covariance import Family
from kriglet.covariances.process import Process
from kriglet.covariances.structure import covariance_of, parameters_of
from kriglet.covariances.wendland import SMOOTHNESS_LIMITS, Wendland
from kriglet.covariances.wendland_correlation import least_valid_mu
from kriglet.errors import InputError
from kriglet.model.effects import Effect
from kriglet.solvers.interface import Solver
from kriglet.solvers.tapered.pattern import Crowding
from kriglet.solvers.tapered.solver import TaperedPlan

Likelihood = Literal["two-taper", "one-taper"]


@dataclass(frozen=True)
class Tapered(Solver):
    """Multiply the covariance by a correlation with a short support, and factorise the sparse matrix that results.

    A `Wendland` covariance is sparse already. Unless a taper is given it gets none, and its likelihood is exact.

    Args:
        taper: A `Wendland`, whose variance is not used. A smoothness that it leaves out follows from the
            covariance's. A support that it leaves out follows from `entries`, and takes the covariance's anisotropy.
        likelihood: ``"two-taper"`` estimates the untapered covariance without bias. ``"one-taper"`` takes the
            tapered one for the model.
        entries: How many entries a row of the matrix has on average, if the support is left out.
    """

    taper: Wendland | None = None
    likelihood: Likelihood = "two-taper"
    _: KW_ONLY
    entries: float = 50

    sources = "Furrer, Genton and Nychka, 2006; Kaufman, Schervish and Nychka, 2008"
    needs_pilot, sums_effects = True, False

    def __post_init__(self) -> None:
        check_choice("likelihood", self.likelihood, Likelihood)
        if not isinstance(self.entries, numbers.Real) or not 2 <= self.entries < math.inf:
            raise InputError(f"entries must be a number from 2; got {self.entries!r}.")
        taper = self.taper
        if taper is not None and (not isinstance(taper, Wendland) or taper.variance_by or taper.range_by):
            raise InputError(f"taper must be a stationary Wendland, such as Wendland(support=1.5); got {taper!r}.")

    @property
    def alters_covariance(self) -> bool:  # type: ignore[override]
        return self.taper is not None and self.likelihood == "one-taper"

    @property
    def weighs_by_factor(self) -> bool:  # type: ignore[override]
        return self.taper is None or self.likelihood == "one-taper"

    def settled(self, points: Floats, process: Process) -> "Tapered":
        if self.taper is None and process.support_map is not None:
            return self
        taper, axes = self.taper or Wendland(), process.dimension + process.has_time
        if taper.smoothness is None:
            kappa = _order(
                min(part.parameters["smoothness"] or 0 for part in covariance_of(process.values).components), axes
            )
            taper = replace(taper, smoothness=kappa + 0.5, mu=taper.mu or math.ceil(least_valid_mu(kappa, axes)))
        taper.check_dimension(axes)

        shortest = min(covariance_of(process.values).components, key=_length)
        if taper.anisotropic is True or not (taper.anisotropic or taper.support):
            taper = replace(taper, anisotropic=shortest.anisotropic)

        def completed(support: float) -> Wendland:
            in_time = shortest.time_range and shortest.time_range * support / _length(shortest)
            return replace(taper, variance=1.0, support=support, time_range=taper.time_range or in_time)

        if taper.support:
            taper = completed(taper.support)
        elif taper.time_range:
            raise InputError("A taper with a time_range needs its support too.")
        else:
            unit = _as_process(completed(1.0), process.dimension).metric
            taper = completed(Crowding(points[:, :axes] @ unit).radius_for(self.entries))
        if taper.time_range and not process.has_time:
            raise InputError("The taper has a time_range, so the fit needs time= to name the column of times.")
        return replace(self, taper=taper)

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> TaperedPlan:
        taper = partial(_as_process, self.taper) if self.taper else None
        return TaperedPlan(points, metric, taper, twice=self.likelihood == "two-taper")

    def __str__(self) -> str:
        if self.taper is None:
            return "exact, sparse"
        return f"{self.likelihood}, support {self.taper.support:.3g}" if self.taper.support else self.likelihood


def _order(smoothness: float, dimension: int) -> int:
    """The least whole kappa for which Kaufman, Schervish and Nychka prove the estimates consistent."""
    return min(math.floor(max(smoothness - 0.5 + dimension / 4, 0.5)) + 1, math.floor(SMOOTHNESS_LIMITS[1] - 0.5))


def _length(component: Family) -> float:
    _, length, *_ = component.own_parameters.values()
    assert length is not None
    return length


def _as_process(taper: Wendland, dimension: int) -> Process:
    values = parameters_of(replace(taper, variance=1.0), 0.0, anisotropy.STRETCHES, bool(taper.time_range))
    return Process(values, dimension)
