"""The one replicate and time that a map shows."""

import numpy as np

from kriglet.arrays import Mask
from kriglet.formula.design_info import DesignInfo, NewSites
from kriglet.formula.observations import Observations
from kriglet.io.tables.times import spelt_time

_LEAST_SHARE_OF_SITES = 0.2  # that one time must have, to stand for the data


def time_slice(info: DesignInfo, rows: NewSites | Observations) -> Mask:
    """The rows of the fullest replicate; and of its fullest time, unless sites were visited at different times."""
    shown = rows.replicate == _commonest(rows.replicate)
    if not info.time:
        return shown
    at_once = shown & (rows.features[:, 0] == _commonest(rows.features[shown, 0]))
    sites = len(np.unique(rows.coordinates[shown], axis=0))
    return at_once if at_once.sum() >= _LEAST_SHARE_OF_SITES * sites else shown


def slice_label(info: DesignInfo, rows: NewSites | Observations, shown: Mask) -> str:
    """The end of a title, which names the replicate and time of the rows that are shown."""
    words = []
    if info.replicate:
        code = rows.replicate[shown][0]
        words.append(f"{info.replicate} = {info.replicate_labels[code]}" if code >= 0 else f"a new {info.replicate}")
    if info.time:
        ends = (float(each(rows.features[shown, 0])) for each in (np.min, np.max))
        times = dict.fromkeys(spelt_time(each, info.has_dates, info.calendar) for each in ends)
        words.append(f"{info.time} = {' to '.join(times)}")
    return f" ({', '.join(words)})" if words else ""


def middle_row(data: Observations) -> int:
    """A row whose replicate and time a grid takes."""
    shown = np.flatnonzero(time_slice(data.info, data))
    return int(shown[np.argsort(data.features[shown, 0])[len(shown) // 2]] if data.info.time else shown[0])


def _commonest(values: np.ndarray) -> float:
    """The last of those that tie."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts == counts.max()][-1]
