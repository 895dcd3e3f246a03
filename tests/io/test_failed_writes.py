"""Real failures: the system refuses to let files grow, or the process is killed."""

import signal
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest

from kriglet.errors import InputError
from kriglet.io.exports import write_table

resource = pytest.importorskip("resource")
NAMES = [
    f"out.{kind}" for kind in ("csv", "csv.gz", "xlsx", "parquet", "geojson", "gpkg", "shp", "xlsx:map", "gpkg:map")
]


def points(count):
    x, y, z = np.random.default_rng(count).random((3, count))
    return gpd.GeoDataFrame({"z": z, "note": "a" * 40}, geometry=gpd.points_from_xy(x, y), crs=4326)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.filterwarnings("ignore:.*not successfully written:RuntimeWarning")
@pytest.mark.parametrize("share", [0.5, 0.99])
@pytest.mark.parametrize("name", NAMES)
def test_no_room(name, share, tmp_path):
    if ":" in name:
        write_table(points(3), tmp_path / name.replace(":map", ":other"))
    write_table(points(300), tmp_path / name)
    room = int(share * max(map(len, contents(tmp_path).values())))
    for path in tmp_path.iterdir():
        path.unlink()
    write_table(points(3), tmp_path / name.replace(":map", ":other"))
    earlier, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="Cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            write_table(points(300), tmp_path / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == earlier


KILLED = """
import os, signal, sys
from pathlib import Path
from kriglet.io.writing import atomic_write, write_files

class Fatal(dict):
    def items(self):
        yield from super().items()
        os.kill(os.getpid(), signal.SIGKILL)

with atomic_write("out.csv") as file:
    file.write(b"half")
    file.flush()
    write_files(Fatal({Path("out.dbf"): b"new", Path("out.shp"): b"new"}))
"""


def test_killed(tmp_path):
    write_table(points(3), tmp_path / "out.csv")
    write_table(points(3), tmp_path / "out.shp")
    earlier = contents(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, check=False).returncode == -signal.SIGKILL
    assert {name: content for name, content in contents(tmp_path).items() if not name.endswith(".part")} == earlier
