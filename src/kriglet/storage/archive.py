"""The container of a saved model: a zip file with one JSON document, the arrays that it names, and a checksum."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kriglet.io.writing import atomic_write

_DOCUMENT, _CHECKSUMS = "model.json", "SHA256SUMS"


def write_archive(path: str | os.PathLike[str], document: Any, arrays: Mapping[str, np.ndarray]) -> None:
    def members() -> Iterator[tuple[str, bytes]]:
        yield _DOCUMENT, json.dumps(document, allow_nan=False).encode()
        for name, array in arrays.items():
            np.lib.format.write_array(stream := io.BytesIO(), np.asarray(array, order="C"), (1, 0), allow_pickle=False)
            yield f"{name}.npy", stream.getvalue()

    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        checksums = []
        for name, content in members():
            archive.writestr(zipfile.ZipInfo(name), content)
            checksums.append(_checksum(name, content))
        archive.writestr(zipfile.ZipInfo(_CHECKSUMS), b"\n".join([*checksums, b""]))


def read_document(path: str | os.PathLike[str]) -> Any:
    """The document alone, without its checksum, so that a file of another version can say so."""
    with _opened(path) as archive:
        return json.loads(archive.read(_DOCUMENT))


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, dict[str, np.ndarray]]:
    with _opened(path) as archive:
        expected = set(archive.read(_CHECKSUMS).splitlines())

        def checked(name: str) -> bytes:
            if _checksum(name, content := archive.read(name)) not in expected:
                raise ValueError(f"its {name} was changed after it was saved")
            return content

        names = [name for name in archive.namelist() if name not in (_DOCUMENT, _CHECKSUMS)]
        return json.loads(checked(_DOCUMENT)), {Path(name).stem: _array(checked(name)) for name in names}


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    """Members are not compressed, so that reading needs little more memory than the file's size."""
    source = Path(path).expanduser()
    with zipfile.ZipFile(source) as archive:
        if sum(member.file_size for member in archive.infolist()) > 20 * source.stat().st_size:
            raise ValueError("it unpacks to far more than its size")
        yield archive


def _checksum(name: str, content: bytes) -> bytes:
    """A line as `sha256sum` writes it."""
    return f"{hashlib.sha256(content).hexdigest()}  {name}".encode()


def _array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if is_fortran or dtype.kind not in "biuf":
        raise ValueError("an array does not hold plain numbers")
    array = np.frombuffer(content, dtype, math.prod(shape), stream.tell()).reshape(shape)
    return array.astype(dtype.newbyteorder("="))
