"""What a caller asks of a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from kriglet.io.naming import folded, locate_columns
from kriglet.io.tables.missing_codes import without_codes
from kriglet.io.tables.reading import Reading


@dataclass(frozen=True)
class Request:
    required: Sequence[str]
    optional: Sequence[str]
    labels: Collection[str]
    """The columns that stay text, even if they spell numbers."""
    keep_others: bool
    reading: Reading

    def locate(self, header: Sequence[object]) -> dict[str, int]:
        return locate_columns(header, self.required, self.optional)

    def without_codes(self, column: pd.Series, name: str) -> pd.Series:
        """The column under the name that was asked for, with missing values in place of its codes."""
        return without_codes(column.rename(name), self.reading.codes(name), name in self.labels)

    def header_merit(self, cells: Sequence[str]) -> tuple[bool, int, int]:
        """Whether a row has all required names; how many wanted ones it has; and its width, if it lacks some."""
        names = set(map(folded, cells))
        complete = bool(self.required) and self._folded_required <= names
        return complete, len(names & self.folded_names), 0 if complete else len(names)

    @cached_property
    def folded_names(self) -> set[str]:
        return self._folded_required | set(map(folded, self.optional))

    @cached_property
    def _folded_required(self) -> set[str]:
        return set(map(folded, self.required))
