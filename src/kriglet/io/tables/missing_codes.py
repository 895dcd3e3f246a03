"""Numbers such as -9999 that stand for a missing value: taking out the declared ones, and refusing the others."""

import re
from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Mask
from kriglet.errors import InputError
from kriglet.io.naming import describe_rows
from kriglet.io.tables.cells import distinct_texts, parse_number
from kriglet.io.tables.reading import Reading

# Runs of nines and their customary relatives, and the limits of integer types.
_CUSTOMARY = re.compile(
    r"-?(9{2,}(\.9+)?|9\.9{2,}|255|3276[78]|6553[45]|214748364[78]|4294967295)"
    r"|-(9{2,}[78]|\d9{3,}|9{3,}0+|8{3,}(\.8+)?|7{3,}(\.7+)?|6{3,}|1{4,}|2{4,}|3{4,}|4{4,}|5{4,}|999\.25|10{4,})"
    r"|8{4,}|7{4,}|10{9,}"
)
_HUGE = 1e15  # Programs fill with 1e20, 1e31, or the largest number of a type, and print it to any number of digits.
_MOST_HUGE_CODES, _SAMPLE_SIZE = 3, 1000


def without_codes(column: pd.Series, codes: Collection[str] | None, is_label: bool) -> pd.Series:
    """The column with missing values in place of the codes. A number matches however it is spelt."""
    if not codes:
        return column
    if column.dtype.kind in "iuf":
        coded = _are_codes(column.to_numpy(float, na_value=np.nan), codes)
    else:
        positions, texts = distinct_texts(column)
        numbers = np.array([_number(text) for text in texts])
        coded = np.append(np.isin(texts, list(codes)) | _are_codes(numbers, codes), False)[positions]
    if not coded.any():
        return column
    # Beside NaN, integers would become floats, which round long ids.
    return (column.convert_dtypes() if is_label and column.dtype.kind in "iu" else column).mask(coded)


def refuse_undeclared_codes(
    table: pd.DataFrame, labels: Collection[str], reading: Reading, fitted: Mapping[str, Floats] = MappingProxyType({})
) -> None:
    """`fitted` holds values of the fit's own columns, which show what is usual even for a single new site."""
    for name, values in _numeric_columns(table, labels):
        if not reading.denies_codes(name) and (found := _far_codes(values, fitted.get(name, np.empty(0)))):
            codes, others = found
            spelt = [_spelt(code) for code in codes]
            every = [*(text for text in reading.codes(name) or () if np.isfinite(_number(text))), *spelt]
            raise InputError(
                f"Column {name!r} has {' and '.join(spelt)} in {describe_rows(table.index, np.isin(values, codes))}, "
                f"far from its other values ({others[0]:.7g} to {others[-1]:.7g}). That looks like a code for a "
                f"missing value. If so, pass missing=[{', '.join(every)}] (--missing {' --missing '.join(every)}). "
                "If it is a real value, pass missing=[] (--missing '')."
            )


def usual_values(table: pd.DataFrame, labels: Collection[str]) -> dict[str, Floats]:
    """A small sample of each column of numbers, with its extremes."""
    columns, step = _numeric_columns(table, labels), 1 + len(table) // _SAMPLE_SIZE
    return {name: np.append(values[::step], [values.min(), values.max()]) for name, values in columns}


def _numeric_columns(table: pd.DataFrame, labels: Collection[str]) -> Iterator[tuple[str, Floats]]:
    for name, column in table.items():
        if name not in labels and column.dtype.kind in "iuf":
            yield name, column.to_numpy(float, na_value=np.nan)


def _far_codes(values: Floats, fitted: Floats) -> tuple[list[float], Floats] | None:
    """The customary codes that stand apart at either end of the values, and the distinct other values."""
    values = values[np.isfinite(values)]
    if not len(values) or not (_is_customary(values.min()) or _is_customary(values.max())):
        return None
    distinct, counts = np.unique(values, return_counts=True)
    if np.count_nonzero(np.abs(distinct) >= _HUGE) > _MOST_HUGE_CODES:
        return None  # The quantity itself is huge.
    low, high = 0, len(distinct)
    while low < high and _is_customary(distinct[low]):
        low += 1
    while low < high and _is_customary(distinct[high - 1]):
        high -= 1
    others = np.union1d(distinct[low:high], fitted)
    ends = [*range(low), *range(high, len(distinct))] if len(others) else []
    codes = [float(distinct[i]) for i in ends if _is_far(distinct[i], counts[i], others)]
    return (codes, others) if codes else None


def _is_far(code: float, count: int, others: Floats) -> bool:
    """The likelier it is that a measurement equals the code by chance, the wider the gap must be."""
    if others[0] <= code <= others[-1]:
        return False
    nearest = others[0] if code < others[0] else others[-1]
    gap, tail = abs(code - nearest), abs(nearest - np.median(others))
    is_short, is_repeated = abs(code) <= 255, count >= 3
    if abs(code) >= _HUGE:
        return abs(code) / 1e4 > np.abs(others).max()
    if len(others) == 1:
        return not is_short and gap > abs(nearest)  # A mask may hold only 0 and 255.
    if code <= -99 and others[0] >= 0 and gap > 2 * np.median(np.diff(others)):
        return True  # Nothing else is negative, and this is not just the next step of a grid.
    if is_short and code > 0:
        return gap > tail * (3 if is_repeated else 10)
    return gap > tail * (2 if not is_repeated else 1 if is_short or code > 0 else 0.5)


def _is_customary(value: float) -> bool:
    return abs(value) >= _HUGE or bool(_CUSTOMARY.fullmatch(_spelt(value)))


def _spelt(value: float) -> str:
    """Without the digits that single precision adds, which turns -999.9 into -999.9000244."""
    if abs(value) >= _HUGE:
        return f"{value:.7g}".replace("e+", "e")
    is_single = float(np.float32(value)) == value and not float(value).is_integer()
    return np.format_float_positional(np.float32(value) if is_single else value, trim="-")


def _number(text: str) -> float:
    return next((number for mark in ".," if (number := parse_number(text, mark)) is not None), np.nan)


def _are_codes(values: Floats, codes: Collection[str]) -> Mask:
    coded = np.zeros(len(values), dtype=bool)
    for code in map(_number, codes):
        if _HUGE <= abs(code) < np.inf:
            coded |= np.abs(values / code - 1) < 0.01  # People write -3.4e38 for -3.4028235e38.
        else:
            coded |= (values == code) | (values == float(np.float32(code)))
    return coded
