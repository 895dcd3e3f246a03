"""What the scale check found, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import DEPENDS, INCONCLUSIVE, STABLE
from kriglet.confounding.quoting import SIGN
from kriglet.io.naming import listing
from kriglet.wording import p_value, significant


def scale_findings(analysis: Analysis) -> list[str]:
    sentences, table = list(_verdicts(analysis)), analysis.coefficients
    if analysis.effect and analysis.findings:
        which = "wide areas" if analysis.effect == "broad" else "near sites"
        sentences.append(f"The table quotes the slope for {which}, as you chose with effect={analysis.effect}.")
    elif (table["verdict"] == DEPENDS).any():
        if has_two_equations(analysis):
            sentences.append(
                "Each table is one equation. fit.coefficients holds the first, with intervals that span both slopes."
            )
        sentences += [
            "Data cannot say which slope is the effect. Quote the one over wide areas (effect=broad) if the response "
            "follows the covariate's surroundings, or the covariate is noisy, or smoother than what really acts.",
            "Quote the slope between near sites (effect=fine) if the covariate acts at the site itself and is well "
            "measured there, while something unmeasured may vary with it over wide areas.",
        ]

    by_reason: dict[str, list[str]] = {}
    info = analysis.model.observations.info
    for term in info.terms:
        reason = analysis.not_checked.get(info.column_names[term.columns[0]])
        if reason and term.kind != "intercept":
            by_reason.setdefault(reason, []).append(term.name)
    return sentences + [f"Not checked: {listing(names, 10)} ({reason})." for reason, names in by_reason.items()]


def has_two_equations(analysis: Analysis) -> bool:
    """Whether a slope depends on scale, and the user has chosen none. Release 0.1.0 stored no second equation."""
    table = analysis.coefficients
    return not analysis.effect and bool((table["verdict"] == DEPENDS).any() and table["broad"].notna().all())


def next_steps(analysis: Analysis) -> Iterator[str]:
    if (analysis.coefficients["verdict"] == DEPENDS).any():
        yield "fit.refit_smoothed(), or kriglet refit, fits again with the smoothing that the check estimated."


def _verdicts(analysis: Analysis) -> Iterator[str]:
    """A sentence for each coefficient, or for those of one covariate that share a verdict."""
    together: dict[tuple, list[str]] = {}
    for name, found in analysis.findings.items():
        # Only the columns of one covariate share both the test and the gain.
        covariate = (found.scale_p, found.length, found.order)
        together.setdefault((analysis.coefficients.loc[name, "verdict"], *covariate), []).append(name)
    for (verdict, scale_p, *_), names in together.items():
        row, test, several = analysis.coefficients.loc[names[0]], p_value("scale_p", scale_p), len(names) > 1
        subject, ending = listing(names, 6), "" if several else "s"
        if verdict == STABLE:
            reason = (
                "the slope over wide areas is close to GLS's" if scale_p < SIGN else "no sign of a change with scale"
            )
            yield f"{subject} {'are' if several else 'is'} stable: {reason} ({test})."
            continue
        sentence = f"{subject} depend{ending} on scale ({'tested together; ' * several}{test})."
        if verdict == INCONCLUSIVE:
            spans = "" if analysis.effect else ", so the interval spans both slopes and no one se describes it"
            sentence = f"{subject} may change with scale ({test}){spans}."
            if not analysis.effect and row["estimate"] != row["gls"]:
                sentence = f"{subject} change{ending} with the scale at which another covariate is taken."
        if not several:
            sentence += f" Over wide areas: {with_interval(row, 'broad')}."
            sentence += f" Between near sites (GLS): {with_interval(row, 'gls')}."
        yield sentence


def rounded_interval(row: pd.Series, which: str) -> list[str]:
    """The estimate and the ends of its interval: those that are quoted, or those of "gls" or "broad"."""
    columns = [which, f"{which}_lower", f"{which}_upper"] if which else ["estimate", "lower", "upper"]
    return [significant(row[column]) for column in columns]


def with_interval(row: pd.Series, which: str) -> str:
    return "{} ({} to {})".format(*rounded_interval(row, which))
