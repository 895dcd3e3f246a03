"""Fill the clouds in the satellite image of Heaton et al. (2019), and score the hidden pixels.

Usage: python benchmarks/fill_heaton.py satellite.csv.gz    (columns lon, lat, train and truth, row by row)
"""

import sys
import time

import pandas as pd
import xarray as xr
from harness import peak_megabytes

import kriglet as kg

table, shape = pd.read_csv(sys.argv[1]), (300, 500)
# The columns are named as degrees, but hold sinusoidal coordinates.
axes = {"y": table.lat.to_numpy()[:: shape[1]], "x": table.lon.to_numpy()[: shape[1]]}
cpu = time.process_time()
result = kg.fill(xr.DataArray(table.train.to_numpy().reshape(shape), axes))
cpu = time.process_time() - cpu

hidden = (table.train.isna() & table.truth.notna()).to_numpy()
mean, se = (result[name].values.ravel()[hidden] for name in ("filled", "se"))
scores = kg.score(table.truth.to_numpy()[hidden], mean, se)
print(result["filled"].comment)
print(
    f"RMSE {scores['rmse']:.2f}, CRPS {scores['crps']:.2f}, coverage {scores['coverage']:.3f}, "
    f"{cpu:.1f} s of CPU, peak memory {peak_megabytes():.0f} MB"
)
