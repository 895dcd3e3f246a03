"""Recognising a file by its content, so that a saved model can protect its data without saying where that lies."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kriglet.io.naming import folded

_BYTES_AT_EACH_END = 2**20


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    """That of the file's size and two ends, and of the name of the layer or sheet if it stands for only one."""

    def matches(self, file: Path, member: str = "") -> bool:
        """Whether writing this member, or else the whole file, would replace what was read."""
        return self in fingerprints(file, member)[-1:]


def fingerprints(file: Path, *members: str) -> list[Fingerprint]:
    """One for the whole file, and one for each of the members. There are none for a folder or a pipe."""
    if file.suffix.lower() == ".shp":  # Predictions at the same sites have the same .shp, but another table.
        file = file.with_suffix(".dbf" if file.suffix.islower() else ".DBF")
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                ends, size = opened.read(_BYTES_AT_EACH_END), opened.seek(0, os.SEEK_END)
                opened.seek(max(len(ends), size - _BYTES_AT_EACH_END))
                ends += opened.read()
            names = dict.fromkeys(map(folded, ("", *members)))
            return [Fingerprint(hashlib.sha256(ends + f"{size}:{name}".encode()).hexdigest()) for name in names]
    return []
