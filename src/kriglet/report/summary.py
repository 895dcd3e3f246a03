"""The summary of a fit: its parts, which HTML shows too, and how they are printed."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.names import describe
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.io.naming import listing
from kriglet.report import notes, random_terms
from kriglet.report.coefficient_lines import near_equation, quoted_equation
from kriglet.report.far_rows import far_row_notes
from kriglet.report.findings import random_term_finding
from kriglet.report.scale_findings import has_two_equations, next_steps, scale_findings
from kriglet.wording import significant

_WIDTH = 100
_KINDS = {"group": "groups", "varying": "varying slopes", "smooth": "smooths"}


@dataclass(frozen=True)
class Table:
    """Cells as they are shown. The index is the first column."""

    title: str
    header: list[str]
    rows: list[list[str]]
    is_text: list[bool]

    @classmethod
    def of(cls, title: str, table: pd.DataFrame) -> "Table":
        names = list(map(str, table.columns))
        rows = [[str(label), *map(_cell, names, values)] for label, *values in table.itertuples()]
        return cls(title, ["", *names], rows, [True, *(dtype.kind != "f" for dtype in table.dtypes)])

    def __str__(self) -> str:
        if not self.rows:
            return ""
        padded = [
            [(cell.ljust if left else cell.rjust)(max(map(len, column))) for cell in column]
            for column, left in zip(zip(self.header, *self.rows, strict=True), self.is_text, strict=True)
        ]
        return "\n".join([self.title, *(("  " + "  ".join(row)).rstrip() for row in zip(*padded, strict=True))])


@dataclass(frozen=True)
class Summary:
    formula: str
    facts: list[str]
    coefficients: Table
    near_coefficients: Table  # empty unless a slope depends on scale
    scale_check: list[str]
    next_steps: list[str]
    tests: Table
    terms_title: str
    terms: list[str]  # what was found of groups, varying slopes and smooths
    parameters: Table
    choices: Table
    cautions: list[str]
    assumptions: list[str]
    ratios: Table | None = None  # under a family

    @classmethod
    def of(cls, analysis: Analysis) -> "Summary":
        parameters = analysis.parameters.assign(
            **{" ": ["fixed" if math.isnan(lower) else "" for lower in analysis.parameters["lower"]]}
        )
        covariance = describe(analysis.estimate.setting.values)
        random = analysis.model.observations.info.random
        joint = analysis.tests.drop(index=[term.name for term in random], errors="ignore")
        scale = " over wide areas" * has_two_equations(analysis)
        return cls(
            formula=analysis.model.observations.info.formula,
            facts=_facts(analysis),
            coefficients=Table.of(f"Coefficients{scale}, with 95% intervals", quoted_equation(analysis)),
            near_coefficients=Table.of("Coefficients between near sites (GLS)", near_equation(analysis)),
            scale_check=scale_findings(analysis),
            next_steps=list(next_steps(analysis)),
            tests=Table.of("Joint tests", joint),
            terms_title=listing(dict.fromkeys(_KINDS[term.kind] for term in random)).capitalize() if random else "",
            terms=[random_term_finding(analysis, number) for number in range(len(random))],
            parameters=Table.of(f"Covariance ({covariance}), with 95% intervals", parameters),
            choices=bic_table(analysis.tried),
            cautions=[*notes.cautions(analysis), *far_row_notes(analysis)],
            assumptions=list(notes.assumptions(analysis)),
        )

    def __str__(self) -> str:
        sections = [
            "\n".join([self.formula, *self.facts]),
            self.coefficients,
            self.ratios or "",
            self.near_coefficients,
            paragraphs("Scale check", self.scale_check + self.next_steps),
            self.tests,
            paragraphs(self.terms_title, self.terms),
            self.parameters,
            self.choices,
            paragraphs("Notes", self.cautions + self.assumptions),
        ]
        return "\n\n".join(filter(None, map(str, sections)))


def _facts(analysis: Analysis) -> list[str]:
    model, estimate = analysis.model, analysis.estimate
    observations, info = model.observations, model.observations.info
    rows = f"{len(observations.response):,} rows"
    if info.replicate:
        rows += f" in {len(info.replicate_labels):,} replicates by {info.replicate}"
    if info.time:
        rows += f" over time ({info.time}{', in days' if info.has_dates else ''})"
    if observations.dropped:
        lacking = ", ".join(f"{name}: {count:,}" for name, count in observations.dropped.items())
        fate = "left out of this response" if estimate.together else "dropped"
        rows += f"; {observations.dropped_count:,} {fate} for missing values ({lacking})"
    sites = "the polygons' centroids" if info.centroids else ", ".join(info.coords)
    if observations.copies:
        rows += f"; {observations.copies:,} dropped as copies of other rows"
    return [
        rows,
        *random_terms.group_counts(analysis),
        f"Sites ({sites}) on {model.specification.domain.describe(len(info.coords))}",
        likelihood_line(model, estimate),
    ]


def likelihood_line(model: Model, estimate: Estimate) -> str:
    method, status = model.specification.method.upper(), "converged" if estimate.converged else "NOT CONVERGED"
    return f"{method} log-likelihood {estimate.loglik:.2f}, {status}; solver: {model.plan.solver}"


def bic_table(tried: Mapping[str, float]) -> Table:
    """It is empty unless there was a choice."""
    bic = pd.Series(tried if len(tried) > 1 else {}, dtype=float)
    return Table.of("Chosen by BIC (lower is better) among", (bic - bic.min()).round(1).to_frame("BIC above the best"))


def _cell(column: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if column == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    return "" if math.isnan(value) else significant(value, 4)


def paragraphs(title: str, sentences: list[str]) -> str:
    items = [textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for text in sentences]
    return "\n".join([title, *items]) if items else ""
