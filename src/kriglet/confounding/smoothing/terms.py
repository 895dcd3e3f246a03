"""The smoothers that a formula may call. Each learns from the fit's rows once, and then serves any site.

The formula's evaluator turns a ValueError from here into an InputError that names the term.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kriglet.arguments import check_number
from kriglet.arrays import Floats, Integers
from kriglet.confounding.blurs.heat import heat_on
from kriglet.confounding.smoothing.band_filter import BandFilter
from kriglet.confounding.smoothing.covariate import Covariate
from kriglet.confounding.smoothing.lowess import Lowess
from kriglet.domains.choice import GivenDomain, domain_for
from kriglet.formula.functions import Rows, Transforms
from kriglet.state import checked_array

_LEAST_ORDER = -2  # the ladder's shortest blurs cannot imitate a steeper gain

State = dict[str, Any]


def smoothers(domain: GivenDomain) -> Transforms:
    """The formula functions, for `fit`'s argument `domain`."""
    terms = _Terms(domain)
    return {each.__name__: each for each in (terms.blur, terms.fractional, terms.covariance_power, terms.lowess)}


@dataclass(frozen=True)
class _Terms:
    domain: GivenDomain

    def blur(self, values: Floats, distance: float, *, state: State, rows: Rows) -> Floats:
        check_number("distance", distance, 0, strictly=True)
        return self._smooth(values, state, rows, BandFilter, lambda covariate: BandFilter.blur(covariate, distance))

    def fractional(
        self,
        values: Floats,
        length: float,
        order: float,
        denoise: bool = True,
        y_ratio: float = 1.0,
        z_ratio: float = 1.0,
        *,
        state: State,
        rows: Rows,
    ) -> Floats:
        """`y_ratio` and `z_ratio` multiply the length along the second and the third axis."""
        check_number("y_ratio", y_ratio, 0, strictly=True)
        check_number("z_ratio", z_ratio, 0, strictly=True)
        if (y_ratio, z_ratio) != (1, 1):
            if not domain_for(self.domain, rows.names, rows.geographic, len(values)).is_flat:
                raise ValueError("y_ratio and z_ratio need flat space.")
            rows = replace(rows, coordinates=rows.coordinates / (1, y_ratio, z_ratio)[: len(rows.names)])
        check_number("length", length, 0, strictly=True)
        check_number("order", order, _LEAST_ORDER)
        if not isinstance(denoise, bool):
            raise ValueError(f"denoise must be True or False; got {denoise!r}.")
        return self._smooth(
            values, state, rows, BandFilter, lambda covariate: BandFilter.fractional(covariate, length, order, denoise)
        )

    def covariance_power(self, values: Floats, q: float, *, state: State, rows: Rows) -> Floats:
        check_number("q", q, 0, strictly=True)
        return self._smooth(values, state, rows, BandFilter, lambda covariate: BandFilter.power(covariate, q))

    def lowess(self, values: Floats, span: float, *, state: State, rows: Rows) -> Floats:
        check_number("span", span, 0, strictly=True)
        if span > 1:
            raise ValueError(f"span is a share of the sites, so {span:g} is wider than the domain. The most is 1.")
        return self._smooth(values, state, rows, Lowess, lambda covariate: Lowess.fit(covariate, span))

    def _smooth(
        self,
        values: Floats,
        state: State,
        rows: Rows,
        kind: type[BandFilter | Lowess],
        learn: Callable[[Covariate], BandFilter | Lowess],
    ) -> Floats:
        fitting = not state
        times = np.zeros(len(values)) if rows.time is None else rows.time
        moments = np.column_stack([rows.replicate.astype(float), times])
        if fitting:
            state.update(coordinates=rows.coordinates, moments=moments, values=values)
        coordinates = checked_array(state["coordinates"], None, len(rows.names))
        domain = domain_for(self.domain, rows.names, rows.geographic, len(coordinates))
        domain = domain.for_count(len(coordinates))  # the fit may have refined its mesh since the term was computed
        embedding = domain.embedding(coordinates, rows.names)
        heat = heat_on(domain, sites := embedding(coordinates))
        if kind is Lowess and not heat.has_straight_lines:
            raise ValueError("lowess needs a plane or a region of the globe. blur() follows any domain.")

        known, wanted = _slice_numbers(checked_array(state["moments"], len(coordinates), 2), moments)
        covariate = Covariate(heat.chart(sites), known, checked_array(state["values"], len(coordinates)), heat)
        if fitting:
            covariate.check_varies()
            state["smoother"] = vars(learn(covariate))
        return kind(**state["smoother"])(
            covariate, Covariate(heat.chart(embedding(rows.coordinates)), wanted, values, heat)
        )


def _slice_numbers(fitted: Floats, new: Floats) -> tuple[Integers, Integers]:
    """Number the pairs of replicate and time. Each is smoothed as a replicate of its own."""
    pairs = np.r_[fitted, new] @ [1, 1j]  # complex numbers sort as rows do, but much faster
    known, wanted = np.split(np.unique(pairs, return_inverse=True)[1], [len(fitted)])
    if unseen := np.count_nonzero(~np.isin(wanted, known)):
        raise ValueError(
            f"{unseen:,} new rows belong to a time or replicate that the fit did not see, and a covariate is "
            "smoothed from the fitted rows of its own."
        )
    return known, wanted
