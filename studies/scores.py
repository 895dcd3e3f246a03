"""Turn the runs of the scale study into a Markdown table, judged against its targets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from designs import MODEST, RECIPES, REPLICATES, WEAK
from markdown_tables import markdown
from scipy import stats

LEVEL = 0.05
POOLED_FALSE_ALARMS, MOST_FALSE_ALARMS, LEAST_DETECTION = (0.03, 0.07), 0.08, 0.95
LEAST_COVERAGE, LEAST_COVERAGE_WITH_NOISE, LEAST_COVERAGE_IF_RIGHT = 0.90, 0.85, 0.92
MOST_WIDENING, LEAST_STABLE, LEAST_POWER = 1.15, 0.65, 0.9  # for right models with a modest effect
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

    @property
    def percent(self) -> str:
        return f"{100 * self.events.mean():.0f}"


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


def report(results: Results) -> tuple[str, bool]:
    """The Markdown, and whether every target was met."""
    tables: dict[str, list[dict[str, str]]] = {"Right models": [], "Mismatches": [], "Weak mismatches": []}
    for (name, sites), table in results.items():
        for term, runs in table.groupby("term", sort=False):
            title = (
                "Weak mismatches"
                if name in WEAK
                else "Mismatches"
                if term in RECIPES[name].mismatched
                else "Right models"
            )
            tables[title].append(_score(name, sites, str(term), runs))
    overall = [*_pooled_false_alarms(results), *_pooled_coverage(results), *_narrowing(results)]
    text = [f"### {title}\n\n{markdown(rows)}\n" for title, rows in tables.items() if rows]
    text += [f"- {claim}: {'pass' if met else '**FAIL**'}" for claim, met in overall]
    rows_pass = not any("FAIL" in row["Targets"] for rows in tables.values() for row in rows)
    return "\n".join(text), rows_pass and all(met for _, met in overall)


def _covers(runs: pd.DataFrame, truth: float | pd.Series, interval: str = "") -> Rate:
    return Rate((runs[f"{interval}lower"] <= truth) & (truth <= runs[f"{interval}upper"]))


def _least_coverage(name: str, term: str) -> float:
    if term not in RECIPES[name].mismatched:
        return LEAST_COVERAGE_IF_RIGHT
    return LEAST_COVERAGE_WITH_NOISE if RECIPES[name].has_response_noise else LEAST_COVERAGE


def _score(name: str, sites: int, term: str, runs: pd.DataFrame) -> dict[str, str]:
    recipe = RECIPES[name]
    truth, flagged, width = recipe.effects[term], Rate(runs["scale_p"] < LEVEL), _broad_width(runs)
    gls, broad, quoted = (_covers(runs, truth, interval) for interval in ("gls_", "broad_", ""))
    stable, depends = (Rate(runs["verdict"] == verdict) for verdict in ("stable", "depends on scale"))
    met = {"coverage": quoted.within(_least_coverage(name, term)), "errors": not (runs["verdict"] == "error").any()}
    if sites == REFERENCE_SITES and name in REFERENCE_WIDTHS:
        met["width of broad"] = width.value - 2 * width.error <= WIDTH_ALLOWANCE * REFERENCE_WIDTHS[name]
    row = {
        "Scenario": name if len(recipe.effects) == 1 else f"{name}: `{term}`",
        "Sites": f"{sites:,}",
        "Runs": str(len(runs)),
        "Truth": f"{truth:g}",
        "GLS": f"{runs['gls'].median():.2f}",
        "GLS covers": gls.percent,
        "Quoted covers": str(quoted),
        "`scale_p` < 0.05": flagged.percent,
        "`stable`": stable.percent,
        "`depends on scale`": depends.percent,
    }
    if term in recipe.mismatched:
        row |= {
            "`broad`": f"{runs['broad'].median():.2f}",
            "Its width": f"{width.value:.2f}",
            "It covers": broad.percent,
        }
        if recipe.is_in_the_family and not recipe.has_response_noise:
            met["detection"] = flagged.within(LEAST_DETECTION)
    else:
        widening = Median.of((runs["upper"] - runs["lower"]) / (runs["gls_upper"] - runs["gls_lower"]))
        # The quoted interval holds GLS's, so it can only leave out zero where that does.
        kept = Rate((runs["lower"] * runs["upper"] > 0)[runs["gls_lower"] * runs["gls_upper"] > 0])
        row |= {"Width over GLS's": f"{widening.value:.2f}", "Power kept": kept.percent if truth else ""}
        met["false alarms"] = flagged.within(most=MOST_FALSE_ALARMS)
        if name.startswith(tuple(MODEST)):
            met["width"] = widening.value <= MOST_WIDENING
            met |= {"stable": stable.within(LEAST_STABLE), "power": kept.within(LEAST_POWER)}
    missed = ", ".join(target for target, reached in met.items() if not reached)
    return row | {"Targets": "none" if name in WEAK else f"**FAIL**: {missed}" if missed else "pass"}


def _broad_width(runs: pd.DataFrame) -> Median:
    return Median.of(runs["broad_upper"] - runs["broad_lower"])


def _pooled_false_alarms(results: Results) -> Iterator[tuple[str, bool]]:
    judged = [(RECIPES[name], runs) for (name, _), runs in results.items()]
    right = [runs["scale_p"] for recipe, runs in judged if not recipe.mismatched]
    if right:
        rate = Rate(pd.concat(right) < LEVEL)
        yield f"False alarms pooled over the right models, {rate}, against 3 to 7", rate.within(*POOLED_FALSE_ALARMS)


def _pooled_coverage(results: Results) -> Iterator[tuple[str, bool]]:
    kinds = {
        LEAST_COVERAGE_IF_RIGHT: "right models",
        LEAST_COVERAGE: "mismatches",
        LEAST_COVERAGE_WITH_NOISE: "mismatches with a noisy response",
    }
    covered: dict[float, list[pd.Series]] = {}
    for (name, _), table in results.items():
        for term, runs in table.groupby("term") if name not in WEAK else ():
            events = _covers(runs, RECIPES[name].effects[str(term)]).events
            covered.setdefault(_least_coverage(name, str(term)), []).append(events)
    for least, events in covered.items():
        rate = Rate(pd.concat(events))
        yield f"Quoted coverage pooled over the {kinds[least]}, {rate}, against {100 * least:.0f}", rate.within(least)


def _narrowing(results: Results) -> Iterator[tuple[str, bool]]:
    for sites in sorted({sites for _, sites in results}):
        for version in ("correct", "mismatched"):
            keys = [(f"replicates-{count}-{version}", sites) for count in REPLICATES]
            if all(key in results for key in keys):
                widths = [_broad_width(results[key]).value for key in keys]
                listed = ", ".join(f"{width:.3f} with {count}" for width, count in zip(widths, REPLICATES, strict=True))
                yield f"`broad` narrows with replicates ({version}), {listed}", bool((np.diff(widths) < 0).all())
