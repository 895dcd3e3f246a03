"""A Matérn field and its filtered image as sums of plane waves, at a cost linear in the sites.

The waves on one line share a direction and are harmonics of one frequency, so an FFT tabulates their sum.
The lines' fundamentals are spread evenly in log frequency. Every scale, down to the closest pair of sites,
thus has as many waves as any other, and the gain acts on each wave exactly.
"""

import numpy as np
from scipy import fft, special
from scipy.spatial import KDTree

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES, advance, aligned_zeros, filled, gather, lanes_of
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans
from kriglet.scenarios.true_gains import TrueGain

_LINE_STEP = np.log(2) / 48  # between fundamentals; each frequency then comes from 240 directions
_HARMONICS = np.arange(16, 512)
_SHARES = 1 / _HARMONICS / (1 / _HARMONICS).sum()
# A line's table holds a Taylor polynomial for each cell, which gives the shortest wave to 1e-8.
_CELLS, _TERMS = 4096, 8
_TAYLOR = (2j * np.pi * _HARMONICS[:, None] / _CELLS) ** np.arange(_TERMS) / special.factorial(np.arange(_TERMS))
_LINES_AT_ONCE, _SITES_AT_ONCE, _BATCH = 16, 2**14, 128
_NEGLECTED_BROAD_VARIANCE = 1e-5
_EVEN_STEPS = np.array([0.6180339887498949, 0.4142135623730951])  # irrational, so directions never bunch


class TurningBands:
    """Draws at distinct points with variance 1. Over the draws, the covariance is the Matérn's."""

    def __init__(self, points: Floats, range_: float, smoothness: float, gain: TrueGain | None) -> None:
        self._points, self._range, self._smoothness, self._gain = points, range_, smoothness, gain
        self._dimension = points.shape[1]
        closest = KDTree(points, balanced_tree=False).query(points, [2])[0].min()
        # Shorter waves than this are white noise to every pair of sites.
        self._highest = 100 / np.clip(closest, 1e-10 * range_, range_)
        broadest = max(range_, float(np.ptp(points, axis=0).max()))
        lowest = _NEGLECTED_BROAD_VARIANCE ** (1 / self._dimension) / broadest
        self._log_fundamentals = np.arange(
            np.log(lowest / _HARMONICS[-1]), np.log(self._highest / _HARMONICS[0]), _LINE_STEP
        )
        beyond = self._amplitudes(self._highest * np.exp(_LINE_STEP * np.arange(0.5, 6000)))
        self._white_root = np.linalg.qr(beyond, mode="r")

    def draw(self, rng: np.random.Generator, replicates: int) -> Floats:
        """Of shape (versions, points, replicates): the field, then its image if there is a gain."""
        return np.stack([self._draw_once(rng).T for _ in range(replicates)], axis=-1)

    def _draw_once(self, rng: np.random.Generator) -> Floats:
        fundamentals = np.exp(self._log_fundamentals + _LINE_STEP * rng.random())
        cells_per_unit = self._directions(rng) * (fundamentals * _CELLS / (2 * np.pi))[:, None]
        cells_per_unit = np.pad(cells_per_unit, ((0, 0), (0, 3 - self._dimension)))
        white = rng.standard_normal((len(self._points), len(self._white_root))) @ self._white_root
        points, values = _in_batches(self._points, 3), _in_batches(white, white.shape[1])
        for lines in spans(len(fundamentals), _LINES_AT_ONCE):
            tables = self._tabulate(fundamentals[lines], rng)

            def add(some: slice, tables: Floats = tables, lines: slice = lines) -> None:
                _add_lines(tables, cells_per_unit[lines], points[some], values[some], aligned_zeros(_BATCH))

            parallel_map(add, spans(len(values), _SITES_AT_ONCE // _BATCH))
        return values.transpose(0, 2, 1).reshape(-1, white.shape[1])[: len(white)]

    def _amplitudes(self, frequencies: Floats) -> Floats:
        """The standard deviation in one step of log frequency, and the same times the gain, on a last axis."""
        half, log_squared = self._dimension / 2, 2 * np.log(self._range * frequencies)
        log_density = half * log_squared - (self._smoothness + half) * np.logaddexp(0, log_squared)
        sd = np.sqrt(2 * _LINE_STEP / special.beta(half, self._smoothness)) * np.exp(log_density / 2)
        if self._gain is None:
            return sd[..., None]
        with np.errstate(over="ignore"):
            return np.stack([sd, sd * np.nan_to_num(self._gain(frequencies, self._dimension), posinf=0)], axis=-1)

    def _tabulate(self, fundamentals: Floats, rng: np.random.Generator) -> Floats:
        """Of shape (lines, cells, versions times terms)."""
        frequencies = np.outer(fundamentals, _HARMONICS)
        # Only phases are random: random amplitudes would make a fine scale's power vary more than a Gaussian field's.
        waves = np.sqrt(_SHARES / 2) * np.exp(2j * np.pi * rng.random(frequencies.shape))
        waves = (waves * (frequencies < self._highest))[..., None] * self._amplitudes(frequencies)
        spectrum = np.zeros((_CELLS // 2 + 1, waves.shape[-1], _TERMS), dtype=complex)
        tables = aligned_zeros(len(waves), _CELLS, *spectrum.shape[1:])
        for table, line in zip(tables, waves, strict=True):  # one at a time, to stay in the cache
            spectrum[_HARMONICS] = line[..., None] * _TAYLOR[:, None]
            table[:] = fft.irfft(spectrum, axis=0, norm="forward")
        return tables.reshape(len(waves), _CELLS, -1)

    def _directions(self, rng: np.random.Generator) -> Floats:
        turn, height = ((np.outer(np.arange(len(self._log_fundamentals)), _EVEN_STEPS) + rng.random(2)) % 1).T
        if self._dimension == 1:
            return np.ones((len(turn), 1))
        if self._dimension == 2:
            return np.column_stack([np.cos(np.pi * turn), np.sin(np.pi * turn)])
        ring = np.sqrt(1 - height**2)
        return np.column_stack([ring * np.cos(2 * np.pi * turn), ring * np.sin(2 * np.pi * turn), height])


@compiled
def _add_lines(tables: Floats, cells_per_unit: Floats, points: Floats, values: Floats, offsets: Floats) -> None:
    """Points and values come in batches, with the site last. `offsets` is room for one batch."""
    cells, versions = np.empty(_BATCH, dtype=np.int64), values.shape[1]
    for line in range(len(tables)):
        table, (east, north, up) = tables[line], cells_per_unit[line]
        for batch in range(len(points)):
            for site in range(_BATCH):
                position = points[batch, 0, site] * east + points[batch, 1, site] * north + points[batch, 2, site] * up
                nearest = np.rint(position)
                cells[site], offsets[site] = np.int64(nearest) & (_CELLS - 1), position - nearest
            for version in range(versions):
                totals = advance(lanes_of(values), (batch * versions + version) * (_BATCH // LANES))
                for some in range(_BATCH // LANES):
                    total, offset = filled(0.0), lanes_of(offsets)[some]
                    for term in range(_TERMS):
                        total = total * offset + gather(table, cells, some, (version + 1) * _TERMS - 1 - term)
                    totals[some] += total


def _in_batches(rows: Floats, width: int) -> Floats:
    """Padded with zeros to `width` columns and to whole batches, as (batches, columns, sites)."""
    batches = aligned_zeros(-(-len(rows) // _BATCH), width, _BATCH)
    padded = np.pad(rows, ((0, -len(rows) % _BATCH), (0, width - rows.shape[1])))
    batches[:] = padded.reshape(-1, _BATCH, width).transpose(0, 2, 1)
    return batches
