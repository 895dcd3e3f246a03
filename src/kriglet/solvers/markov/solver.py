"""Likelihoods and kriging from a sparse precision (Rue and Held 2005), with gradients by selected inversion.

Every effect becomes one or more terms of a single latent model. The field alone is the case of one term.
"""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import SMOOTHNESS
from kriglet.covariances.nodal.process import NodalProcess
from kriglet.covariances.parameters import NUGGET, VARIANCE, Parameter
from kriglet.covariances.process import Process
from kriglet.domains.operator import Operator
from kriglet.errors import InputError
from kriglet.model.effect_sum import Covariance, EffectSum, parts_of
from kriglet.model.effects import FIELD, Effect, EffectProcess
from kriglet.model.sampling import Sampling
from kriglet.solvers.interface import (
    Detail,
    Kriged,
    Kriging,
    SingularCovariance,
    SiteGaussian,
    SitePlan,
    Solver,
    Sums,
    gram_over_replicates,
)
from kriglet.solvers.markov.factor import MarkovFactor
from kriglet.solvers.markov.information import information_of, sums_over_eigenvalues
from kriglet.solvers.markov.latent import Latent
from kriglet.solvers.markov.links import Projector
from kriglet.solvers.markov.nodes import SAFE_CONDITION, NodesGivenData, Observed, Pinned
from kriglet.solvers.markov.occasions import Occasions
from kriglet.solvers.markov.terms import FieldTerm, GroupIndex, GroupTerm, Index, NodeIndex, Term

# Noise, as a share of the field's variance, below which the data's precision would drown the field's in rounding.
LEAST_NOISE = 1e-6
# A variance of zero has no precision, so groups get at least this share of the field's variance and the noise.
# A further field with less is left out, unless it is being estimated: no data would steady its precision.
_LEAST_VARIANCE = 1e-9
# The relative error that a solve may have in a search. A rough plan is stricter, so that the full one can go on where
# it stops. Work with the estimates is more lenient, since rounding may come out otherwise where a search ended.
_LARGEST_ERROR = 1e-3
MOST_ORDER, _ROUGH_ORDER = 6, 2


@dataclass(frozen=True)
class Markov(Solver):
    """The solver for many sites on a mesh, a network or a lattice. A fractional smoothness is approximated by a sum
    of `order` fields that have sparse precisions; the time grows with the cube of the order."""

    order: int = 3
    starts_on_sample = False
    limits_resolution = True  # a smooth field's precision loses its digits on fine nodes

    def __post_init__(self) -> None:
        if not isinstance(self.order, numbers.Integral) or not 1 <= self.order <= MOST_ORDER:
            raise InputError(f"order must be a whole number from 1 to {MOST_ORDER}; got {self.order!r}.")

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> SitePlan:
        return MarkovPlan(points, int(self.order))

    def is_near_its_limit(self, process: Process) -> bool:
        assert isinstance(process, NodalProcess)
        # Just beyond the fitted smoothness, the precision may have a higher degree.
        smoother = {each: 1.01 * process.values[each] for each in process.free if each.kind is SMOOTHNESS}
        return replace(process, values={**process.values, **smoother}).precision().condition > SAFE_CONDITION

    def on_nodes(self, sampling: Sampling) -> Solver:
        return self

    def __str__(self) -> str:
        return "Markov"


@dataclass(frozen=True, eq=False)
class MarkovPlan(SitePlan):
    points: Floats
    order: int
    is_rough: bool = False
    # One plan serves every covariance on its sites, so these are kept by what they depend on.
    nodes: dict[tuple[Effect, Operator], NodeIndex] = field(default_factory=dict, repr=False)
    groups: dict[Effect, GroupIndex] = field(default_factory=dict, repr=False)
    readings: dict[tuple[Index, ...], Observed] = field(default_factory=dict, repr=False)
    sound_shapes: set[tuple] = field(default_factory=set, repr=False)  # at which a solve has kept its digits

    def rough(self) -> "MarkovPlan":
        return self if self.is_rough else replace(self, order=min(self.order, _ROUGH_ORDER), is_rough=True)

    def at(self, covariance: Covariance, noise: Floats | None = None) -> "MarkovGaussian":
        return MarkovGaussian(self, covariance, noise)

    def terms(self, part: EffectProcess, least_variance: float) -> Iterator[Term]:
        effect, process = part.effect, part.process
        if isinstance(process, NodalProcess):
            is_absent = effect.name != FIELD and process.variance * effect.mean_square < least_variance
            if (key := (effect, process.operator)) not in self.nodes:
                self.nodes[key] = NodeIndex(*key, Occasions.among(effect, self.points))
            if process.free or not is_absent:
                yield from (FieldTerm(self.nodes[key], factor, self.order) for factor in process.spatial_factors)
        elif process.components or effect.name == FIELD:
            raise InputError("The Markov solver needs a Mesh, a Network or a Lattice as the domain.")
        is_free = NUGGET.of() in process.free
        if effect.name != FIELD and (process.nugget or is_free or not process.components):
            if effect not in self.groups:
                self.groups[effect] = GroupIndex.among(effect, self.points)
            yield GroupTerm(self.groups[effect], max(process.nugget, least_variance / effect.mean_square), is_free)

    def observed(self, latent: Latent) -> Observed:
        if (indices := tuple(term.index for term in latent.terms)) not in self.readings:
            projector = Projector.of(indices, [index.read(self.points) for index in indices])
            self.readings[indices] = Observed(indices, projector)
        return self.readings[indices]


class MarkovGaussian(SiteGaussian):
    def __init__(self, plan: MarkovPlan, covariance: Covariance, noise: Floats | None) -> None:
        self._plan, self._covariance, self._noise = plan, covariance, noise
        self._parts = parts_of(covariance, plan.points.shape[1])

    @cached_property
    def factor(self) -> MarkovFactor:  # type: ignore[override]
        return MarkovFactor(self._posterior())

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        (sites, replicates, count), posterior = columns.shape, self._posterior()
        latent, flat, gram = posterior.latent, columns.reshape(sites, -1), partial(gram_over_replicates, count)
        if detail != Detail.VALUE or self._covariance.free:
            self._check_digits(posterior)

        # y' V^-1 y is the least value of x' Q x + (y - A x)' D^-1 (y - A x), and the mean of x attains it. In that
        # form, errors in the mean count only to second order.
        mean = posterior.mean(flat)
        solved = posterior.solved(flat, mean)
        of_terms = [
            gram(mean[own], term.times(mean[own])) for term, own in zip(latent.terms, latent.spans, strict=True)
        ]
        of_solved, noise = gram(solved, solved), posterior.noise
        squares = sum(of_terms, noise[0] * of_solved if self._noise is None else gram(solved, noise[:, None] * solved))
        directions = [] if detail == Detail.VALUE else list(latent.directions.values())
        information: Floats | None
        if self._plan.is_rough and isinstance(posterior, Pinned) and _is_one_whole_map(posterior):
            log_det, traces, information = sums_over_eigenvalues(posterior, directions)
        else:
            log_det, traces = posterior.log_det, [posterior.log_det_derivative(each) for each in directions]
            information = information_of(posterior, directions) if detail == Detail.INFORMATION else None
        if detail == Detail.VALUE:
            return Sums(replicates * log_det, squares)

        # The last derivative is in the noise.
        traces.append(float(posterior.inverse_diagonal().sum()) if posterior.noise.any() else 0.0)
        grams = [
            -of_terms[each.term]
            if each.change.is_scaling
            else gram(mean[latent.spans[each.term]], latent.derivative_times(each, mean))
            for each in directions
        ]
        grams.append(-of_solved)
        information = None if information is None else replicates * information
        sums = Sums(replicates * log_det, squares, replicates * np.array(traces), np.array(grams), information)
        return sums.along(self._chain(posterior))

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        posterior = self._posterior()
        terms, values = posterior.latent.terms, posterior.latent.summed(posterior.mean(columns))

        def krige(targets: Floats) -> Kriged:
            readings = [term.read(targets) if effect in (None, term.index.effect.name) else None for term in terms]
            if not any(readings):
                return Kriged(np.zeros((len(targets), values.shape[1])), np.zeros(len(targets)))
            projector = Projector.of(posterior.observed.indices, readings)
            if for_draws:
                return Kriged(projector.basis @ values, np.zeros(len(targets)))
            variances = posterior.variance(projector).clip(0)
            for term, reading in zip(terms, readings, strict=True):
                if reading and (is_new := reading.unexplained > 0).any():
                    variances[is_new] += reading.unexplained[is_new] * term.variance_at(targets[is_new])
            return Kriged(projector.basis @ values, variances)

        return krige

    def at_nodes(self, columns: Floats) -> Floats:
        posterior = self._posterior()
        return posterior.latent.summed(posterior.mean(columns))

    def _check_digits(self, posterior: NodesGivenData) -> None:
        """A search comes back to its best point with all variances rescaled. That point must not fail by chance."""
        plan = self._plan
        shape = tuple(
            value for part in self._parts for each, value in part.process.values.items() if not each.kind.is_variance
        )
        if (plan.order, *shape) not in plan.sound_shapes:
            if posterior.rounding_error > _LARGEST_ERROR / (1 + 4 * plan.is_rough):
                raise SingularCovariance
            plan.sound_shapes.add((plan.order, *shape))

    def _chain(self, posterior: NodesGivenData) -> Floats:
        """From the latent model's directions and the noise, to the directions that the covariance's `chain` expects."""
        process, taken = self._parts[0].process, [*posterior.latent.directions, NUGGET.of()]
        wanted: list[Parameter | None] = [
            *process.shape_parameters,
            VARIANCE.of(0) if len(process.components) == 1 else None,
        ]
        if isinstance(self._covariance, EffectSum):
            wanted = [*(each for part in self._parts for each in part.derivatives), None]
        chain = np.array([[each == other for other in taken] for each in (*wanted, NUGGET.of())], dtype=float)
        for row, each in zip(chain, wanted, strict=False):
            if each and each.kind is VARIANCE and not each.effect and posterior.noise.any():
                row[-1] = LEAST_NOISE * process.values[each]
        return chain

    def _posterior(self) -> NodesGivenData:
        """The latest on each operator is kept, with its factor."""
        plan, process, known = self._plan, self._parts[0].process, self._noise
        kept = process.operator.kept if isinstance(process, NodalProcess) else {}
        settings = [(each.effect, dict(each.process.values), each.process.free) for each in self._parts]
        key = plan, settings, process.jitter, None if known is None else known.tobytes()
        latest = kept.pop(NodesGivenData, None)
        if latest is None or latest[0] != key:
            del latest  # its factor's memory is needed for the next one
            latest = key, self._condition()
        kept[NodesGivenData] = latest
        return latest[1]

    def _condition(self) -> NodesGivenData:
        plan, process, known = self._plan, self._parts[0].process, self._noise
        noise = np.full(len(plan.points), process.noise + LEAST_NOISE * process.variance)
        noise += 0.0 if known is None else known
        least = _LEAST_VARIANCE * (process.variance + float(noise.min()))
        latent = Latent([term for part in self._parts for term in plan.terms(part, least)])
        observed = plan.observed(latent)
        is_exact = not (process.nugget or NUGGET.of() in process.free) and known is None
        if is_exact and latent.size == latent.terms[0].index.size and observed.projector.are_single:
            return Pinned(latent, observed)
        return NodesGivenData(latent, observed, noise)


def _is_one_whole_map(posterior: Pinned) -> bool:
    is_sparse = not posterior.term.in_space.update.nnz  # a dense term has eigenvalues of its own
    return posterior.is_complete and is_sparse and len(posterior.term.index.occasions) == 1
