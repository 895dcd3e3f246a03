"""One response's posterior given the data of all: its targets are handed to the stacked model, and scaled back.

A target at the site of a sample that lacks the response stands for that sample, so its nugget is partly known from the
other responses. Anywhere else a new observation has a nugget of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.responses.stacked import term_name
from kriglet.inference.responses.together import Together
from kriglet.model.distinct import Distinct
from kriglet.model.samples import NO_SAMPLE
from kriglet.prediction.draws import Sampler
from kriglet.prediction.outcomes.outcome import Outcome
from kriglet.prediction.outcomes.transformed import Transformed
from kriglet.prediction.posterior import Posterior, Targets


def together_with(model: Model, estimate: Estimate) -> Together | None:
    return estimate.together if estimate.together and estimate.together.holds_for(model) else None


def posterior_of(model: Model, estimate: Estimate, effect: str | None = None, keeps_nugget: bool = False) -> Posterior:
    """Given the data of any other responses too."""
    return (Cokriging if together_with(model, estimate) else Posterior)(model, estimate, effect, keeps_nugget)


def with_shared_nuggets(outcome: Outcome, posterior: Posterior) -> tuple[Outcome, Posterior]:
    """If the outcome adds a nugget, the posterior takes over those that other responses tell of."""
    if not (isinstance(posterior, Cokriging) and isinstance(outcome, Transformed) and outcome.nugget is not None):
        return outcome, posterior
    posterior = replace(posterior, of_samples=True)
    return replace(outcome, lacks_nugget=posterior.lacks_nugget), posterior


@dataclass(frozen=True, eq=False)
class Cokriging(Posterior):
    of_samples: bool = False  # whether the targets are observations

    def __reduce__(self) -> tuple:
        return Cokriging, (self.model, self.estimate, self.effect, self.keeps_nugget, self.of_samples)

    @property
    def together(self) -> Together:
        assert self.estimate.together
        return self.estimate.together

    @cached_property
    def of_all(self) -> Posterior:
        together = self.together
        effect = None if self.effect is None else term_name(together.response, self.effect)
        return Posterior(together.model, together.estimate, effect)

    def moments(self, targets: Targets) -> tuple[Floats, Floats]:
        return self.together.in_own_units(*self.of_all.moments(self.stacked(targets)), targets.offset)

    def moments_of_sums(self, targets: Targets, weights: sparse.csr_array) -> tuple[Floats, Floats]:
        found = self.of_all.moments_of_sums(self.stacked(targets), weights)
        return self.together.in_own_units(*found, weights @ targets.offset)

    def sampler(self, targets: Targets, conditional: bool = True) -> Sampler:
        return self.of_all.sampler(self.stacked(targets), conditional).rescaled(self.together.scale, targets.offset)

    def lacks_nugget(self, rows: NewSites | Observations) -> Mask:
        """Whether each row's posterior leaves its nugget out."""
        return self.samples(self.model.points_of(rows)) == NO_SAMPLE

    def stacked(self, targets: Targets, samples: Integers | None = None) -> Targets:
        stack, response = self.together.model.stack, self.together.response
        points = stack.points(response, targets.points, self.samples(targets.points) if samples is None else samples)
        return Targets(points, stack.design(response, targets.design), np.zeros(len(points)))

    def samples(self, points: Floats) -> Integers:
        if not len(points) or not (self.keeps_nugget or self.of_samples):
            return np.full(len(points), NO_SAMPLE)
        stack = self.together.model.stack
        found = stack.samples.at(*stack.where(points), None if self.keeps_nugget else self.together.response)
        if not self.keeps_nugget:
            return found
        # The nugget is then each site's own effect, which a site without a sample has too.
        field = self.model.effects[0]
        fresh = len(stack.response) + Distinct.among(field.places(points), field.dimension).of_row
        return np.where(found == NO_SAMPLE, fresh, found)
