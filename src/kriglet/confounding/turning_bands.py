"""A Matérn field and its filtered image as sums of plane waves, at a cost linear in the sites.

The waves on one line share a direction and are harmonics of one frequency, so an FFT tabulates their sum.
The lines' fundamentals are spread evenly in log frequency. Every scale, down to the closest pair of sites,
thus has as many waves as any other, and the gain acts on each wave exactly.
"""

import numpy as np
from scipy import fft, special
from scipy.spatial import KDTree

from kriglet.arrays import Floats
from kriglet.confounding.true_gains import TrueGain
from kriglet.linalg.lanes import LANES, Lanes, aligned_zeros, filled, lanes_of
from kriglet.runtime.compilation import compiled, compiled_part
from kriglet.runtime.threads import parallel_map, spans

_LINE_STEP = np.log(2) / 48  # between fundamentals; each frequency then comes from 240 directions
_HARMONICS = np.arange(16, 512)
_SHARES = 1 / _HARMONICS / (1 / _HARMONICS).sum()
# A line's table holds a Taylor polynomial for each cell, which gives the shortest wave to 1e-8.
_CELLS, _TERMS = 4096, LANES
_TAYLOR = (2j * np.pi * _HARMONICS[:, None] / _CELLS) ** np.arange(_TERMS) / special.factorial(np.arange(_TERMS))
_LINES_AT_ONCE = 16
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
        points, cells_per_unit = (
            np.pad(each, ((0, 0), (0, 3 - self._dimension))) for each in (self._points, cells_per_unit)
        )
        values = rng.standard_normal((len(self._points), len(self._white_root))) @ self._white_root
        for lines in spans(len(fundamentals), _LINES_AT_ONCE):
            tables = self._tabulate(fundamentals[lines], rng)

            def add(some: slice, tables: Floats = tables, lines: slice = lines) -> None:
                room = aligned_zeros(5, _TERMS)  # the bits of each term's power, then the sums
                room[:3] = np.arange(_TERMS) >> np.arange(3)[:, None] & 1
                _add_lines(tables, cells_per_unit[lines], points[some], values[some], room)

            parallel_map(add, spans(len(values), 2**15))
        return values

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
        """Of shape (lines, cells, versions, terms)."""
        frequencies = np.outer(fundamentals, _HARMONICS)
        # Only phases are random: random amplitudes would make a fine scale's power vary more than a Gaussian field's.
        waves = np.sqrt(_SHARES / 2) * np.exp(2j * np.pi * rng.random(frequencies.shape))
        waves = (waves * (frequencies < self._highest))[..., None] * self._amplitudes(frequencies)
        spectrum = np.zeros((_CELLS // 2 + 1, waves.shape[-1], _TERMS), dtype=complex)
        tables = aligned_zeros(len(waves), _CELLS, *spectrum.shape[1:])
        for table, line in zip(tables, waves, strict=True):  # one at a time, to stay in the cache
            spectrum[_HARMONICS] = line[..., None] * _TAYLOR[:, None]
            table[:] = fft.irfft(spectrum, axis=0, norm="forward")
        return tables

    def _directions(self, rng: np.random.Generator) -> Floats:
        turn, height = ((np.outer(np.arange(len(self._log_fundamentals)), _EVEN_STEPS) + rng.random(2)) % 1).T
        if self._dimension == 1:
            return np.ones((len(turn), 1))
        if self._dimension == 2:
            return np.column_stack([np.cos(np.pi * turn), np.sin(np.pi * turn)])
        ring = np.sqrt(1 - height**2)
        return np.column_stack([ring * np.cos(2 * np.pi * turn), ring * np.sin(2 * np.pi * turn), height])


@compiled
def _add_lines(tables: Floats, cells_per_unit: Floats, points: Floats, values: Floats, room: Floats) -> None:
    """A cell's terms fill a vector. They are added up across lines first, and across the vector once."""
    pieces, versions, lanes = lanes_of(tables), values.shape[1], lanes_of(room)
    one, two, four = lanes[0], lanes[1], lanes[2]
    for site in range(len(points)):
        field = image = filled(0.0)
        for line in range(len(tables)):
            position = 0.0
            for axis in range(3):
                position += points[site, axis] * cells_per_unit[line, axis]
            nearest = np.rint(position)
            first = (line * _CELLS + (np.int64(nearest) & (_CELLS - 1))) * versions
            offset = filled(position - nearest)
            square = offset * offset
            powers = _or_one(offset, one) * _or_one(square, two) * _or_one(square * square, four)
            field += powers * pieces[first]
            image += powers * pieces[first + versions - 1]
        lanes[3], lanes[4] = field, image
        for version in range(versions):
            total = 0.0
            for term in range(_TERMS):
                total += room[3 + version, term]
            values[site, version] += total


@compiled_part
def _or_one(value: Lanes, mask: Lanes) -> Lanes:
    return value * mask + (1.0 - mask)
