"""Dates as people write them. Where a spelling has two meanings, the rest of the column must settle it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.io.naming import describe_rows, folded

_ISO = re.compile(r"\d{4}(-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?|\d{4}(T.*)?)")
_CLOCK = re.compile(r"[ ,t]+(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?([-+][\d:]{2,5})?$")
_FILLERS = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b|(?<=sep)t\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
# The shape of a date: y for four digits, n for another number, w for a word.
_ONLY_ORDER = {
    **{"ynn": "ymd", "ywn": "ymd", "nwy": "dmy", "nwn": "dmy", "wny": "mdy", "wnn": "mdy"},
    **{"wy": "my", "ny": "my", "yw": "ym", "yn": "ym"},
}
_DIRECTIVES = {"d": ["%d"], "m": ["%m", "%b", "%B"], "y": ["%Y", "%y"]}
_DOUBTFUL_YEARS = range(40, 69)  # 1955 or 2055
_NO_DATE = "is neither a number nor a date like the others"


class _Doubt(Exception):
    """A spelling, and what is wrong with it."""


def parse_dates(texts: pd.Series) -> pd.Series:
    """Moments in UTC, which is also the zone of those that name none."""
    codes, distinct = pd.factorize(texts)
    spellings = distinct.tolist()
    try:
        standard = _in_iso_form([text for text in spellings if not _ISO.fullmatch(text)])
        iso = pd.Series([standard.get(text, text) for text in spellings])
        # Apart, because pandas 2.2 lends the last offset that it saw to a time that has none.
        kinds = iso.groupby(iso.str.contains("T.*[-+]"))
        parsed = [pd.to_datetime(each, format="ISO8601", errors="coerce", utc=True) for _, each in kinds]
        moments = pd.concat(parsed).sort_index()
        if moments.hasnans:
            raise _Doubt(spellings[np.argmax(moments.isna())], _NO_DATE)
    except _Doubt as doubt:
        text, problem = doubt.args
        place = describe_rows(texts.index, np.argmax(texts == text))
        raise InputError(
            f"Column {texts.name!r} has {text[:40]!r} in {place}, which {problem}. Write dates as 2024-01-31."
        ) from None
    return moments.take(codes).set_axis(texts.index)


def _in_iso_form(spellings: Sequence[str]) -> dict[str, str]:
    clocks: dict[str, str] = {}
    styles: dict[tuple[tuple[str, ...], str], dict[str, list[str]]] = defaultdict(dict)
    for spelling in spellings:
        date, clocks[spelling] = _split_clock(folded(spelling))
        parts = re.findall(r"\d+|[^\W\d_]+", _FILLERS.sub(" ", date))
        # Dates in one style share an order; 01.02.2024 says nothing about the order in 01/02/2024.
        styles[_orders(parts, date), re.sub(r"[^-/.]", "", date)[:1]][spelling] = parts
    days = {text: day for (orders, _), style in styles.items() for text, day in _settle(style, orders).items()}
    return {spelling: f"{day:%Y-%m-%d}{clocks[spelling]}" for spelling, day in days.items()}


def _split_clock(text: str) -> tuple[str, str]:
    if not (match := _CLOCK.search(text)):
        return text, ""
    hour, rest, half, offset = match.groups("")
    return text[: match.start()], f"T{int(hour) % 12 + 12 * (half == 'p') if half else int(hour):02}{rest}{offset}"


def _orders(parts: Sequence[str], date: str) -> tuple[str, ...]:
    """The orders that the form of a date allows. A capital Y is a year first, which is unusual in this form."""
    shape = "".join("w" if not part.isdecimal() else "y" if len(part) == 4 else "n" for part in parts)
    if shape in ("nnn", "nny"):
        return "dmy", "mdy", "ymd" if "-" in date else "Ymd"
    return (_ONLY_ORDER[shape],) if shape in _ONLY_ORDER else ()


def _settle(style: dict[str, list[str]], orders: Sequence[str]) -> dict[str, pd.Timestamp]:
    """The one reading that makes a date of every spelling."""
    valid = {order: _days(style, order.lower()) for order in orders}
    whole = {order: days for order, days in valid.items() if len(days) == len(style)}
    if not whole:
        best = max(valid.values(), key=len, default={})
        raise _Doubt(next(text for text in style if text not in best), _NO_DATE)
    spans = {order: max(days.values()) - min(days.values()) for order, days in whole.items()}
    if "Ymd" in whole and any(span <= spans["Ymd"] for order, span in spans.items() if order != "Ymd"):
        del whole["Ymd"]  # The unusual order is a rival only if it brings the dates closer together.
    (order, days), *rivals = whole.items()
    for rival, others in rivals:
        if differing := [text for text in style if days[text] != others[text]]:
            rivalry = "the day or the month" if rival == "mdy" else "the year last or"
            raise _Doubt(differing[0], f"could have {rivalry} first")
    for text, parts in style.items():
        if int(parts[order.lower().index("y")]) in _DOUBTFUL_YEARS:
            raise _Doubt(text, "could be in either century")
    return days


def _days(style: dict[str, list[str]], order: str) -> dict[str, pd.Timestamp]:
    """The spellings that are dates in this order. pandas gets explicit formats, or it would swap day and month."""
    texts = pd.Series({text: " ".join(parts) for text, parts in style.items()})
    days: dict[str, pd.Timestamp] = {}
    for directives in product(*(_DIRECTIVES[field] for field in order)):
        found = pd.to_datetime(texts, format=" ".join(directives), errors="coerce").dropna()
        days |= found.to_dict()
        texts = texts.drop(found.index)
    return days
