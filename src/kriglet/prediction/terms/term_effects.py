"""One term's effect, with its uncertainty: each group's, a varying slope at some sites, or a smooth's curve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.functions import Transforms
from kriglet.formula.random_terms import RandomTerm
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.io.naming import listing
from kriglet.prediction.cokriging import posterior_of
from kriglet.prediction.fitted_model import FittedModel
from kriglet.prediction.outcomes.outcome import COLUMNS, with_limits
from kriglet.prediction.posterior import Posterior, Targets

_CURVE_POINTS = 100


def part_of_term(fit: FittedModel, term: Any) -> tuple[FittedModel, Any]:
    """The fit itself and the term, unless it is a delta model."""
    if not fit.parts:
        return fit, term
    name, _, rest = str(term).partition(":")
    if name.strip() not in fit.parts:
        examples = " or ".join(f"'{each}: {term or '...'}'" for each in fit.parts)
        raise InputError(f"A delta model has each term twice. Name it with its part, as in {examples}.")
    return fit.parts[name.strip()], rest.strip() or None


def term_number(model: Model, term: Any) -> int:
    """A random term by its name, with any spacing; or by its grouping or its covariate, if only one term has that."""
    terms = model.observations.info.parsed.random
    if not terms:
        raise InputError("The formula has no term such as (1 | group), varying(x) or s(x), so it has no such effects.")
    wanted = "".join(str(term).split())
    names = [each.name.replace(" ", "") for each in terms]
    found = [k for k, name in enumerate(names) if wanted in (name, name[1:-1], terms[k].code.replace(" ", ""))]
    found = found or [
        k for k, name in enumerate(names) if term is None or name.endswith((f"|{wanted})", f"({wanted})"))
    ]
    if len(found) != 1:
        given = "" if term is None else f"; got {term!r}"
        raise InputError(f"term must be one of {listing((repr(each.name) for each in terms), 10)}{given}.")
    return found[0]


@dataclass(frozen=True, eq=False)
class TermEffect:
    model: Model
    estimate: Estimate
    number: int  # among the random terms

    @classmethod
    def of(cls, fit: FittedModel, term: Any) -> "TermEffect":
        """On the link scale. In a delta model the term is named with its part, as in "presence: s(depth)"."""
        part, term = part_of_term(fit, term)
        return cls(*part.model.working(part.estimate), term_number(part.model, term))

    @property
    def term(self) -> RandomTerm:
        return self.model.observations.info.random[self.number]

    @property
    def covariate(self) -> str | None:
        """As the formula writes it. A random intercept has none."""
        covariate = self.model.observations.info.parsed.random[self.number].covariate
        return covariate.text if covariate else None

    def table(self, new: Any, transforms: Transforms) -> pd.DataFrame:
        """At the rows of `new`; without them, for each group, at the fitted rows, or along the covariate."""
        data = self.model.observations
        complete: Any = slice(None)
        if new is not None:
            index, complete, values = data.info.term_values(self.number, new, transforms)
        elif self.term.kind == "group":
            index, values = self._groups(), np.arange(len(self.term.levels), dtype=float)
        elif self.term.kind == "varying":
            index, values = data.rows, data.coordinates
        else:
            covariate = data.multipliers[:, self.number]
            values = np.linspace(covariate.min(), covariate.max(), _CURVE_POINTS)
            index = pd.Index(values, name=self.covariate)
        cells = np.full((len(index), len(COLUMNS)), np.nan)
        if len(values):
            cells[complete] = np.column_stack(with_limits(*self.mean_and_se(values)))
        return pd.DataFrame(cells, index, COLUMNS)

    def mean_and_se(self, values: Floats) -> tuple[Floats, Floats]:
        """`values` are groups' numbers, coordinates, or the covariate of a smooth."""
        model, data, term = self.model, self.model.observations, self.term
        effect = next(each for each in model.effects if each.name == term.name)
        # The effect reads only its own columns of a point, so the others may be those of any row.
        points, design = np.repeat(model.points[:1], len(values), axis=0), np.zeros((len(values), data.design.shape[1]))
        points[:, effect.index] = model.embedding(values) if term.kind == "varying" else values[:, None]
        if effect.multiplier is not None:
            points[:, effect.multiplier] = 1
        if term.fixed_column is not None:
            # A smooth's curve averages zero over the data, and the intercept holds its level.
            centre = data.multipliers[:, self.number].mean()
            design[:, term.fixed_column] = values - centre if term.kind == "smooth" else 1
        mean, variance = self._posterior.moments(Targets(points, design, np.zeros(len(values))))
        return mean, np.sqrt(variance)

    def in_rows(self) -> Floats:
        """What the term's random part adds to each fitted row."""
        residuals = self.model.observations.residuals(self.estimate.coefficients)[:, None]
        # Kriging as for draws spares the errors, which cost far more than the means.
        return self._posterior.gaussian.kriging(residuals, self.term.name, True)(self.model.points).means[:, 0]

    @cached_property
    def _posterior(self) -> Posterior:
        return posterior_of(self.model, self.estimate, self.term.name)

    def _groups(self) -> pd.Index:
        """The labels of one column stay numbers if they were, so that the table joins with the data."""
        info = self.model.observations.info
        factors = info.parsed.random[self.number].groups
        labels = info.learned.levels[factors[0].text] if len(factors) == 1 else self.term.levels
        return pd.Index(labels, name=":".join(factor.args[0].text for factor in factors))
