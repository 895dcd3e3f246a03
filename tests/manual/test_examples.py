"""The examples in the manual and in docstrings run. A block after `<!-- not run: reason -->` is left out."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from matplotlib import pyplot

import kriglet as kg
from kriglet.cli.main import main

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?P<skip><!-- not run: .+ -->\n+)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$", re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.long
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, stand_ins, tmp_path, monkeypatch):
    folder, names = stand_ins
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "work"))
    pyplot.switch_backend("agg")
    text, names = page.read_text("utf-8"), dict(names)
    for block in (block for block in BLOCK.finditer(text) if not block["skip"]):
        if block["language"] == "python":
            lines_before = "\n" * text.count("\n", 0, block.start("code"))
            exec(compile(lines_before + block["code"], page, "exec"), names)
        elif block["language"] in ("", "sh"):
            for command in re.findall(r"^kriglet (.*)", block["code"], re.MULTILINE):
                result = CliRunner().invoke(main, shlex.split(command, comments=True), catch_exceptions=False)
                assert result.exit_code == 0, f"kriglet {command}\n{result.output}"
    pyplot.close("all")


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_in_docstrings_hold(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), verbose=False)
    assert attempted and not failed


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: kriglet\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    assert set(listed) == set(kg.__all__)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []
