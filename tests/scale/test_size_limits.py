import subprocess
import sys

import pytest

import kriglet as kg
from kriglet.runtime import memory

_CAPPED = """
import resource, numpy as np, kriglet as kg
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
table = dict(zip("xywz", np.random.default_rng(0).random((4, 1_500_000))))
table["w"] += np.sin(9 * table["x"])
for options in ({}, {"solver": kg.Vecchia(200), "check_scales": False}):
    try:
        kg.fit("z ~ w", table, coords=("x", "y"), **options)
    except kg.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_what_would_pass_a_memory_cap_is_refused():
    checked, crowded = subprocess.check_output([sys.executable, "-c", _CAPPED], text=True).splitlines()
    assert "1,500,000 rows, with the scale check, would need about" in checked
    assert "with 200 neighbours would need about" in crowded
    assert "can have 2.0" in crowded


_ARROW = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
import kriglet, pyarrow
print(pyarrow.default_memory_pool().backend_name)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_under_a_cap_arrow_reserves_nothing(monkeypatch):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    assert subprocess.check_output([sys.executable, "-c", _ARROW], text=True).strip() == "system"


def test_a_parquet_file_is_refused_unread(pixels, tmp_path, monkeypatch):
    pixels.to_parquet(tmp_path / "pixels.parquet")
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**5)
    with pytest.raises(kg.InputError, match="6,000 rows of 5 columns would need"):
        kg.fit("z ~ w", tmp_path / "pixels.parquet", coords=("x", "y"))


@pytest.fixture
def stop_if_admitted(monkeypatch):
    def stop(*_):
        raise InterruptedError

    monkeypatch.setattr("kriglet.pipeline.fit_with_best_overdispersion", stop)


def test_terms_that_will_not_be_checked_need_no_room_for_it(pixels, monkeypatch, stop_if_admitted):
    monkeypatch.setattr(memory, "memory_limit", lambda: 3.1e8)
    with pytest.raises(kg.InputError, match="with the scale check"):
        kg.fit("z ~ w", pixels, coords=("x", "y"))
    with pytest.raises(InterruptedError):
        kg.fit("z ~ C(w > 0) + x", pixels, coords=("x", "y"))


def test_only_replicates_at_the_same_sites_share_their_neighbours(pixels, monkeypatch, stop_if_admitted):
    monkeypatch.setattr(memory, "memory_limit", lambda: 3.04e8)
    options = {"coords": ("x", "y"), "replicate": "year", "check_scales": False}
    with pytest.raises(kg.InputError, match="with 30 neighbours"):
        kg.fit("z ~ w", pixels, **options)
    with pytest.raises(InterruptedError):
        kg.fit("z ~ w", pixels.assign(x=pixels.index // 6 % 40, y=pixels.index // 240), **options)


def test_memory_that_runs_out_is_named(pixels, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError("Unable to allocate 3 GiB")

    monkeypatch.setattr("kriglet.fitting.analyse", exhaust)
    with pytest.raises(kg.InputError, match=r"ran out\. Unable to allocate"):
        kg.fit("z ~ w", pixels, coords=("x", "y"))
