"""The printed summary of a fit."""

import math
import textwrap

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.names import describe
from kriglet.output.wording import assumptions, cautions, scale_findings, significant

_WIDTH = 100


def summary_text(analysis: Analysis) -> str:
    model, estimate = analysis.model, analysis.estimate
    observations, recipe = model.observations, model.observations.recipe
    rows = f"{len(observations.response):,} rows"
    if recipe.replicate:
        rows += f" in {len(recipe.replicate_labels):,} replicates by {recipe.replicate}"
    if recipe.time:
        rows += f" over time ({recipe.time}{', in days' if recipe.has_dates else ''})"
    if observations.dropped:
        lacking = ", ".join(f"{name}: {count:,}" for name, count in observations.dropped.items())
        rows += f"; {observations.dropped_count:,} dropped for missing values ({lacking})"
    sites = "the polygons' centroids" if recipe.centroids else ", ".join(recipe.coords)
    if observations.copies:
        rows += f"; {observations.copies:,} dropped as exact copies of other rows"
    status = "converged" if estimate.converged else "NOT CONVERGED"
    header = [
        recipe.formula,
        rows,
        f"Sites ({sites}) on {model.specification.domain.describe(len(recipe.coords))}",
        f"{model.specification.method.upper()} log-likelihood {estimate.loglik:.2f}, {status}; "
        f"solver: {model.system.solver}",
    ]

    parameters = analysis.parameters.assign(
        **{" ": ["fixed" if math.isnan(lower) else "" for lower in analysis.parameters["lower"]]}
    )
    quoted = analysis.coefficients[["estimate", "se", "lower", "upper", "p", "verdict"]]
    sections = [
        "\n".join(header),
        _table("Coefficients, with 95% intervals", quoted),
        _paragraphs("Scale check", scale_findings(analysis)),
        _table("Joint tests", analysis.tests),
        _table(f"Covariance ({describe(estimate.process.values)}), with 95% intervals", parameters),
        _table("Chosen by BIC (lower is better) among", _choices(analysis)),
        _paragraphs("Notes", [*cautions(analysis), *assumptions(analysis)]),
    ]
    return "\n\n".join(filter(None, sections))


def _choices(analysis: Analysis) -> pd.DataFrame:
    bic = pd.Series(analysis.tried if len(analysis.tried) > 1 else {}, dtype=float)
    return pd.DataFrame({"BIC above the best": (bic - bic.min()).round(1)})


def _table(title: str, table: pd.DataFrame) -> str:
    if table.empty:
        return ""
    columns = [["", *map(str, table.index)]]
    columns += [[str(name), *(_cell(str(name), value) for value in column)] for name, column in table.items()]
    is_text = [True, *(column.dtype.kind != "f" for _, column in table.items())]
    padded = [
        [(cell.ljust if left else cell.rjust)(max(map(len, column))) for cell in column]
        for column, left in zip(columns, is_text, strict=True)
    ]
    return "\n".join([title, *(("  " + "  ".join(row)).rstrip() for row in zip(*padded, strict=True))])


def _cell(column: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if column == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    return "" if math.isnan(value) else significant(value, 4)


def _paragraphs(title: str, sentences: list[str]) -> str:
    items = [textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for text in sentences]
    return "\n".join([title, *items]) if items else ""
