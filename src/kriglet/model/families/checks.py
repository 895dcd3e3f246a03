"""Whether a family can describe a response, and whether its coefficients would be finite."""

import numpy as np
import pandas as pd

from kriglet.arrays import Integers, Mask
from kriglet.errors import InputError
from kriglet.formula.design import Term
from kriglet.formula.identifiability import check_identifiable
from kriglet.formula.observations import Observations
from kriglet.formula.outcomes import Outcomes
from kriglet.io.naming import listing
from kriglet.model.families.delta import Delta
from kriglet.model.families.family import Family
from kriglet.model.families.links import LOG, ChanceLink
from kriglet.model.families.separation import separating_direction

_BOUNDED = (0.0, 1.0)
_WIDEST_OFFSET = 30.0  # on a logarithmic scale, where it is a factor of 1e13
_MOST_TIED = 0.5  # of the rows


def check_response(family: Family | Delta, rows: Observations) -> None:
    outcomes, name = rows.outcomes, rows.info.response_name
    if rows.trials is not None and not (isinstance(family, Family) and _takes_trials(family)):
        raise InputError(
            f"{name} is successes and failures, which the {family.name} family does not take. "
            "Use family='binomial' (--family binomial)."
        )
    _check_offset(family, rows)
    if isinstance(family, Delta):
        _check_delta(family, rows)
        return
    if not family.takes_censoring:
        _refuse_censoring(family, rows, outcomes.is_censored)
    _check_range(family, rows)
    if family.name == "student":
        _check_ties(rows)
    _check_finite_coefficients(rows, _sides(family, outcomes))


def _check_offset(family: Family | Delta, rows: Observations) -> None:
    """An exposure without its logarithm asks for means that differ by far more than the data do."""
    if not (family.link == LOG or isinstance(family.link, ChanceLink)):
        return
    positive = rows.response[rows.response > 0]
    shown = np.ptp(np.log(positive)) if len(positive) else 0.0
    if np.ptp(rows.offset) > max(_WIDEST_OFFSET, 2 * shown):
        raise InputError(
            f"The offset runs from {rows.offset.min():g} to {rows.offset.max():g}, but it is added on the "
            f"{family.link.name} scale, where no data differ by so much. Write an exposure as offset(log(exposure))."
        )


def _takes_trials(family: Family) -> bool:
    return family.is_discrete and family.range == _BOUNDED


def _refuse(rows: Observations, is_bad: Mask, rule: str, advice: str = "") -> None:
    if is_bad.any():
        first = np.argmax(is_bad)
        value = f"{'censored at ' * int(rows.outcomes.is_censored[first])}{rows.response[first]:g}"
        others = f", and likewise in {is_bad.sum() - 1:,} more" * int(is_bad.sum() > 1)
        raise InputError(
            f"{rule}, but {rows.info.response_name} is {value} in {rows.describe_rows(first)}{others}. {advice}".strip()
        )


def _refuse_censoring(family: Family | Delta, rows: Observations, is_bad: Mask) -> None:
    rule = f"The {family.name} family cannot tell a censored amount from its exact zeros"
    advice = "If every true amount is positive, use family='gamma', or fit the logarithm as Gaussian."
    _refuse(rows, is_bad, rule, advice)


def _check_range(family: Family, rows: Observations) -> None:
    outcomes, y, name = rows.outcomes, rows.response, rows.info.response_name
    subject, is_seen = f"The {family.name} family takes", ~outcomes.is_censored
    if _takes_trials(family) and rows.trials is None:
        advice = "For counts out of trials, write cbind(successes, trials - successes) as the response."
        if len(distinct := np.unique(y)) == 2:
            advice = f"Write {name} == {distinct[1]:g} as the response."
        elif y.min() >= 0 and y.max() <= 1:
            advice += " For shares without trials, use family='beta'."
        _refuse(rows, is_seen & (y != 0) & (y != 1), f"{subject} 0 and 1", advice)
    elif family.is_discrete:
        _refuse(rows, is_seen & (y < 0), f"{subject} counts, which are not negative")
        advice = (
            "For a rate, fit the count itself and add a term such as offset(log(exposure)). "
            "For an amount, use family='tweedie' or 'gamma'."
        )
        _refuse(rows, is_seen & (np.abs(y - np.round(y)) > 1e-6), f"{subject} whole numbers", advice)
    elif family.range == _BOUNDED:
        advice = f"For a percentage, write {name} / 100 as the response." * int(y.min() >= 0 and y.max() <= 100)
        _refuse(rows, (y < 0) | (y > 1), f"{subject} shares between 0 and 1", advice)
        advice = (
            "If these are rounded, write them as limits, such as <0.005 and >0.995. If they are counts out of trials, "
            "use cbind(successes, failures) with family='binomial'. For true zeros, use family='tweedie'."
        )
        _refuse(rows, (y == 0) | (y == 1), f"{subject} shares strictly between 0 and 1", advice)
    elif family.range[0] == 0:
        _refuse(rows, y < 0, f"{subject} amounts, which are not negative")
        advice = "For true zeros, use family='tweedie' or 'delta_gamma'. Write a value below detection as in <0.5."
        _refuse(rows, (y == 0) & (not family.reaches_bounds), f"{subject} positive amounts", advice)
    elif family.link.range[0] == 0 and y.mean() <= 0:
        raise InputError(f"The {family.link.name} link needs a positive mean, but that of {name} is {y.mean():g}.")
    if family.is_discrete and rows.censoring is not None:
        limits = outcomes.whole_limits
        is_idle = ~is_seen & ((limits < 0) | (limits >= family.range[1] * outcomes.sizes))
        advice = "Either every count or none meets that limit. Correct it, or leave the cell empty if it says nothing."
        _refuse(rows, is_idle, "A limit must lie among the possible counts", advice)


def _check_ties(rows: Observations) -> None:
    """Student's t can take one value for the truth and all others for outliers, and its scale then falls to zero."""
    values, counts = np.unique(rows.response[~rows.outcomes.is_censored], return_counts=True)
    if (share := counts.max() / len(rows.response)) >= _MOST_TIED:
        raise InputError(
            f"{rows.info.response_name} is tied at {values[counts.argmax()] + 0.0:g} in {share:.0%} of the rows, so "
            "Student's t would take all other rows for outliers. If that value is a detection limit, write it as in "
            "<0.5. For true zeros, use family='tweedie' or 'delta_gamma', and for rounded values family='gaussian'."
        )


def _check_delta(family: Delta, rows: Observations) -> None:
    outcomes, name = rows.outcomes, rows.info.response_name
    _refuse(rows, rows.response < 0, f"The {family.name} family takes amounts, which are not negative")
    _refuse_censoring(family, rows, outcomes.is_censored & ~(outcomes.is_above & (rows.response > 0)))
    (_, presences), (is_present, amounts) = family.split(outcomes)
    if is_present.all():
        raise InputError(
            f"The {family.name} family needs zeros, but {name} has none. Use family='gamma', or fit log({name})."
        )
    _check_finite_coefficients(rows, _sides(family.presence, presences), highs="positive values")
    positive = rows.take(is_present)
    try:
        check_identifiable(positive.design, rows.info.column_names, positive.response, name)
    except InputError as error:
        raise InputError(
            f"The amount is fitted to the {len(amounts):,} rows where {name} is positive. {error}"
        ) from None
    _check_finite_coefficients(positive, _sides(family.amount, amounts))


def _sides(family: Family, outcomes: Outcomes) -> Integers:
    """-1 for the rows whose likelihood is greatest at the least mean, 1 at the greatest, and otherwise 0."""
    sides = np.zeros(len(outcomes), int)
    if family.reaches_bounds:
        sides[outcomes.values == 0] = -1
        sides[outcomes.values == family.range[1] * outcomes.sizes] = 1
    if outcomes.censoring is None:
        return sides
    return np.where(outcomes.is_censored, np.sign(outcomes.censoring) * ~outcomes.excludes_zero, sides)


def _check_finite_coefficients(rows: Observations, sides: Integers, highs: str = "successes") -> None:
    if not sides.any():
        return
    name, is_censored = rows.info.response_name, rows.outcomes.is_censored

    def kind(chosen: Mask) -> str:
        is_low = sides[chosen][0] < 0
        if is_censored[chosen].any():
            return f"values {'below' if is_low else 'above'} a limit"
        return "zeros" if is_low else highs

    if (sides == sides[0]).all():
        raise InputError(f"The response {name} has only {kind(sides != 0)} in the rows used, so it has no finite mean.")
    for term in rows.info.terms:
        levels: dict[str, list[str]] = {}
        for each in _pure(rows, term, sides):
            levels.setdefault(kind(each), []).append(_level(rows, term, each))
        if levels:
            subject = next(iter(term.variables)) if len(term.variables) == 1 else term.name
            found = (f"only {key} where {subject} is {listing(each, limit=12)}" for key, each in levels.items())
            raise InputError(
                f"The response {name} has {', and '.join(found)}. That is separation: a coefficient of "
                f"{term.name} would be infinite. {_advice_for_levels(term)}"
            )
    if separation := separating_direction(rows.design, sides):
        change, moves = separation
        terms = [term.name for term in rows.info.terms if term.kind != "intercept" and change[list(term.columns)].any()]
        place = "every row" if moves.all() else rows.describe_rows(moves != 0)
        kinds = listing(kind(each) for each in (moves < 0, moves > 0) if each.any())
        raise InputError(
            f"There is {'complete' if moves.all() else 'quasi-complete'} separation in {name}: {listing(terms)} can "
            f"predict the {kinds} without error in {place}, so a coefficient would be infinite. Remove or simplify "
            f"{'that term' if len(terms) == 1 else 'one of those terms'}, and check that it was not derived from the "
            "response."
        )


def _pure(rows: Observations, term: Term, sides: Integers) -> list[Mask]:
    """The rows of each of the term's levels that has only low rows, or only high ones. A 0/1 column has levels too."""
    columns = rows.design[:, list(term.columns)]
    if term.kind != "factor":
        has_intercept = any(each.kind == "intercept" for each in rows.info.terms)
        if not (term.kind == "numeric" and has_intercept and np.isin(columns, (columns.min(), columns.max())).all()):
            return []
    codes = pd.DataFrame(columns).groupby(list(range(columns.shape[1])), sort=False).ngroup().to_numpy()
    is_pure = np.abs(np.bincount(codes, sides)) == np.bincount(codes)
    return [codes == code for code in np.flatnonzero(is_pure)]


def _level(rows: Observations, term: Term, chosen: Mask) -> str:
    count = f"({chosen.sum():,} row{'s' * int(chosen.sum() > 1)})"
    cells = rows.table.loc[chosen, sorted(term.variables)].drop_duplicates()
    if cells.shape == (1, 1):
        value = cells.iloc[:, 0].tolist()[0]
        return f"{format(value, 'g') if isinstance(value, float) else repr(value)} {count}"
    return f"as in {rows.describe_rows(np.argmax(chosen))} {count}"


def _advice_for_levels(term: Term) -> str:
    if len(term.columns) == 1 or len(term.variables) > 1:
        return "Remove the term, or fit the other rows alone."
    [column] = term.variables
    group = column if column.isidentifier() else f"`{column}`"
    return f"Merge such a level with a similar one, or write (1 | {group}) instead, which keeps every level finite."
