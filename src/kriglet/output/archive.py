"""The container of a saved model: a zip file with one JSON document and the numeric arrays that it names."""

import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kriglet.data.writing import atomic_write

_DOCUMENT = "model.json"


def write_archive(path: str | os.PathLike[str], document: Any, arrays: Mapping[str, np.ndarray]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), allow_pickle=False)


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, dict[str, np.ndarray]]:
    """Members are not compressed, so that reading needs no more memory than the file's size."""
    source = Path(path).expanduser()
    with zipfile.ZipFile(source) as archive:
        if sum(member.file_size for member in archive.infolist()) > 20 * source.stat().st_size:
            raise ValueError("it unpacks to far more than its size")
        names = [name for name in archive.namelist() if name != _DOCUMENT]
        return json.loads(archive.read(_DOCUMENT)), {Path(name).stem: _array(archive.read(name)) for name in names}


def _array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if is_fortran or dtype.kind not in "biuf":
        raise ValueError("an array does not hold plain numbers")
    return np.frombuffer(content, dtype, math.prod(shape), stream.tell()).reshape(shape).copy()
