"""Matching the columns a user named, and naming rows and values in messages."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kriglet.errors import InputError

LINE = "line"


class FilePlaces(str):
    """The name of the index of a file's rows: what messages call a place in the file, and each row's number there.

    The index itself counts rows from 0, as pandas does. Its name stays with it through every selection of rows.
    """

    numbers: Sequence[int] | np.ndarray


def file_index(noun: str, numbers: Sequence[int] | np.ndarray) -> pd.Index:
    places = FilePlaces(noun)
    places.numbers = numbers
    return pd.RangeIndex(len(numbers), name=places)


def plain_index(index: pd.Index) -> pd.Index:
    """The index as users get it."""
    return index.rename(None) if isinstance(index.name, FilePlaces) else index


def folded(name: object) -> str:
    """A name without the differences that nobody means: letter case, stray spaces, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def locate_columns(header: Sequence[object], required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, int]:
    """Each name's position in the header. An exact spelling wins over one that differs in case or spaces."""
    spellings = [str(name).strip() for name in header]
    positions = {}
    for name in (*required, *optional):
        matches = [i for i, spelling in enumerate(spellings) if spelling == name]
        # A column that was asked for by its own spelling cannot also stand in for another: X is not x in "X ~ x".
        matches = matches or [
            i
            for i, spelling in enumerate(spellings)
            if folded(spelling) == folded(name) and spelling not in (*required, *optional)
        ]
        if len(matches) > 1:
            raise InputError(
                f"Columns {listing(i + 1 for i in matches)} are each named {name!r}. Rename all but one of them."
            )
        if matches:
            positions[name] = matches[0]
        elif name in required:
            present = listing((repr(spelling[:40]) for spelling in spellings if spelling), limit=20) or "none"
            raise InputError(f"There is no column {name!r}.{suggestion(name, spellings)} The columns are: {present}.")
    return positions


def check_offered(owner: str, options: Iterable[str], offered: Collection[str]) -> None:
    """Refuse an option that `owner`, the subject of the message, does not have."""
    if unknown := [name for name in options if name not in offered]:
        raise InputError(f"{owner} has no option {unknown[0]!r}. It takes {listing(offered) or 'none'}.")


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest candidate; empty if none is near."""
    spellings = {folded(candidate): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(folded(name), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def listing(items: Iterable[Any], limit: int = 5) -> str:
    """'a', 'a and b', 'a, b, c and 12 more'."""
    items = list(items)
    words = [str(item) for item in items[:limit]]
    if len(items) > limit:
        words.append(f"{len(items) - limit:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def describe_rows(index: pd.Index, positions: ArrayLike) -> str:
    """'rows 3 and 17' for a frame, by its index; 'lines 5 and 19' for a file."""
    labels = index[np.atleast_1d(np.asarray(positions))].tolist()
    if isinstance(index.name, FilePlaces):
        labels = [index.name.numbers[label] for label in labels]
    noun = "line" if index.name == LINE else "row"
    return f"{noun}{'' if len(labels) == 1 else 's'} {listing(labels)}"
