"""A model on some of its rows."""

from dataclasses import replace

from kriglet.arrays import Mask
from kriglet.data.observations import Observations
from kriglet.estimation.model import Model


def restricted(model: Model, rows: Mask, observations: Observations | None = None) -> Model:
    """`observations` stand in for the model's own, as the same rows with another design."""
    if observations is None and rows.all():
        return model
    subset = replace(model, observations=(observations or model.observations).take(rows))
    # On the sphere, other rows would turn the axes to which a fitted anisotropy refers.
    vars(subset)["embedding"] = model.embedding
    return subset
