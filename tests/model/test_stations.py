import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kriglet.model.stations import Stations


def visits(stations, years, jitter, seed=0):
    rng = np.random.default_rng(seed)
    year, station = np.divmod(np.arange(stations * years), stations)
    return 1e5 * rng.random((stations, 2))[station] + rng.normal(0, jitter, (len(year), 2)), year, station


@given(st.integers(10, 200), st.integers(2, 40), st.sampled_from([0, 0.1, 3]), st.integers(0, 99))
def test_readings_of_one_station_are_recognised(stations, years, jitter, seed):
    sites, year, station = visits(stations, years, jitter, seed)
    found = Stations.recognised(sites, year)
    assert len(found.points) == stations == len(set(zip(found.of_row, station, strict=True)))
    np.testing.assert_array_equal(found.nearest(sites), found.points[found.of_row])


@pytest.mark.parametrize("years", [3, 10, 1000, 3000])
def test_sites_drawn_anew_are_no_stations(years):
    sites = np.random.default_rng(years).random((3000, 2))
    assert len(Stations.recognised(sites, np.arange(3000) % years).points) > 2980


def test_a_track_is_no_station():
    along = np.linspace(0, 60, 5000)
    sites = np.column_stack([along % 1, along / 60])
    assert len(Stations.recognised(sites, np.arange(5000)).points) == 5000


def test_close_sites_of_one_occasion_stay_apart():
    sites, year, _ = visits(30, 5, 0)
    assert len(Stations.recognised(np.r_[sites, sites + 1], np.r_[year, year]).points) == 60


def test_a_new_site_is_a_station_only_within_the_scatter_of_its_readings():
    sites, year, _ = visits(30, 8, 0.1)
    found = Stations.recognised(sites, year)
    np.testing.assert_array_equal(found.nearest(found.points + 0.01), found.points)
    np.testing.assert_array_equal(found.nearest(found.points + 5), found.points + 5)
