"""The list of references has every work that the manual or a report cites, and no other."""

import re
from pathlib import Path

from kriglet.report.methods_paragraph import _WORKS

ROOT = Path(__file__).parents[2]
LIST = ROOT / "docs" / "references.md"
NAME = r"[A-Z][a-zäéöø]+(?:-[A-Z][a-z]+)?"
CITATION = re.compile(rf"({NAME})(?:(?:,| and| and van) {NAME})*(?: et al\.|'s)?,? \(?((?:19|20)\d\d)[),;]")


def citations(text):
    """Each as its first author and its year."""
    return set(CITATION.findall(" ".join(text.replace("*", "").split())))


def test_the_references_are_the_works_cited():
    listed = citations(" ".join(re.findall(r"^- (.*?\(\d{4}\))", LIST.read_text("utf-8"), re.MULTILINE)))
    pages = [page for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")] if page != LIST]
    data_sets = LIST.read_text("utf-8").partition("## Data sets")[2]
    cited = citations("; ".join([*(page.read_text("utf-8") for page in pages), data_sets, *_WORKS, ""]))
    assert cited - listed == set()
    assert listed - cited == {("Furrer", "2019")}  # The pages cite the lecture by its title.


def test_a_report_gives_each_work_as_the_list_does():
    listed = LIST.read_text("utf-8").replace("*", "")
    for citation, work in _WORKS.items():
        authors, year = citation.rsplit(", ", 1)
        assert f"- {authors} ({year}). {work}" in listed
