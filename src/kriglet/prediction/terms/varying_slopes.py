"""A varying slope as a quantity to be mapped. It depends on the place alone, so its map needs no covariates."""

from dataclasses import replace

from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.prediction.outcomes.outcome import Normal, Rows
from kriglet.prediction.outcomes.transformed import Transformed
from kriglet.prediction.outcomes.transforms import Identity
from kriglet.prediction.table import Predictor, Scale, Target
from kriglet.prediction.terms.term_effects import TermEffect


class SlopePredictor(Predictor):
    def __init__(self, effect: TermEffect, target: Target, scale: Scale) -> None:
        if effect.term.kind != "varying":
            raise InputError(
                f"Only a varying slope can be mapped. {effect.term.name} is a table: use fit.effects, or kriglet table."
            )
        if (target, scale) != ("observation", "model"):
            raise InputError("A slope is mapped as the model has it, so it takes no target and no scale.")
        self._effect = effect
        self.model = _of_coordinates_alone(effect.model)
        self.quantity = f"slope of {effect.model.observations.info.response_name} on {effect.covariate}"
        self.outcome = Transformed(self.quantity, Identity())

    def latent(self, new: Rows) -> list[Normal]:
        mean, se = self._effect.mean_and_se(new.coordinates)
        return [Normal(mean, se**2)]


def _of_coordinates_alone(model: Model) -> Model:
    """A model on the same sites and domain, which asks new sites for nothing but their coordinates."""
    data = model.observations
    parsed = replace(data.info.parsed, terms=((),), random=(), offsets=())
    info = replace(
        data.info, parsed=parsed, random=(), replicate=None, time=None, error_variance=None, covariance_columns={}
    )
    return Model(model.specification, replace(data, info=info))
