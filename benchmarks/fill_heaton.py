"""Fill the clouds in the satellite image of Heaton et al. (2019), and score the hidden pixels.

Usage: python benchmarks/fill_heaton.py satellite.csv.gz    (columns lon, lat, train and truth, row by row)
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import kriglet as kg

table, shape = pd.read_csv(sys.argv[1]), (300, 500)
# The columns are named as degrees, but hold sinusoidal coordinates.
axes = {"y": table.lat.to_numpy()[:: shape[1]], "x": table.lon.to_numpy()[: shape[1]]}
cpu = time.process_time()
result = kg.fill(xr.DataArray(table.train.to_numpy().reshape(shape), axes))
cpu = time.process_time() - cpu

hidden = (table.train.isna() & table.truth.notna()).to_numpy()
error, se = (result["filled"].values.ravel() - table.truth)[hidden], result["se"].values.ravel()[hidden]
z = error / se
crps = se * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(result["filled"].comment)
print(
    f"RMSE {np.sqrt(np.mean(error**2)):.2f}, CRPS {crps.mean():.2f}, coverage {np.mean(np.abs(z) < 1.96):.3f}, "
    f"{cpu:.1f} s of CPU, peak memory {peak / 1e6:.0f} MB"
)
