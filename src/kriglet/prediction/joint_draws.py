"""Draws of several responses at once, with the dependence between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.arrays import Floats, Integers
from kriglet.formula.design_info import NewSites
from kriglet.model.samples import NO_SAMPLE
from kriglet.prediction.cokriging import Cokriging
from kriglet.prediction.draws import Draws
from kriglet.prediction.outcomes.outcome import Outcome
from kriglet.prediction.outcomes.transformed import Transformed
from kriglet.prediction.posterior import Targets
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.simulation import check_room_for_draws
from kriglet.prediction.table import Predictor


def joint_simulations(
    wanted: Mapping[str, tuple[Predictor, NewSites]], count: int, conditional: bool, random: np.random.Generator
) -> pd.DataFrame:
    """Each row of the new sites is one new sample, so its responses' nuggets are correlated too."""
    count, index = check_count("n", count, least=1), next(iter(wanted.values()))[1].index
    check_room_for_draws(count, len(wanted) * len(index))
    parts, outcomes = [], []
    for predictor, new in wanted.values():
        [posterior], outcome = predictor.posteriors, predictor.outcome
        assert isinstance(posterior, Cokriging)
        if conditional:
            warn_if_unrelated(predictor.model, new)
        targets, known = Targets.of(posterior.model, new), len(posterior.together.model.points)
        samples = posterior.samples(targets.points)
        if posterior.of_samples or posterior.keeps_nugget:
            is_new = (samples == NO_SAMPLE) | (samples >= known) | (not conditional)
            samples = np.where(is_new, known + np.flatnonzero(new.complete), samples)
        if posterior.of_samples and isinstance(outcome, Transformed):
            outcome = replace(outcome, nugget=0.0, lacks_nugget=None)
        of_all, stack = posterior.of_all, posterior.together.model.stack
        parts.append(posterior.stacked(targets, samples))
        outcomes.append((outcome, posterior.together.scale, new))

    points, *others = zip(*parts, strict=True)
    stacked = Targets(stack.joined(points), *map(np.concatenate, others))
    values, edges = np.full((len(index), len(wanted), count), np.nan), np.cumsum([len(each.points) for each in parts])
    if edges[-1]:
        finish, is_complete = partial(_of_outcomes, outcomes, edges), np.array([new.complete for *_, new in outcomes])
        responses, rows = np.nonzero(is_complete)
        for some, drawn in Draws([of_all.sampler(stacked, conditional)]).batches(finish, count, random):
            values[rows, responses, some] = drawn
    columns = pd.MultiIndex.from_product([list(wanted), range(count)], names=["response", "draw"])
    table = pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False)
    table.attrs["scale"] = ", ".join(predictor.quantity for predictor, _ in wanted.values())
    return table


def _of_outcomes(
    outcomes: Sequence[tuple[Outcome, float, NewSites]],
    edges: Integers,
    latent: list[Floats],
    random: np.random.Generator,
) -> Floats:
    """The rows of one response after another, which end at the `edges`."""
    own = zip(outcomes, np.split(latent[0], edges[:-1]), strict=True)
    return np.vstack([outcome.draw([new.offset[:, None] + scale * x], new, random) for (outcome, scale, new), x in own])
