"""Time and peak memory for a map of ten million cells, with a covariate from a raster of the same size.

Usage: python benchmarks/large_map.py [.tif | .nc]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from harness import peak_megabytes

import kriglet as kg

HEIGHT, WIDTH, SITES = 2500, 4000, 50


def main(folder: Path, suffix: str) -> None:
    dem, output = folder / "dem.tif", folder / f"map{suffix}"
    heights = np.outer(np.sin(np.arange(HEIGHT) / 200), np.cos(np.arange(WIDTH) / 300)).astype(np.float32)
    transform = rasterio.Affine(1, 0, 0, 0, -1, HEIGHT)
    with rasterio.open(dem, "w", "GTiff", WIDTH, HEIGHT, 1, "EPSG:32632", transform, "float32", tiled=True) as file:
        file.write(heights, 1)

    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.random((SITES, 2)) * [WIDTH, HEIGHT], columns=["x", "y"])
    sites = kg.sample_rasters(sites, {"elev": dem}, coords=("x", "y"))
    sites["z"] = sites.elev + np.sin(sites.x / 700) + 0.1 * rng.standard_normal(SITES)
    fit = kg.fit("z ~ elev", sites, coords=("x", "y"), check_scales=False)

    start, cpu = time.perf_counter(), time.process_time()
    fit.predict_raster(dem, covariates={"elev": dem}, output=output)
    print(
        f"{HEIGHT * WIDTH:,} cells: {time.perf_counter() - start:.1f} s, {time.process_time() - cpu:.1f} s of CPU, "
        f"peak memory {peak_megabytes():.0f} MB, file {output.stat().st_size / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1] if len(sys.argv) > 1 else ".tif")
