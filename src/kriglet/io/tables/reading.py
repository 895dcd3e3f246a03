"""What a user says about how a table is written: its codes for missing values, and its encoding."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.naming import folded, suggestion
from kriglet.io.tables.cells import MISSING_MARKS

Code = str | float
Missing = Code | Collection[Code] | Mapping[str, Code | Collection[Code]] | None
_EVERY_COLUMN = ""


@dataclass(frozen=True)
class Reading:
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The codes, as text, by the column's name. Those under the empty name hold for every column."""
    encoding: str | None = None
    of_fit: "Reading | None" = None
    """For new sites, what was said of the fit's data. It holds where nothing is said of them."""
    levels: frozenset[str] = frozenset()
    """For new sites, the fit's labels. Even one that is spelt NA is then no missing value."""
    model_columns: tuple[str, ...] = ()
    """For new sites, the columns of the fit, which may have codes although this table lacks them."""

    @classmethod
    def of(cls, missing: Missing, encoding: str | None) -> "Reading":
        """From the arguments of a public call."""
        if encoding is not None:
            try:
                "".encode(encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(f"encoding must be a name such as 'cp1250' or 'utf-8'; got {encoding!r}.") from None
        by_column = {} if missing is None else missing if isinstance(missing, Mapping) else {_EVERY_COLUMN: missing}
        return cls({folded(name): _as_texts(codes) for name, codes in by_column.items()}, encoding)

    @property
    def encoding_of_fit(self) -> str | None:
        return self.of_fit.encoding if self.of_fit else None

    def check_columns(self, header: Iterable[object]) -> None:
        """Refuse codes for a column that the table does not have, since a misspelt name would leave them in place."""
        if named := self.missing.keys() - {_EVERY_COLUMN, *(self.of_fit.missing if self.of_fit else ())}:
            columns = [*map(str, header), *self.model_columns]
            for name in sorted(named - set(map(folded, columns))):
                raise InputError(f"missing names {name!r}, but there is no such column.{suggestion(name, columns)}")

    def codes(self, column: str) -> tuple[str, ...] | None:
        """None if nothing was said of this column."""
        stated = self._stated(column)
        return self.of_fit.codes(column) if stated is None and self.of_fit else stated

    def marks(self, column: str) -> frozenset[str]:
        """The texts that stand for a missing label in a file."""
        codes = self.codes(column)
        return MISSING_MARKS - self.levels if codes is None else frozenset({"", *codes})

    def denies_codes(self, column: str) -> bool:
        """Whether the user vouches for every number in this column of this very table."""
        return self._stated(column) == ()

    def _stated(self, column: str) -> tuple[str, ...] | None:
        return self.missing.get(folded(column), self.missing.get(_EVERY_COLUMN))


AS_USUAL = Reading()


def _as_texts(codes: Any) -> tuple[str, ...]:
    listed = list(codes) if pd.api.types.is_list_like(codes) else [codes]
    if not all(isinstance(code, str | numbers.Real) and not isinstance(code, bool) for code in listed):
        raise InputError(f"missing must list numbers or texts, as in missing=[-9999, 'n.d.']; got {codes!r}.")
    return tuple(text for code in listed if (text := str(code).strip()))
