"""Turn the runs of the families' study into Markdown tables, judged against their targets with no allowance."""

import numpy as np
import pandas as pd
from markdown_tables import markdown

LEVEL = 0.05
LEAST_COVERAGE, POOLED_COVERAGE = 0.90, (0.93, 0.97)
FALSE_ALARMS, LEAST_COVERAGE_UNDER_MISMATCH = (0.03, 0.08), 0.85
MOST_EXCESS_ERROR = 1.10
_NUMBERS = ["truth", "estimate", "se", "lower", "upper", "variance", "scale_p", "gls_lower", "gls_upper"]


def verdict(is_met):
    return "pass" if is_met else "**MISS**"


def report(results):
    """The Markdown, and whether every target was met."""
    results = results.reindex(columns=results.columns.union([*_NUMBERS, "error"], sort=False))
    scorers = {"slopes": _slopes, "censoring": _slopes, "scales": _scales, "outliers": _outliers}
    parts = []
    for study, table in results.groupby("study", sort=False):
        rows = [
            {"Case": case, "Sites": f"{sites:,}", "Runs": runs["run"].nunique(), **scorers[study](case, runs)}
            for (case, sites), runs in table.groupby(["case", "sites"], sort=False)
        ]
        parts += [f"## {study}", markdown(rows)]
        if study == "slopes":
            covered = _by_run(_covers(table), table)
            is_met = POOLED_COVERAGE[0] <= covered.mean() <= POOLED_COVERAGE[1]
            parts.append(f"Pooled coverage: {_percent(covered)}, {verdict(is_met)}")
    failed = results.dropna(subset="error")
    parts += [f"**MISS**: run {row.run} of {row.case} at {row.sites} sites: {row.error}" for row in failed.itertuples()]
    seconds = results.drop_duplicates(["study", "case", "sites", "run"])["seconds"].sum()
    text = "\n\n".join([*parts, f"Monte Carlo errors are in brackets. The runs took {seconds / 60:.0f} minutes."])
    return text, "MISS" not in text


def _covers(runs, prefix=""):
    """A run that failed does not cover."""
    return (runs[f"{prefix}lower"] <= runs["truth"]) & (runs["truth"] <= runs[f"{prefix}upper"])


def _by_run(values, runs):
    """The slopes of one run are not quite independent, so errors are reckoned between runs."""
    return values.groupby([runs["case"], runs["sites"], runs["run"]]).mean()


def _percent(values):
    return f"{100 * values.mean():.1f} ({100 * values.sem():.1f})"


def _slopes(case, runs):
    covered, variances = _by_run(_covers(runs), runs), _by_run(runs["variance"], runs)
    return {
        "Covers, %": _percent(covered),
        "Bias of slopes, %": _percent(_by_run(runs["estimate"] / runs["truth"] - 1, runs)),
        "Median variance": "" if case.startswith("delta") else f"{variances.median():.2f}",
        "Target": verdict(covered.mean() >= LEAST_COVERAGE),
    }


def _scales(case, runs):
    flagged, covered = runs["scale_p"] < LEVEL, _covers(runs)
    is_met = FALSE_ALARMS[0] <= flagged.mean() <= FALSE_ALARMS[1]
    return {
        "`scale_p` < 0.05, %": _percent(flagged),
        "`gls` covers, %": _percent(_covers(runs, "gls_")),
        "Quoted covers, %": _percent(covered),
        "Target": verdict(is_met if case.endswith("correct") else covered.mean() >= LEAST_COVERAGE_UNDER_MISMATCH),
    }


def _outliers(case, runs):
    errors = np.sqrt(pd.DataFrame(runs, columns=["clean", "gaussian", "student"]).mean())
    return {
        "RMSE, clean data": f"{errors['clean']:.3f}",
        "Gaussian": f"{errors['gaussian']:.3f}",
        "Student's t": f"{errors['student']:.3f}",
        "Target": verdict(errors["student"] <= MOST_EXCESS_ERROR * errors["clean"]),
    }
