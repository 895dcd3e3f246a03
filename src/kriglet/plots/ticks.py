"""Ticks that keep their labels apart. This module imports matplotlib."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

_MOST = 4
_DIGIT, _GAP = 0.64, 1.3  # in units of the font's size


class SpacedLocator(MaxNLocator):
    """For a horizontal axis. A map's frame gets its width only when it is drawn, and coordinates have many digits."""

    def __init__(self, ax: Axes) -> None:
        super().__init__(_MOST, steps=[1, 2, 2.5, 5, 10], min_n_ticks=1)
        self._ax = ax

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        points = self._ax.bbox.width * 72 / self._ax.figure.dpi
        size = self._ax.xaxis.get_major_ticks(1)[0].label1.get_fontproperties().get_size_in_points()
        for count in range(_MOST, 0, -1):
            self.set_params(nbins=count)
            ticks = super().tick_values(vmin, vmax)
            digits = max(len(f"{each:.10g}") for each in ticks)
            if len(ticks) < 2 or points * abs((ticks[1] - ticks[0]) / (vmax - vmin or 1)) >= size * (
                _DIGIT * digits + _GAP
            ):
                break
        return ticks
