"""Raster files made and read with rasterio alone."""

import numpy as np
import rasterio

import kriglet as kg

UTM = "EPSG:32632"
KNOWN = {"covariance": kg.Matern(1, 150, 1.0), "nugget": 0.1, "check_scales": False}


def north_up(west, north, step):
    return rasterio.Affine(step, 0, west, 0, -step, north)


def write_tiff(path, values, transform, crs=UTM, nodata=None, **properties):
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, nodata) as file:
        file.write(bands)
        for name, value in properties.items():
            setattr(file, name, value)
    return path


def centres(file):
    """x and y of every cell, as GDAL places them."""
    rows, columns = np.indices(file.shape).reshape(2, -1)
    return (np.reshape(each, file.shape) for each in file.xy(rows, columns))
