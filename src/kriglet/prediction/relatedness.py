"""Warnings for new sites that the data say little about, or that had to be moved onto the domain."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from kriglet.domains.layout import extent
from kriglet.errors import KrigletWarning
from kriglet.formula.design_info import NewSites
from kriglet.inference.model import Model
from kriglet.io.naming import describe_rows


@dataclass(frozen=True)
class Relatedness:
    """It adds over parts of the new sites, such as the tiles of a map, so that they are judged as a whole."""

    least_outside: float = np.inf
    unseen: int = 0

    @classmethod
    def of(cls, model: Model, new: NewSites) -> "Relatedness":
        unseen = int(np.count_nonzero(new.replicate < 0))
        if model.specification.domain.is_bounded:  # it refuses what lies outside
            return cls(unseen=unseen)
        targets = model.embedding(new.coordinates)
        return cls(np.linalg.norm(targets - targets.clip(*model.box), axis=1).min(initial=np.inf), unseen)

    def __add__(self, other: "Relatedness") -> "Relatedness":
        return Relatedness(min(self.least_outside, other.least_outside), self.unseen + other.unseen)

    def warn(self, model: Model) -> None:
        info, span = model.observations.info, extent(model.box)
        if span < self.least_outside < np.inf:
            warnings.warn(
                f"All new sites lie far outside the data: at least {self.least_outside:.3g} away, while the data span "
                f"{span:.3g}. Are {', '.join(info.coords)} in other units (km and metres?), swapped, "
                "or in another projection than in the fit?",
                KrigletWarning,
                stacklevel=6,
            )
        if self.unseen:
            warnings.warn(
                f"{self.unseen:,} new rows have a value of {info.replicate!r} that is not in the data, "
                "so their prediction is the trend and any persistent part alone.",
                KrigletWarning,
                stacklevel=6,
            )


def warn_if_unrelated(model: Model, new: NewSites) -> None:
    warn_if_moved(model, new)
    Relatedness.of(model, new).warn(model)


def warn_if_moved(model: Model, new: NewSites) -> None:
    domain, names = model.specification.domain, model.observations.info.coords
    describe, unit = partial(describe_rows, new.index[new.complete]), " km" * domain.geographic
    moved = domain.notable_moves(new.coordinates, names, describe)
    if (notable := moved > 0).any():
        warnings.warn(
            f"{np.count_nonzero(notable):,} of the {len(moved):,} new sites lay off the domain, and stand for its "
            f"nearest points: {np.median(moved[notable]):.2g}{unit} away in the median, and at most "
            f"{moved.max():.2g}{unit} ({describe(np.array([moved.argmax()]))}).",
            KrigletWarning,
            stacklevel=6,
        )
