"""The files that some work has read, which its outputs must not replace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kriglet.errors import InputError
from kriglet.io.containers import members
from kriglet.io.file_names import split_member
from kriglet.io.fingerprints import Fingerprint, fingerprints
from kriglet.io.gridded import is_xarray


@dataclass(frozen=True)
class Input:
    path: Path
    """Absolute, so that it holds after a change of the working directory."""
    members: tuple[str, ...]
    """The layers or sheets that may have been read. If there are none, the whole file was."""


Inputs = tuple[Input | Fingerprint, ...]

_protected: ContextVar[Inputs] = ContextVar("protected inputs", default=())


def inputs_of(*sources: object) -> Inputs:
    """The files behind paths, xarray objects and domains. Anything else, such as a frame, has none."""
    found: list[Input | Fingerprint] = []
    for source in sources:
        if isinstance(source, Input | Fingerprint):
            found.append(source)
        elif isinstance(source, str | os.PathLike):
            found.append(_input_at(source))
        elif is_xarray(source):  # After arithmetic, only the coordinates remember the file.
            grid: Any = source
            parts = [grid, *grid.coords.values(), *(_attribute(grid, "data_vars") or {}).values()]
            found += inputs_of(*{each.encoding.get("source") for each in parts})
        else:
            found += _attribute(source, "inputs") or ()
    return tuple(found)


def with_fingerprints(inputs: Inputs) -> Inputs:
    """The inputs, and what a saved model may know of them."""
    files = [each for each in inputs if isinstance(each, Input)]
    return (*inputs, *(found for each in files for found in fingerprints(each.path, *each.members)))


@contextmanager
def protecting(*sources: object) -> Iterator[None]:
    """Within the block, no output may replace these."""
    token = _protected.set(protected_inputs(*sources))
    try:
        yield
    finally:
        _protected.reset(token)


def protected_inputs(*sources: object) -> Inputs:
    """Those of the sources, and those of the enclosing `protecting` blocks."""
    return _protected.get() + inputs_of(*sources)


def _input_at(name: str | os.PathLike[str]) -> Input:
    path, member = split_member(name)
    read = [member]
    if not member:
        read = []
        with suppress(InputError, OSError):  # The reader reports what is wrong with the file.
            read = members(path)
    return Input(path.absolute(), tuple(read))


def _attribute(source: object, name: str) -> Any:
    """Only one that the class declares, since a frame offers its columns as attributes."""
    return getattr(source, name) if hasattr(type(source), name) else None
