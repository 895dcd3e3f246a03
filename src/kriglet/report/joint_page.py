"""A fit of several responses as HTML: what lies between them, and then the body of each one's own page."""

import os
from functools import partial
from typing import Any

from kriglet.confounding.joint_analysis import JointAnalysis
from kriglet.io.naming import listing
from kriglet.io.writing import check_writable
from kriglet.plots.cross_variograms import cross_variogram_pictures
from kriglet.plots.view import View
from kriglet.report.joint import JointSummary
from kriglet.report.methods_paragraph import versions
from kriglet.report.page import report_page
from kriglet.report.rendering import Pictures, rendered, write_page


def joint_notebook_html(analysis: JointAnalysis) -> str:
    return rendered("joint.html", title=None, summary=JointSummary.of(analysis))


def write_joint_report(
    analysis: JointAnalysis, path: str | os.PathLike[str], new: Any, title: str | None, scale: Any, over: Any
) -> None:
    check_writable(path, new, over)
    pages = {}
    for number, (name, each) in enumerate(analysis.responses.items(), start=1):
        page = report_page(each, new, None, View.of(each.model, scale, None, over), over)
        body = page.partition("<main>")[2].rpartition("</main>")[0]
        pages[name] = body.replace('<h2 id="', f'<h2 id="response-{number}-')
    page = rendered(
        "joint.html",
        title=title or f"Cokriging of {listing(analysis.responses, 20)}",
        summary=JointSummary.of(analysis),
        cross_variograms=Pictures.of(partial(cross_variogram_pictures, analysis)),
        pages=pages,
        versions=versions(),
    )
    write_page(page, path)
