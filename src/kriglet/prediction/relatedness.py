"""Warnings for new sites that the data say little about, or that had to be moved onto the domain."""

import warnings
from functools import partial

import numpy as np

from kriglet.data.naming import describe_rows
from kriglet.data.observations import NewSites
from kriglet.domains.discretised import Discretised
from kriglet.domains.layout import extent
from kriglet.errors import KrigletWarning
from kriglet.estimation.model import Model

_NOTABLE_MOVE = 0.1  # of an edge; less than that is lost in the elements' own error


class Relatedness:
    """Takes new sites in parts, such as the tiles of a map, and judges them as a whole."""

    def __init__(self, model: Model) -> None:
        self._model, self._box = model, (model.sites.min(axis=0), model.sites.max(axis=0))
        self._least_outside, self._unseen = np.inf, 0

    def add(self, new: NewSites) -> None:
        self._unseen += int(np.count_nonzero(new.replicate < 0))
        if self._model.nodes:  # a bounded domain refuses what lies outside
            return
        targets = self._model.embedding(new.coordinates)
        outside = np.linalg.norm(targets - targets.clip(*self._box), axis=1)
        self._least_outside = outside.min(initial=self._least_outside)

    def warn(self) -> None:
        recipe, span = self._model.observations.recipe, extent(self._model.sites)
        if span < self._least_outside < np.inf:
            warnings.warn(
                f"All new sites lie far outside the data: at least {self._least_outside:.3g} away, while the data span "
                f"{span:.3g}. Are {', '.join(recipe.coords)} in other units (km and metres?), swapped, "
                "or in another projection than in the fit?",
                KrigletWarning,
                stacklevel=6,
            )
        if self._unseen:
            warnings.warn(
                f"{self._unseen:,} new rows have a value of {recipe.replicate!r} that is not in the data, "
                "so their prediction is the trend and any persistent part alone.",
                KrigletWarning,
                stacklevel=6,
            )


def warn_if_unrelated(model: Model, new: NewSites) -> None:
    if isinstance(model.nodes, Discretised):
        _warn_if_moved(model.nodes, new, model.observations.recipe.coords)
    relatedness = Relatedness(model)
    relatedness.add(new)
    relatedness.warn()


def _warn_if_moved(nodes: Discretised, new: NewSites, names: tuple[str, ...]) -> None:
    describe, unit = partial(describe_rows, new.index[new.complete]), " km" * nodes.geographic
    moved = nodes.geometry.locate(nodes.elements, new.coordinates, names, describe).moved
    if (notable := moved > _NOTABLE_MOVE * nodes.elements.typical_edge).any():
        warnings.warn(
            f"{np.count_nonzero(notable):,} of the {len(moved):,} new sites lay off the domain, and stand for its "
            f"nearest points: {np.median(moved[notable]):.2g}{unit} away in the median, and at most "
            f"{moved.max():.2g}{unit} ({describe(np.array([moved.argmax()]))}).",
            KrigletWarning,
            stacklevel=6,
        )
