"""Joint draws of linear predictors, in batches that do not depend on each other, so that each can be a job."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.prediction.outcomes.outcome import Normal
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import spans
from kriglet.runtime.workers import current_workers

# Memory sets the most values in a batch. Each batch repeats the kriging of the targets, so none should be small.
_FEWEST_VALUES, _MOST_VALUES = 2_000_000, 16_000_000
_FEWEST_DRAWS, _ENOUGH_DRAWS = 16, 128

Errors = Callable[[int, np.random.Generator], Floats]  # so many draws, as (targets, draws)
Finish = Callable[[list[Floats], np.random.Generator], Floats]  # from those of each linear predictor to what is wanted


@dataclass(frozen=True, eq=False)
class Sampler:
    """One linear predictor at some targets. A draw is `mean + scale * errors`."""

    mean: Floats
    variance: Floats | None  # known only for conditional draws
    scale: Floats
    rows: int  # of the data and the targets that are drawn together
    prepare: Callable[[], Errors]  # This factorises, so it is called only in the process that draws.

    @property
    def normal(self) -> Normal:
        assert self.variance is not None
        return Normal(self.mean, self.variance)

    @cached_property
    def _errors(self) -> Errors:
        return self.prepare()

    def __call__(self, count: int, random: np.random.Generator) -> Floats:
        values = self._errors(count, random)
        values *= self.scale[:, None]
        values += self.mean[:, None]
        return values

    def rescaled(self, factor: float, offset: Floats) -> "Sampler":
        variance = None if self.variance is None else factor**2 * self.variance
        return replace(self, mean=offset + factor * self.mean, variance=variance, scale=factor * self.scale)


@dataclass(frozen=True, eq=False)
class Draws:
    """Only a delta model has more than one sampler."""

    samplers: Sequence[Sampler]
    highest: Floats | None = None  # bounds the last linear predictor

    def batches(self, finish: Finish, count: int, random: np.random.Generator) -> Iterator[tuple[slice, Floats]]:
        """Which draws, and what `finish` makes of them. It runs within the job, so that less has to travel."""
        rows = max(each.rows for each in self.samplers)
        size = min(max(_ENOUGH_DRAWS, _FEWEST_VALUES // rows), max(_FEWEST_DRAWS, _MOST_VALUES // rows))
        batches = spans(count, size)
        sizes = (some.stop - some.start for some in batches)
        results = current_workers().stream_random(_batch, (self, finish), sizes, random, len(batches))
        with progress("simulating", "draws", total=count) as advance:
            for some, values in zip(batches, results, strict=True):
                yield some, values
                advance(some.stop - some.start)


def _batch(shared: tuple[Draws, Finish], count: int, random: np.random.Generator) -> Floats:
    draws, finish = shared
    latent = [each(count, random) for each in draws.samplers]
    if draws.highest is not None:
        np.minimum(latent[-1], draws.highest[:, None], out=latent[-1])
    return finish(latent, random)
