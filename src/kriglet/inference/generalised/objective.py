"""The log-likelihood under a family, with its gradient and information, as a search needs them."""

import math
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.names import FAMILY
from kriglet.covariances.parameters import NUGGET, Parameter
from kriglet.covariances.search import IntervalSearch, LinearSearch, Search
from kriglet.inference.generalised.censoring import Censored
from kriglet.inference.generalised.conditioning import Conditioner
from kriglet.inference.generalised.expansion import Expansion, Need
from kriglet.inference.generalised.heavy_tails import HeavyTails
from kriglet.inference.generalised.laplace import Laplace
from kriglet.inference.generalised.propagation import Propagation
from kriglet.inference.generalised.regression import FamilyRegression
from kriglet.inference.likelihood import Likelihood, Method, likelihood
from kriglet.inference.search.optimiser import Point, maximise
from kriglet.model.dispersion import needs_nugget, shows_scale
from kriglet.model.effects import Setting
from kriglet.model.families.family import RowLikelihood
from kriglet.solvers.independent import INDEPENDENT
from kriglet.solvers.interface import Detail, Plan, Sums

_NUGGET = NUGGET.of()
_INDEPENDENT_TOLERANCE = 0.01

Approximation = Callable[[Conditioner, RowLikelihood, Need], Expansion]


def approximation_for(regression: FamilyRegression, method: Method, restricted: bool) -> Approximation:
    """The full likelihood is Laplace's, as in other packages. The restricted one is more accurate where it can be."""
    family = regression.family
    if family.is_plain:
        return Censored(regression, restricted)
    if family.name == "student" and family.link.name == "identity":
        return HeavyTails(regression, restricted)
    # Only then has propagation a fixed point with positive precisions, and a smooth function to integrate.
    is_tame = family.is_log_concave and bool(np.isinf(family.domain).all())
    # Otherwise the likelihood has a ridge, along which only Laplace's bias keeps a fit from running off.
    is_tame &= shows_scale(family, regression.outcomes, regression.terms)
    return (Propagation if is_tame and method == "reml" else Laplace)(regression, restricted)


def _rate(search: Search, value: float) -> float:
    """At which the value moves with its position."""
    if isinstance(search, IntervalSearch):
        return (value - search.lower) * (search.upper - value) / (search.upper - search.lower)
    return value


class FamilyObjective:
    can_rescale = False

    def __init__(self, regression: FamilyRegression, method: Method) -> None:
        self._regression, self._method = regression, method
        self._expand = approximation_for(regression, method, method == "reml")
        self._last: tuple[Plan, Setting, Need, Expansion] | None = None

    def at(self, plan: Plan, setting: Setting, detail: Detail, rescale: Floats | None = None) -> Likelihood:
        free = setting.free if detail != Detail.VALUE else ()
        own = [each for each in free if each.effect == FAMILY]
        # The family's parameters act much as a nugget does, through which their information is found.
        shared = tuple(dict.fromkeys([*(each for each in free if each not in own), *[_NUGGET] * bool(own)]))
        # A value without derivatives in the free parameters serves only to rank starts.
        need = Need.GRADIENT if free else Need.ROUGH_VALUE if setting.free and detail == Detail.VALUE else Need.VALUE
        expansion = self._expansion_at(plan, replace(setting, free=shared), need)
        sums = expansion.conditioned.gaussian.sums(plan.arrange(expansion.columns), detail)
        found = self._of_pseudo_data(expansion, sums)
        if not math.isfinite(found.value):
            raise np.linalg.LinAlgError
        if found.gradient is None or detail == Detail.VALUE:
            return found
        chain = np.array([[each == other for other in shared] for each in free], float).reshape(len(free), len(shared))
        gradient, rest = chain @ found.gradient, np.zeros((len(free), len(free)))
        if own:
            places, scores = [free.index(each) for each in own], self._scores(expansion, setting, own)
            gradient[places] = scores.sum(axis=1)
            chain[places, shared.index(_NUGGET)], rest[np.ix_(places, places)] = self._as_nugget(expansion, scores)
        if found.information is None or found.relative_derivatives is None:
            return replace(found, gradient=gradient)
        return replace(
            found,
            gradient=gradient,
            relative_derivatives=np.tensordot(chain, found.relative_derivatives, 1),
            information=chain @ found.information @ chain.T + rest,
        )

    def independent_loglik(self) -> float:
        """With the best values of the family's parameters, or with the best overdispersion."""
        known = self._regression.independent
        if self._method not in known:
            known[self._method] = FamilyObjective(self._regression.afresh(), self._method)._maximum_without_effects()
        return known[self._method]

    def _expansion_at(self, plan: Plan, setting: Setting, need: Need) -> Expansion:
        """A search asks for the information where it has just had the gradient, so the last one is kept."""
        if not (self._last and self._last[0] is plan and self._last[1:3] == (setting, need)):
            self._last = None  # Its memory is needed for the next one.
            condition, rows = Conditioner(plan, setting, self._regression), self._regression.rows_at(setting.values)
            self._last = plan, setting, need, self._expand(condition, rows, need)
        return self._last[3]

    def _of_pseudo_data(self, expansion: Expansion, sums: Sums) -> Likelihood:
        """With a pull u, r' V^-1 r + 2 u' V^-1 r is the squared length of r + u less that of u."""
        regression, found = self._regression, expansion.conditioned
        if expansion.pull is None:
            plain = likelihood(sums, regression, self._method, None)
            return replace(plain, value=plain.value + expansion.rest)
        together = np.eye(regression.terms + 2, regression.terms + 1)
        together[-1, -1] = 1
        pull = np.r_[-found.trend(expansion.pull) * (self._method == "reml"), 0.0, 1.0]
        changes = sums.gram_derivatives
        joined = replace(
            sums,
            gram=together.T @ sums.gram @ together,
            gram_derivatives=None if changes is None else together.T @ changes @ together,
        )
        plain = likelihood(joined, regression, self._method, None)
        return replace(
            plain,
            value=plain.value + expansion.rest + pull @ sums.gram @ pull / 2,
            gradient=None if changes is None else plain.gradient + changes @ pull @ pull / 2,
        )

    def _scores(self, expansion: Expansion, setting: Setting, own: list[Parameter]) -> Floats:
        """Each row's, in the positions of the search."""
        scores, searches = expansion.scores(), self._searches()
        return np.array([scores[each.kind] * _rate(searches[each], setting.values[each]) for each in own])

    def _as_nugget(self, expansion: Expansion, scores: Floats) -> tuple[Floats, Floats]:
        """The rows' scores as multiples of the nugget's, and the information in what is left of them."""
        found = expansion.conditioned
        of_nugget = (np.square(found.weights(found.coefficients())) - found.precisions(self._method == "reml")) / 2
        of_nugget, scores = of_nugget - of_nugget.mean(), scores - scores.mean(axis=1, keepdims=True)
        multiples = scores @ of_nugget / (of_nugget @ of_nugget)
        left = scores - np.outer(multiples, of_nugget)
        return multiples, left @ left.T

    def _searches(self) -> dict[Parameter, Search]:
        if not (starts := self._regression.starts):
            return {}
        searches = self._regression.family.searches({each.kind: value for each, value in starts.items()})
        return {each: searches[each.kind] for each in starts}

    def _maximum_without_effects(self) -> float:
        regression, searches, values = self._regression, self._searches(), {_NUGGET: 0.0, **self._regression.starts}
        if needs_nugget(regression.family, regression.outcomes):
            values[_NUGGET] = regression.residual_variance / (1 if regression.family.is_plain else 4)
            searches[_NUGGET] = LinearSearch(0.0, math.inf, math.inf, 0.0)

        def evaluate(position: Floats, detail: Detail) -> Point | None:
            moved = {each: search.value(at) for (each, search), at in zip(searches.items(), position, strict=True)}
            try:
                return Point(position, self.at(INDEPENDENT, Setting(values | moved, tuple(searches)), detail))
            except np.linalg.LinAlgError:
                return None

        start = evaluate(
            np.array([search.position(values[each]) for each, search in searches.items()]), Detail.INFORMATION
        )
        if start is None or not searches:
            return -math.inf if start is None else start.likelihood.value
        limits = np.array([(*each.bounds, each.step, each.is_linear) for each in searches.values()]).T
        box = SimpleNamespace(**dict(zip(("lower", "upper", "longest_step", "is_linear"), limits, strict=True)))
        return maximise(evaluate, start, box, _INDEPENDENT_TOLERANCE).point.likelihood.value
