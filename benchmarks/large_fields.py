"""Millions of sites with known parameters, simulated exactly by circulant embedding (Wood and Chan, 1994).

The sites are a random share of the cells of a fine grid. No code of kriglet's takes part.
"""

import math

import numpy as np
import pandas as pd
from scipy import fft, special

TRUTH = {"variance": 1.0, "range": 0.004, "smoothness": 1.2, "nugget": 0.05}
SLOPES = {"Intercept": 1.0, "smooth": 2.0, "white": -0.5}
_SHARE_OF_CELLS, _RANGES_OF_PADDING = 0.4, 40


def matern_on_grid(side: int, range_: float, smoothness: float, random: np.random.Generator) -> np.ndarray:
    """A field of variance 1 on side by side cells of the unit square."""
    half = fft.next_fast_len(math.ceil(side * (1 + _RANGES_OF_PADDING * range_) / 2), real=True)
    reach = min(half + 1, math.ceil(_RANGES_OF_PADDING * range_ * side))
    scaled = np.hypot(*np.ogrid[:reach, :reach]).clip(1e-30) / (side * range_)
    correlation = np.zeros((half + 1, half + 1))
    correlation[:reach, :reach] = 2 * (scaled / 2) ** smoothness * special.kv(smoothness, scaled)
    spectrum = fft.dctn(correlation / special.gamma(smoothness), type=1)
    assert spectrum.min() > 0
    noise = fft.rfft2(random.standard_normal((2 * half, 2 * half)))
    noise *= np.sqrt(np.vstack([spectrum, spectrum[-2:0:-1]]))
    return fft.irfft2(noise)[:side, :side]


def simulate(sites: int, new_sites: int = 0, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Data for `z ~ smooth + white`, and further rows to predict."""
    random, count = np.random.default_rng(seed), sites + new_sites
    side = math.ceil(math.sqrt(count / _SHARE_OF_CELLS))
    down, across = np.divmod(random.permutation(side**2)[:count], side)
    table = pd.DataFrame({"x": across / side, "y": down / side, "white": random.standard_normal(count)})
    table["smooth"] = matern_on_grid(side, 0.01, 1.0, random)[down, across]
    field = matern_on_grid(side, TRUTH["range"], TRUTH["smoothness"], random)[down, across]
    error = math.sqrt(TRUTH["variance"]) * field + random.normal(0, math.sqrt(TRUTH["nugget"]), count)
    table["z"] = SLOPES["Intercept"] + SLOPES["smooth"] * table["smooth"] + SLOPES["white"] * table["white"] + error
    return table[:sites], table[sites:].reset_index(drop=True)
