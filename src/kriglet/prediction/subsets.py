"""A model on some of its rows."""

from kriglet.arrays import Mask
from kriglet.formula.observations import Observations
from kriglet.inference.model import Model


def restricted(model: Model, rows: Mask, observations: Observations | None = None) -> Model:
    """`observations` stand in for the model's own, as the same rows with another design."""
    if observations is None and rows.all():
        return model
    return model.on_rows((observations or model.observations).take(rows))
