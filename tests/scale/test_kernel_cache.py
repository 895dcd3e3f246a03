import importlib
import sys

import pytest

SOURCES = {
    "__init__": "",
    "constants": "import numpy as np\nSCALE = 2.0\nSHIFT = 0.0\nWEIGHTS = np.ones(3)\n",
    "unrelated": "LABEL = 'old'\n",
    "records": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    first: float; second: float\n",
    "emitting": "def emit(builder, value):\n    return builder.fadd(value, value)\n",
    "intrinsics": """
from kriglet.runtime.compilation import intrinsic
from upgraded.emitting import emit
@intrinsic
def combined(_typing, value):
    return value(value), lambda _context, builder, _signature, arguments: emit(builder, arguments[0])
""",
    "parts": """
from kriglet.runtime.compilation import compiled_part
from upgraded import constants
from upgraded.constants import SCALE
from upgraded.intrinsics import combined
@compiled_part
def part(value):
    return SCALE * combined(value) + constants.SHIFT + 1
""",
    "kernels": """
from kriglet.runtime.compilation import compiled
from upgraded.constants import WEIGHTS
from upgraded.parts import part
from upgraded.unrelated import LABEL
@compiled
def kernel(pair):
    return WEIGHTS[1] * part(pair.first)
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "upgraded").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "upgraded"]:
        del sys.modules[name]


def imported():
    forget()
    return importlib.import_module("upgraded.kernels").kernel, importlib.import_module("upgraded.records").Pair


def run():
    """The kernel's value in a fresh import, and whether it came from the cache."""
    kernel, pair = imported()
    return kernel(pair(first=3.0, second=5.0)), bool(kernel.stats.cache_hits)


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_a_warm_cache_gives_way_to_any_source_that_a_kernel_holds(package):
    assert run() == (2 * (3 + 3) + 1, False)
    for name, old, new, expected in [
        ("parts", "+ 1", "+ 7", 2 * (3 + 3) + 7),
        ("emitting", "fadd", "fmul", 2 * 3 * 3 + 7),
        ("constants", "SCALE = 2", "SCALE = 4", 4 * 3 * 3 + 7),
        ("constants", "SHIFT = 0", "SHIFT = 5", 4 * 3 * 3 + 5 + 7),
        ("constants", "np.ones(3)", "-np.ones(3)", -48),
        ("records", "first: float; second: float", "second: float; first: float", -48),
    ]:
        edit(package / f"{name}.py", old, new)
        assert run() == (expected, False)


def test_an_edit_to_what_a_kernel_does_not_hold_keeps_the_cache(package):
    value, _ = run()
    edit(package / "unrelated.py", "old", "new")
    edit(package / "constants.py", "SCALE", "OTHER = 1\nSCALE")
    assert run() == (value, True)


def test_a_program_that_runs_through_an_upgrade_does_not_spoil_the_cache(package):
    kernel, pair = imported()
    edit(package / "parts.py", "+ 1", "+ 7")
    assert kernel(pair(3.0, 5.0)) == 13
    assert run() == (19, False)
