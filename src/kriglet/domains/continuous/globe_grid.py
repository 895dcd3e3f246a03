"""The heat kernel on the whole globe, where it damps each spherical harmonic. It stands in for a `HeatGrid`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import fft, ndimage, special

from kriglet.arrays import Floats
from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.geometry.space import EARTH_CENTRE

_OVERSAMPLING = 2  # of the grid from which a quintic spline reads the result
_NEGLIGIBLE = 1e-12


class GlobeGrid:
    """Gauss's latitudes and even longitudes, which resolve the harmonics below `degree`."""

    def __init__(self, degree: int) -> None:
        self._degree, self.step = degree, np.pi * EARTH_RADIUS / degree
        self._heights, self._weights = special.roots_legendre(degree)
        self.least_time = 0.75 * self.step**2

    def nodes(self) -> Floats:
        height, longitude = np.meshgrid(
            self._heights, np.pi * np.arange(2 * self._degree) / self._degree, indexing="ij"
        )
        ring = np.sqrt(1 - height**2)
        directions = np.stack([ring * np.cos(longitude), ring * np.sin(longitude), height], axis=-1)
        return EARTH_CENTRE + EARTH_RADIUS * directions.reshape(-1, 3)

    def filter(self, times: Floats, targets: Floats, is_reused: bool = False) -> Callable[[Floats, Floats], None]:
        """As `HeatGrid.filter`."""
        return partial(self._blur, times, targets)

    def _blur(self, times: Floats, targets: Floats, values: Floats, out: Floats) -> None:
        degree, half = self._degree, _OVERSAMPLING * self._degree
        rings = fft.rfft(values.reshape(degree, -1), norm="forward").T * self._weights
        spectra = np.zeros((len(times), degree, half + 1), dtype=complex)
        fine = _legendre(degree, np.cos(np.pi * np.arange(half + 1) / half))
        for k, (at_nodes, at_fine) in enumerate(zip(_legendre(degree, self._heights), fine, strict=True)):
            harmonics = (at_nodes * rings[: k + 1]).sum(axis=1)[:, None] * at_fine
            for spectrum, gain in zip(spectra, np.exp(-k * (k + 1) * times / EARTH_RADIUS**2), strict=True):
                if gain > _NEGLIGIBLE:
                    spectrum[: k + 1] += gain * harmonics

        x, y, z = (targets - EARTH_CENTRE).T
        places = np.array([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)]) * half / np.pi
        for column, spectrum in zip(out.T, spectra, strict=True):
            field = fft.irfft(spectrum.T, 2 * half, norm="forward")
            # Going on over the pole makes the field periodic in latitude too.
            doubled = np.vstack([field, np.roll(field[-2:0:-1], half, axis=1)])
            column[:] = ndimage.map_coordinates(doubled, places, order=5, mode="grid-wrap")


def _legendre(degree: int, heights: Floats) -> Iterator[Floats]:
    """For each degree in turn, the orthonormal associated Legendre functions of all its orders."""
    previous, current = np.empty((0, len(heights))), np.full((1, len(heights)), np.sqrt(0.5))
    for k in range(1, degree + 1):
        yield current
        orders = np.arange(k)[:, None]
        following = heights * current
        following[:-1] -= np.sqrt(((k - 1) ** 2 - orders[:-1] ** 2) / (4 * (k - 1) ** 2 - 1)) * previous
        following *= np.sqrt((4 * k**2 - 1) / (k**2 - orders**2))
        highest = np.sqrt((1 + 0.5 / k) * (1 - heights**2)) * current[-1]
        previous, current = current, np.vstack([following, highest * (np.abs(highest) > 1e-250)])
