"""Turn the runs of the scale study into a Markdown table, judged against its targets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from designs import RECIPES, REPLICATES
from scipy import stats

LEVEL = 0.05
POOLED_FALSE_ALARMS, MOST_FALSE_ALARMS, LEAST_DETECTION, LEAST_COVERAGE = (0.03, 0.07), 0.08, 0.95, 0.90
# Median widths of `broad` that a dense implementation of the method reached, and how far they may be exceeded.
REFERENCE_SITES, WIDTH_ALLOWANCE = 400, 1.1
REFERENCE_WIDTHS = {
    "correct-rough": 0.04,
    "correct-smooth": 0.83,
    "very-rough": 3.09,
    "rough": 1.75,
    "rough-noisy-response": 1.84,
    "too-smooth": 1.09,
    "blurred": 0.70,
    "noisy-covariate": 0.90,
}

Results = Mapping[tuple[str, int], pd.DataFrame]  # (scenario, sites) -> a row for each term in each run


@dataclass(frozen=True)
class Rate:
    """A run that gave no answer is neither flagged nor covered."""

    events: pd.Series

    def within(self, least: float = 0.0, most: float = 1.0) -> bool:
        """Allowing two standard errors, taken at the bound."""
        below, above = (2 * np.sqrt(bound * (1 - bound) / len(self.events)) for bound in (least, most))
        return bool(least - below <= self.events.mean() <= most + above)

    def __str__(self) -> str:
        return f"{100 * self.events.mean():.1f} ({100 * self.events.std(ddof=0) / np.sqrt(len(self.events)):.1f})"


@dataclass(frozen=True)
class Median:
    value: float
    error: float

    @classmethod
    def of(cls, values: pd.Series) -> "Median":
        """The standard error comes from the order statistics that bound a 95% interval."""
        reach = min(stats.norm.ppf(0.975) / 2 / np.sqrt(len(values)), 0.5)
        lower, middle, upper = values.quantile([0.5 - reach, 0.5, 0.5 + reach])
        return cls(middle, (upper - lower) / 2 / stats.norm.ppf(0.975))

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.error:.3f})"


def report(results: Results) -> tuple[str, bool]:
    """The Markdown, and whether every target was met."""
    rows = [
        _score(name, sites, str(term), runs)
        for (name, sites), table in results.items()
        for term, runs in table.groupby("term", sort=False)
    ]
    overall = [*_pooled_false_alarms(results), *_narrowing(results)]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    text = [
        *(f"| {' | '.join(line)} |" for line in lines),
        "",
        "Rates are percentages; estimates and widths are medians. Monte Carlo standard errors are in brackets, and "
        "each target allows two of them.",
        "",
        *(f"- {claim}: {'pass' if met else '**FAIL**'}" for claim, met in overall),
    ]
    return "\n".join(text), all(met for _, met in overall) and not any("FAIL" in row["Targets"] for row in rows)


def _score(name: str, sites: int, term: str, runs: pd.DataFrame) -> dict[str, str]:
    info = RECIPES[name]
    truth = info.effects[term]
    flagged, width = Rate(runs["scale_p"] < LEVEL), _broad_width(runs)
    gls, broad, quoted = (
        Rate((runs[f"{interval}lower"] <= truth) & (truth <= runs[f"{interval}upper"]))
        for interval in ("gls_", "broad_", "")
    )
    met = {"broad's coverage": broad.within(LEAST_COVERAGE), "quoted coverage": quoted.within(LEAST_COVERAGE)}
    if term not in info.mismatched:
        met["false alarms"] = flagged.within(most=MOST_FALSE_ALARMS)
    elif not info.has_response_noise:
        met["detection"] = flagged.within(LEAST_DETECTION)
    if sites == REFERENCE_SITES and name in REFERENCE_WIDTHS:
        met["width"] = width.value - 2 * width.error <= WIDTH_ALLOWANCE * REFERENCE_WIDTHS[name]
    met["errors"] = not (runs["verdict"] == "error").any()
    missed = ", ".join(target for target, reached in met.items() if not reached)
    verdicts = runs["verdict"].value_counts(normalize=True)
    return {
        "Scenario": name if len(info.effects) == 1 else f"{name}: {term}",
        "Sites": f"{sites:,}",
        "Runs": str(len(runs)),
        "Truth": f"{truth:g}",
        "GLS": f"{runs['gls'].dropna().median():.2f}",
        "GLS covers": str(gls),
        "`scale_p` < 0.05": str(flagged),
        "`broad`": f"{runs['broad'].dropna().median():.2f}",
        "`broad` covers": str(broad),
        "`broad` width": str(width),
        "Quoted covers": str(quoted),
        "Verdicts": ", ".join(f"{verdict} {100 * share:.3g}" for verdict, share in verdicts.items()),
        "Targets": "none" if not info.has_targets else f"**FAIL**: {missed}" if missed else "pass",
    }


def _broad_width(runs: pd.DataFrame) -> Median:
    return Median.of(runs["broad_upper"] - runs["broad_lower"])


def _pooled_false_alarms(results: Results) -> Iterator[tuple[str, bool]]:
    judged = [(RECIPES[name], runs) for (name, _), runs in results.items()]
    right = [runs["scale_p"] for info, runs in judged if info.has_targets and not info.mismatched]
    if right:
        rate = Rate(pd.concat(right) < LEVEL)
        yield f"False alarms pooled over the right models, {rate}, against 3 to 7", rate.within(*POOLED_FALSE_ALARMS)


def _narrowing(results: Results) -> Iterator[tuple[str, bool]]:
    for sites in sorted({sites for _, sites in results}):
        for version in ("correct", "mismatched"):
            keys = [(f"replicates-{count}-{version}", sites) for count in REPLICATES]
            if all(key in results for key in keys):
                widths = [_broad_width(results[key]).value for key in keys]
                listed = ", ".join(f"{width:.3f} with {count}" for width, count in zip(widths, REPLICATES, strict=True))
                yield f"`broad` narrows with replicates ({version}), {listed}", bool((np.diff(widths) < 0).all())
