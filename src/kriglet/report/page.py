"""A fit as HTML: one self-contained page for a colleague, or a fragment for a notebook."""

import os
from functools import partial
from typing import Any

from kriglet.confounding.analysis import Analysis
from kriglet.errors import InputError
from kriglet.io.writing import check_writable
from kriglet.plots.domain_charts import can_be_charted
from kriglet.plots.gallery import Gallery
from kriglet.plots.view import View
from kriglet.prediction.outcomes.choice import counted_name, original_name
from kriglet.prediction.variograms.variogram import kinds_of_lag
from kriglet.report.accuracy import accuracy, holding_out, score_table
from kriglet.report.families import delta_facts, link_findings, summaries
from kriglet.report.findings import dependence_findings, term_findings
from kriglet.report.for_readers import (
    Areas,
    exceedance_findings,
    factors,
    original_accuracy,
    units_in_words,
    without_workings,
)
from kriglet.report.methods_paragraph import methods_paragraph, references, versions
from kriglet.report.rendering import Pictures, rendered, write_page
from kriglet.report.summary import Summary, Table


def notebook_html(analysis: Analysis) -> str:
    return rendered("notebook.html", preface=list(delta_facts(analysis)), summaries=summaries(analysis))


def write_report(
    analysis: Analysis, path: str | os.PathLike[str], new: Any, title: str | None, view: View, over: Any
) -> None:
    check_writable(path, new, over)
    write_page(report_page(analysis, new, title, view, over), path)


def report_page(analysis: Analysis, new: Any, title: str | None, view: View, over: Any) -> str:
    areas = None if over is None else Areas.of(analysis, new, over, view)
    if view.threshold is not None and not can_be_charted(analysis.model):
        raise InputError(
            "A map of exceedance needs to know where the areas lie. Give the lattice polygons or positions."
        )
    return _page(analysis, Gallery(analysis, new, view=view), title, areas)


def _page(analysis: Analysis, gallery: Gallery, title: str | None, areas: Areas | None) -> str:
    info, held_out = analysis.model.observations.info, Pictures.of(gallery.held_out)
    findings, scores, scheme = exceedance_findings(gallery.exceedance), None, None
    if held_out.pictures:
        findings += accuracy(analysis, gallery.validation, gallery.at_new_stations)
        findings += original_accuracy(analysis, gallery.validation, gallery.view)
        scheme = holding_out(gallery.validation)
        scores = Table.of("Scores", score_table(analysis, gallery.validation, gallery.at_new_stations))
    paragraph = methods_paragraph(analysis, scheme)
    parts = list(analysis.parts.values()) or [analysis]
    galleries = [Gallery(part, gallery.new, has_maps=False) for part in analysis.parts.values()] or [gallery]
    sections = [
        _section(part, own, *summary)
        for part, own, summary in zip(parts, galleries, summaries(analysis).items(), strict=True)
    ]
    subject = (original_name if gallery.view.is_original else counted_name)(analysis.model)
    return rendered(
        "report.html",
        title=title or f"Spatial regression of {subject}",
        formula=info.formula,
        preface=list(delta_facts(analysis)),
        units=units_in_words(analysis),
        sections=sections,
        areas=areas,
        accuracy=findings,
        maps=Pictures.of(gallery.maps),
        held_out=held_out,
        scores=scores,
        methods=paragraph,
        references=references(paragraph),
        versions=versions(),
    )


def _section(analysis: Analysis, gallery: Gallery, heading: str, summary: Summary) -> dict[str, Any]:
    """All that the page says of one linear predictor."""
    info = analysis.model.observations.info
    lags = [] if analysis.model.family or info.areas else kinds_of_lag(analysis.model)
    return {
        "heading": heading,
        "summary": without_workings(summary),
        "factors": factors(analysis),
        "terms": Pictures.of(gallery.terms),
        "findings": [*link_findings(analysis), *term_findings(analysis), *dependence_findings(analysis)],
        "slopes": Pictures.of(gallery.slopes),
        "effects": [Pictures.of(partial(gallery.effects, number)) for number in range(len(info.random))],
        "variograms": [Pictures.of(partial(gallery.variogram, along)) for along in lags],
    }
