"""Which rows a variogram pairs: those that differ in its own kind of lag, and in next to nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse, spatial
from scipy.sparse import csgraph

from kriglet.arrays import Floats, Integers
from kriglet.covariances.anisotropy import VERTICAL, levelled
from kriglet.covariances.parameters import TIME_RANGE, VARIANCE
from kriglet.covariances.process import Process
from kriglet.domains.layout import extent, spatial_order
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.tables.cells import is_flat

Along = Literal["space", "vertical", "hole", "time"]
_ALL_PAIRS_UP_TO = 2000  # rows
_SAMPLE_SIZE, _MOST_SAMPLES, _WIDENING = 128, 200, 4
_CLOSE, _THIN = 0.5, 1 / 20  # a window is at most this share of the range, and of the data's span
_CONE = np.tan(np.pi / 8)
_LONGEST_LINK = 3.5  # in the median distance from one sample to the next


@dataclass(frozen=True)
class Pairing:
    """Each entry stands for a row. Two pair up if they are in one stratum, and not both on the same side."""

    rows: Integers
    positions: Floats  # between which the lag is measured
    stratum: Integers
    timeless: Integers  # the strata if time did not count
    sides: Integers  # -1, 1, or 0 for none
    aside: Floats  # a pair's distance in these must not exceed its lag
    step: float | None = None  # if the lags are about whole multiples of one

    @classmethod
    def of(cls, model: Model, process: Process, along: Along, holes: Any = None) -> "Pairing":
        sites, count, replicate = model.sites, len(model.sites), model.observations.replicate
        main = max(process.components, key=lambda part: part[VARIANCE], default=None)
        length = process.length(main) if main else np.inf
        aside = np.empty((count, 0))
        keys: list[np.ndarray] = [replicate]
        if along in ("vertical", "hole") and not is_solid(model):
            raise InputError(f"A variogram along={along!r} needs three coordinates, of which the third varies.")
        if along == "time":
            if not process.has_time:
                raise InputError("A variogram along time needs a fit with time=.")
            positions = model.points[:, [process.dimension]]
            places = model.effects[0].places(model.points)
            cells = process.place(places)[:, : process.dimension] // (_CLOSE * length)
            keys += _where_recurring(model.stations.of_row[:, None], positions, cells)
        elif not is_solid(model):
            positions = sites
        else:
            across, vertical = np.delete(sites, 2, axis=1), process.stretches.get(VERTICAL, 1.0)
            if along == "space":
                heights = levelled(sites, process.stretches)[:, [2]]
                window = min(_CLOSE * length * vertical, _THIN * np.ptp(sites[:, 2]))
                positions, aside = across, heights / (vertical * _CONE)
                keys += _where_recurring(heights, across, (heights - heights.min()) // window)
            elif along == "vertical":
                window = min(_CLOSE * length, _THIN * extent(across)) or 1.0
                positions, aside = _heights(model), across * vertical / (_CONE * _unit_of_height(model))
                keys += _where_recurring(across, positions, (across - across.min(axis=0)) // window)
            else:
                is_upright = _recurs(across, sites[:, [2]])
                positions = _heights(model) if is_upright and holes is None else sites / _unit_of_height(model)
                keys += (
                    [_given_holes(model, holes)]
                    if holes is not None
                    else list(across.T)
                    if is_upright
                    else [_chains(sites)]
                )
        stratum = timeless = _numbered(keys)
        if process.has_time and along != "time":
            stratum = _numbered([timeless, time_steps(model, process)])
        step = None if along == "space" else _step(positions, stratum)
        return cls(np.arange(count), positions, stratum, timeless, np.zeros(count, dtype=np.intp), aside, step)

    def at_time_lag(self, steps: Floats, lag: int) -> "Pairing":
        """Pairs that are so many of the `time_steps` apart, where this one has them at one step."""
        if not lag:
            return self
        twice = np.tile(self.rows, 2)
        stratum = _numbered([self.timeless[twice], np.r_[steps, steps - lag]])
        sides = np.repeat([-1, 1], len(self.rows))
        return replace(
            self, rows=twice, positions=self.positions[twice], aside=self.aside[twice], stratum=stratum, sides=sides
        )

    def samples(self) -> Iterator[Integers]:
        """Sets of entries to pair up. From ever longer stretches of a space-filling curve, they serve every lag."""
        order = spatial_order(self.positions)
        order = order[np.argsort(self.stratum[order], kind="stable")]
        sizes = np.bincount(self.stratum)
        most = _ALL_PAIRS_UP_TO * (1 + self.sides.any())
        if np.square(sizes).sum() <= most**2 and len(sizes) <= most:
            yield from (some for some in np.split(order, np.cumsum(sizes)[:-1]) if len(some) > 1)
            return
        random, width = np.random.default_rng(0), _SAMPLE_SIZE
        count = min(_MOST_SAMPLES, _WIDENING * len(order) // _SAMPLE_SIZE)
        while True:
            for start in np.arange(count) * len(order) // count:
                yield order[(start + random.choice(width, _SAMPLE_SIZE, replace=False)) % len(order)]
            if width >= sizes.max():
                return
            width = min(_WIDENING * width, sizes.max())


def is_solid(model: Model) -> bool:
    """Whether the sites spread through a volume, and not over a surface."""
    return model.specification.domain.is_flat and model.sites.shape[1] > 2 and bool(np.ptp(model.sites[:, 2]))


def time_steps(model: Model, process: Process) -> Floats:
    """Each row's occasion, counted in the usual interval between them; or its window, if sites have their own times."""
    times = model.points[:, process.dimension]
    if not _recurs(times[:, None], np.delete(model.sites, 2, axis=1) if is_solid(model) else model.sites):
        main = max(process.components, key=lambda part: part[VARIANCE])
        return (times - times.min()) // (min(_CLOSE * main[TIME_RANGE], _THIN * np.ptp(times)) or 1.0)
    distinct, occasion = np.unique(times, return_inverse=True)
    gaps = np.diff(distinct)
    return np.r_[0, np.rint(gaps / np.median(gaps)).clip(1).cumsum()][occasion] if len(gaps) else times


def _unit_of_height(model: Model) -> float:
    """That of the third coordinate, in the sites' own."""
    return 1e-3 if model.specification.domain.geographic else 1.0


def _heights(model: Model) -> Floats:
    return model.observations.coordinates[:, [2]]


def _numbered(keys: list[Any]) -> Integers:
    return pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys)))).ngroup().to_numpy()


def _recurs(values: Floats, positions: Floats) -> bool:
    """Whether most rows share their values exactly with a row at another position."""
    return bool(
        (pd.Series(_numbered(list(positions.T))).groupby(_numbered(list(values.T))).transform("nunique") > 1).mean()
        > 0.5
    )


def _where_recurring(values: np.ndarray, positions: Floats, windows: Floats) -> list[Floats]:
    """Keys that are equal only at equal values, if that leaves pairs, and otherwise within a window."""
    return list((values if _recurs(values, positions) else windows).T)


def _step(positions: Floats, stratum: Integers) -> float | None:
    """The usual lag from a row to the next in its stratum, if most have about that."""
    along = positions[:, -1]
    order = np.lexsort((along, stratum))
    gaps = np.linalg.norm(np.diff(positions[order], axis=0), axis=1)[np.diff(stratum[order]) == 0]
    if not len(gaps := gaps[gaps > 0]):
        return None
    is_usual = np.abs(gaps / np.median(gaps) - 1) < 0.15  # Months differ in length.
    return float(gaps[is_usual].mean()) if is_usual.mean() >= 0.5 else None


def _chains(sites: Floats) -> Integers:
    """The holes, as chains of samples that are much closer to each other than to any others."""
    distinct, of_row = np.unique(sites, axis=0, return_inverse=True)
    distances, near = spatial.KDTree(distinct).query(distinct, [2, 3, 4])
    first, rank = np.nonzero(distances <= _LONGEST_LINK * np.median(distances[:, 0]))
    links = sparse.coo_array((np.ones(len(first)), (first, near[first, rank])), (len(distinct),) * 2)
    chain = csgraph.connected_components(links, directed=False)[1]
    # Along a line a sample lies between its two nearest, which it seldom does among scattered sites.
    before, after = (distinct[near[:, k].clip(max=len(distinct) - 1)] - distinct for k in (0, 1))
    if np.median(np.abs(np.vecdot(before, after)) / distances[:, :2].prod(axis=1)) < 0.9:
        raise InputError("The sites do not lie along holes. Label them with holes=, or use along='vertical'.")
    return chain[of_row]


def _given_holes(model: Model, labels: Any) -> Integers:
    """A Series is matched to the rows by its index, and anything else by position."""
    rows = model.observations.rows
    if isinstance(labels, pd.Series) and labels.index.is_unique:
        labels = labels.reindex(rows)
    if isinstance(labels, str) or not is_flat(labels) or len(labels) != len(rows) or pd.isna(np.asarray(labels)).any():
        raise InputError(f"holes must hold a label for each of the {len(rows):,} rows used, as data['hole'] does.")
    return pd.factorize(np.asarray(labels))[0]
