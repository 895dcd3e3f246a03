"""Parameters of a lattice's covariance that these rows cannot tell from something else, and that are therefore held."""

import numpy as np

from kriglet.covariances.autoregressions import LEVEL_VARIANCE, MIXING
from kriglet.covariances.structure import covariance_of
from kriglet.inference.model import Model
from kriglet.model.assembly import occasions

_LEVEL, _MIXING = LEVEL_VARIANCE.of(0), MIXING.of(0)


def as_identified(model: Model) -> Model:
    parameters, held = model.parameters, {}
    if parameters.get(_LEVEL, 0) is None and not _levels_are_open(model):
        held[_LEVEL] = 0.0
    # With one row for each area, an area's own effect and the nugget are one and the same.
    if parameters.get(_MIXING, 1) is None and model.specification.nugget is None and not areas_recur(model):
        held[_MIXING] = 1.0
    return model.changed(covariance=covariance_of(parameters | held)) if held else model


def areas_recur(model: Model) -> bool:
    """Whether some area has several rows in one replicate."""
    return any(len(np.unique(layout.points[:, 0])) < len(layout.points) for layout in model.sampling.layouts)


def _levels_are_open(model: Model) -> bool:
    """Whether the data see several levels, one for each piece on each occasion, and the formula leaves some to fit."""
    piece = model.specification.domain.piece_of(model.sites)
    rows = piece >= 0
    cells, cell = np.unique((occasions(model.observations) * (piece.max() + 1) + piece)[rows], return_inverse=True)
    if len(cells) < 2:
        return False
    design = model.regression.columns[rows, :-1]
    if len(cells) > design.shape[1]:
        return True
    indicators = np.eye(len(cells))[cell]
    return bool(np.abs(indicators - design @ np.linalg.lstsq(design, indicators)[0]).max() > 1e-6)
