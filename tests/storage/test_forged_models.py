"""Altered models whose checksums were renewed."""

from functools import reduce
from operator import getitem
from pathlib import Path

import pandas as pd
import pytest

import kriglet as kg
from kriglet.state import pack, unpack
from kriglet.storage.archive import read_archive, write_archive

FOLDER = Path(__file__).parent / "models" / "version_1"


@pytest.mark.parametrize(
    ("model", "place", "change"),
    [
        ("interval", "process/values/range", 1e30),
        ("persistent", "process/values/persistent_smoothness", 2**31),
        ("driven", "process/values/variance_by:depth", 10**30),
        ("terms", "process/values/variance", str),
        ("terms", "process/free", ["other"]),
        ("sphere", "specification/solver/taper/mu", 10**30),
        ("time", "specification/solver", {"kind": "Matern"}),
        ("terms", "specification/solver", {"kind": "Markov"}),
        ("polygon", "specification/solver", {"kind": "Vecchia"}),
        ("car", "specification/solver", {"kind": "Tapered"}),
        ("persistent", "specification/solver", {"kind": "Tapered"}),
        ("polygon", "specification/domain/state/medium/diffusion", lambda old: old * 1e308),
        ("terms", "specification/method", None),
        ("network", "specification/domain/state/geometry/resolution", 1e99),
        ("time", "observations/coordinates", lambda old: old * 1e300),
        ("triangles", "observations/coordinates", lambda old: old[..., None]),
        ("sar", "observations/coordinates", lambda old: old + 1e9),
        ("driven", "observations/features", lambda old: old * 1e12),
        ("terms", "observations/response", lambda old: old > 0),
        ("persistent", "observations/replicate", lambda old: old + 10**9),
        ("persistent", "observations/error_variance", lambda old: old - 1),
        ("terms", "observations/dropped", [1]),
        ("terms", "estimate/loglik", "x"),
        ("terms", "estimate/at_bounds", None),
        ("terms", "tables/coefficients/columns", lambda old: {"verdict": old["verdict"]}),
        ("terms", "remarks/not_checked", 3),
    ],
)
def test_a_forged_file_is_refused_at_the_latest_when_used(model, place, change, tmp_path):
    document, arrays = read_archive(FOLDER / f"{model}.kriglet")
    content, (*parents, key) = unpack(document["content"], arrays), place.split("/")
    holder = reduce(getitem, parents, content)
    holder[key] = change(holder[key]) if callable(change) else change
    write_archive(tmp_path / "m", document | {"content": pack(content, arrays)}, arrays)
    with pytest.raises(kg.InputError, match=r"damaged|solver"):
        kg.load(tmp_path / "m").predict(pd.read_csv(FOLDER / f"{model}.csv"))
