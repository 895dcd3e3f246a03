"""Each covariate that has spatial structure, with the blurred copies of its curves in every time slice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.confounding.blurs.copies import Copies
from kriglet.confounding.blurs.covariate_fields import CovariateField, fit_fields
from kriglet.confounding.blurs.heat import Heat
from kriglet.confounding.covariate_terms import CovariateTerms, Curve, Curves
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.inference.model import Model
from kriglet.linalg.rows import put_rows
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.interface import Plan
from kriglet.solvers.replicates import ReplicatePlan

_VALUES_AT_ONCE = 40_000
_MOST_HELD_WHOLE = 30_000_000  # values of all covariates' copies


@dataclass(frozen=True)
class BlurredCovariate:
    in_design: list[int]
    values: Floats
    fitted: CovariateField
    curves: list[Curve]
    # For each layout: its rows, and the copies and their fields, which are those of `centred` in turn.
    parts: list[tuple[Integers, Copies, slice]] = field(default_factory=list)

    @cached_property
    def distinct(self) -> dict[tuple[str, int], tuple[Floats, float]]:
        """The values of each distinct curve, and the mean to which kriging reverts."""
        return {
            curve.name: (
                curve.values,
                self.fitted.mean if np.array_equal(curve.values, self.values) else curve.sample_mean,
            )
            for curve in self.curves
        }

    @property
    def is_compact(self) -> bool:
        return self.parts[0][1].first is not None

    def centred(self, rows: Integers) -> Floats:
        """The distinct curves at these rows, side by side and in the unit of the fitted process."""
        return np.hstack([(values[rows] - mean) / self.fitted.scale for values, mean in self.distinct.values()])

    def columns(self, times: Integers, width: int, combine: Callable[[Floats, Integers], Floats]) -> Floats:
        """What `combine` makes of some rows' copies, for all rows.

        It gets an array (rows, curves, times + 1), and those rows. That has each curve's copies and then the curve
        itself, less its sample mean and times any multiplier. It returns `width` columns.
        """
        result = np.empty((len(self.values), width))

        def fill(rows: Integers, read: Callable[[slice], Floats], some: slice) -> None:
            copies = dict(zip(self.distinct, np.split(read(some), len(self.distinct)), strict=True))
            own = rows[some].T.ravel()
            block = np.empty((len(own), len(self.curves), len(times) + 1))
            for each, curve in zip(block.transpose(1, 0, 2), self.curves, strict=True):
                np.multiply(copies[curve.name].reshape(len(own), -1), self.fitted.scale, out=each[:, :-1])
                mean = self.distinct[curve.name][1]
                each[:, -1] = curve.values[own] - mean
                each += mean - curve.sample_mean  # kriging's own mean may lie far outside the data
                if curve.multiplier is not None:
                    each *= curve.multiplier[own, None]
            put_rows(result, own, combine(block, own))

        for rows, copies, fields in self.parts:
            at_once = 1 + _VALUES_AT_ONCE // (rows.shape[1] * (len(times) + 1))
            parallel_map(partial(fill, rows, copies.reader(fields, times)), spans(len(rows), at_once))
        return result


def blur_covariates(
    model: Model, plan: Plan, heat: Heat, flat: Floats, covariates: list[CovariateTerms], times: Floats
) -> tuple[list[BlurredCovariate], int]:
    """Those that have spatial structure, and the first of the `times` whose copies are accurate."""
    with progress("checking scales", "covariates", total=2 * len(covariates)) as advance:
        curves = Curves(model)
        values = [curves.values(covariate) for covariate in covariates]
        fields = fit_fields(plan, values, flat.shape[1], advance)
        spatial = [
            BlurredCovariate(covariate.columns, own, fitted, curves.of(covariate))
            for covariate, own, fitted in zip(covariates, values, fields, strict=True)
            if fitted.evidence > LEAST_SPATIAL_GAIN
        ]
        advance(len(covariates) - len(spatial))

        is_compact = len(flat) * len(times) * sum(len(each.distinct) for each in spatial) > _MOST_HELD_WHOLE
        first_accurate, layouts = 0, plan.sampling.layouts
        plans = plan.plans if isinstance(plan, ReplicatePlan) else [None] * len(layouts)
        for layout, known in zip(layouts, plans, strict=True) if spatial else ():
            rows, sites = layout.rows, flat[layout.rows[:, 0]]
            blurring = heat.blurring(sites, sites, times, known)
            first_accurate = max(first_accurate, blurring.first_accurate)
            for batch in _batches(spatial, blurring.together):
                centred = np.hstack([each.centred(rows) for each in batch])
                copies, start = blurring.copies(batch[0].fitted.process, centred, is_compact), 0
                for each in batch:
                    each.parts.append((rows, copies, slice(start, start := start + len(each.distinct) * rows.shape[1])))
                advance(len(batch) * rows.size / len(flat))
    return spatial, first_accurate


def _batches(covariates: list[BlurredCovariate], size: int) -> Iterator[list[BlurredCovariate]]:
    """Those that are kriged together."""
    alike: dict[int, list[BlurredCovariate]] = {}
    for each in covariates:
        alike.setdefault(id(each.fitted.process), []).append(each)
    return (group[some] for group in alike.values() for some in spans(len(group), size))
