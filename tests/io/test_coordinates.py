"""What names and reference systems say about coordinates."""

import geopandas
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.io.axes import east_and_north, names_degrees

KNOWN = {"covariance": kg.Matern(variance=1, range=100, smoothness=0.5), "nugget": 0.2, "check_scales": False}


@pytest.fixture
def sites():
    return pd.DataFrame(np.random.default_rng(0).random((30, 4)) * [3, 3, 200, 1], columns=["x", "y", "h", "v"])


@pytest.mark.parametrize(
    "names",
    [
        *("longitud latitud", "Longitud Latitud", "LONGITUDINE LATITUDINE", "Längengrad Breitengrad", "经度 纬度"),
        *("decimalLongitude decimalLatitude", "startLon startLat", "lon2 lat2", "XLONG XLAT", "Долгота Широта"),
        *("LONG_DD LAT_DD", "londd latdd", "경도 위도", "LONGNUM LATNUM", "INTPTLON INTPTLAT"),
    ],
)
def test_names_of_degrees(names):
    east, north = names.split()
    assert names_degrees([east, north])
    assert east_and_north([north, east]) == (east, north)


@pytest.mark.parametrize("names", ["x y", "longitudinal lateral", "along flat", "Länge Breite", "colony plate"])
def test_other_names(names):
    assert not names_degrees(names.split())


def test_grads_give_the_fit_of_the_same_places_in_degrees(sites, tmp_path):
    x, y = sites["x"], sites["y"] + 52
    in_grads = geopandas.GeoDataFrame(sites, geometry=geopandas.points_from_xy(x, y), crs=4807)
    in_degrees = sites.assign(lon=0.9 * x, lat=0.9 * y)
    kg.fit("v ~ 1", in_grads[5:], **KNOWN).save(tmp_path / "model")
    expected = kg.fit("v ~ 1", in_degrees[5:], coords=("lon", "lat"), **KNOWN).predict(in_degrees[:5])
    for new in (in_grads, in_grads.to_crs(4275)):
        pd.testing.assert_frame_equal(kg.load(tmp_path / "model").predict(new[:5]), expected)


def test_a_z_value_is_used_or_asked_about(sites):
    def points(z):
        return geopandas.GeoDataFrame(sites, geometry=geopandas.points_from_xy(sites["x"], sites["y"], z), crs=28992)

    with pytest.raises(kg.InputError, match=r"Z value that varies.*'geometry.z'"):
        kg.fit("v ~ 1", points(sites["h"]), **KNOWN)
    axes = ["geometry.x", "geometry.y", "geometry.z"]
    for z, formula, coords, columns in [
        (sites["h"], "v ~ 1", axes, "xyh"),
        (sites["h"], "v ~ 1", axes[:2], "xy"),
        (sites["h"], "v ~ geometry.z", None, "xy"),
        (np.zeros(30), "v ~ 1", None, "xy"),
    ]:
        found = kg.fit(formula, points(z)[5:], coords=coords, **KNOWN).predict(points(z)[:5].to_crs(3857))
        plain = kg.fit(formula.replace("geometry.z", "h"), sites[5:], coords=list(columns), **KNOWN)
        pd.testing.assert_frame_equal(found, plain.predict(sites[:5]), rtol=1e-3)


def test_a_domain_in_grads_is_refused():
    with pytest.raises(kg.InputError, match="another unit than degrees"):
        kg.Network(geopandas.GeoSeries.from_wkt(["LINESTRING (0 52, 0 53)"], crs=4807))
