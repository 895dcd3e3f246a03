"""Predictions as users see them: a table on the new sites' index, on a stated scale."""

import numbers
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import KrigletWarning
from kriglet.formula.design_info import NewSites
from kriglet.formula.response_scale import response_scale
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.prediction.cokriging import posterior_of, with_shared_nuggets
from kriglet.prediction.columns import USUAL, Columns, check_threshold
from kriglet.prediction.draws import Draws
from kriglet.prediction.fitted_model import FittedModel, Part, as_part_reads, parts_of
from kriglet.prediction.outcomes.ceiling import Ceiling
from kriglet.prediction.outcomes.choice import has_original_scale, keeps_nugget, original_name, outcome_for
from kriglet.prediction.outcomes.outcome import COLUMNS, Normal, Rows, Scale, Target
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.prediction.relatedness import warn_if_unrelated

__all__ = ["COLUMNS", "Predictor", "Scale", "Target", "check_threshold", "predictions"]


class Predictor:
    """Predicts at one table of new sites after another, and sets the solver up only once."""

    ceiling: Ceiling | None = None

    def __init__(
        self, model: Model, estimate: Estimate, target: Target, scale: Scale, parts: Sequence[Part] = ()
    ) -> None:
        """Only a delta model needs its `parts`."""
        parts = parts or [Part(model, estimate)]
        self.model, self.outcome = model, outcome_for(model, parts, target, scale)
        self.quantity, keeps = self.outcome.name, keeps_nugget(model, target, scale)
        self.ceiling = None if scale == "link" else Ceiling.of(parts[-1].model)
        self.posteriors = [posterior_of(*each.model.working(each.estimate), keeps_nugget=keeps) for each in parts]
        self.outcome, self.posteriors[0] = with_shared_nuggets(self.outcome, self.posteriors[0])

    @classmethod
    def of(cls, fit: FittedModel, target: Target, scale: Scale) -> "Predictor":
        return cls(fit.model, fit.estimate, target, scale, parts_of(fit))

    def __call__(self, new: NewSites, wanted: Columns = USUAL) -> pd.DataFrame:
        latent = self.latent(new)
        columns = [*self.moments(latent, new), *self.outcome.limits(latent, new)]
        if wanted.threshold is not None:
            columns.append(self.outcome.chance_above(wanted.threshold, latent, new))
        columns += [self.outcome.quantile(level, latent, new) for level in wanted.quantiles]
        values = np.full((len(new.index), len(columns)), np.nan)
        values[new.complete] = np.column_stack(columns)
        table = pd.DataFrame(values, index=new.index, columns=wanted.names, copy=False)
        table.attrs["scale"] = self.quantity
        return table

    def latent(self, new: Rows) -> list[Normal]:
        """Each linear predictor at the complete rows."""
        return [Normal(*each.moments(targets)) for each, targets in self._targets(new)]

    def mean_and_se(self, new: Rows) -> tuple[Floats, Floats]:
        """For the complete rows."""
        return self.moments(self.latent(new), new)

    def moments(self, latent: list[Normal], new: Rows) -> tuple[Floats, Floats]:
        last = self.ceiling.equivalent(latent[-1], new) if self.ceiling else latent[-1]
        return self.outcome.moments([*latent[:-1], last], new)

    def draws(self, new: Rows, conditional: bool = True) -> Draws:
        """Of each linear predictor at the complete rows, of which there must be some."""
        samplers = [each.sampler(targets, conditional) for each, targets in self._targets(new)]
        return Draws(samplers, self.ceiling.at(samplers[-1].normal, new) if self.ceiling and conditional else None)

    def _targets(self, new: Rows) -> Iterator[tuple[Posterior, Targets]]:
        for number, each in enumerate(self.posteriors):
            yield each, Targets.of(each.model, as_part_reads(new, number, len(self.posteriors)))


def warn_if_on_other_scale(model: Model, threshold: float | None, scale: Scale) -> None:
    """A limit of 400 mg/kg, read as a logarithm, is never exceeded."""
    data = model.observations
    if scale != "model" or not isinstance(threshold, numbers.Real) or not response_scale(data.info.parsed.response):
        return
    if has_original_scale(model) and data.response.max() + np.ptp(data.response) < float(threshold) < np.inf:
        warnings.warn(
            f"The threshold {threshold:g} is read as a value of {data.info.response_name}, which reaches only "
            f'{data.response.max():.3g} in the data. If it is one of {original_name(model)}, pass scale="original".',
            KrigletWarning,
            stacklevel=4,
        )


def predictions(predictor: Predictor, new: NewSites, wanted: Columns = USUAL) -> pd.DataFrame:
    warn_if_unrelated(predictor.model, new)
    return predictor(new, wanted)
