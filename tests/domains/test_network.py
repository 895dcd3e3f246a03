import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csgraph

from kriglet import InputError
from kriglet.domains.network.network import Network

XY = ("x", "y")
CROSS = [[[-1, 0], [0, 0], [1, 0]], [[0, -1], [0, 0], [0, 1]]]


def count_pieces(elements):
    return csgraph.connected_components(elements.consistent_mass())[0]


def test_a_loop_of_many_short_lines_has_the_circles_eigenvalues(spectrum):
    turn = np.linspace(0, 2 * np.pi, 2001)
    points = np.column_stack([np.cos(turn), np.sin(turn)])
    lines = np.random.default_rng(0).permutation(np.stack([points[:-1], points[1:]], axis=1))
    elements = Network(lines).elements(0.01)
    assert len(elements.nodes) == 629
    assert_allclose(spectrum(elements, 5), [0, 1, 1, 4, 4], rtol=1e-4, atol=1e-9)


def test_a_star_has_kirchhoffs_eigenvalues(spectrum):
    elements = Network(CROSS).elements(0.005)
    assert_allclose(spectrum(elements, 5), np.pi**2 * np.array([0, 0.25, 0.25, 0.25, 1]), rtol=1e-4, atol=1e-9)
    assert_allclose(spectrum(elements, 4, dirichlet=True), np.pi**2 * np.array([0.25, 1, 1, 1]), rtol=1e-4)


def test_lines_that_cross_without_a_shared_vertex_stay_apart():
    bridge = Network([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]])
    assert count_pieces(bridge.elements()) == 2
    assert "2 pieces" in bridge.describe()


def test_very_short_stretches_keep_their_length_and_add_no_stiffness(rows):
    gap = 1e-7
    network = Network([[[0, 1], [0, 0], [0, -1]], [[0, 0], [gap, 0]], [[gap, 1], [gap, 0], [gap, -1], [1, -1]]])
    elements = network.elements(0.01)
    assert_allclose(elements.mass().sum(), 5, rtol=1e-12)
    assert (elements.stiffness().diagonal() / elements.mass()).max() < 2.1 / 0.01**2
    assert count_pieces(elements) == 1
    assert_allclose(elements.basis(network.locate(elements, np.array([[gap / 2, 0]]), XY, rows)).max(), 1)


def test_sites_snap_to_the_winding_line_and_not_to_chords(rows):
    rng = np.random.default_rng(1)
    points = np.column_stack([np.linspace(0, 10, 3000), rng.normal(0, 0.02, 3000).cumsum()])
    line, river, sites = shapely.LineString(points), Network([points]), points[::30] + rng.normal(0, 0.05, (100, 2))
    elements = river.elements(0.05)
    located = river.locate(elements, sites, XY, rows)
    assert_allclose(located.moved, shapely.distance(line, shapely.points(sites)), atol=1e-12)
    upstream = elements.basis(located) @ line.project(shapely.points(elements.nodes))
    assert_allclose(upstream, line.project(shapely.points(sites)), atol=1e-9)


def test_the_end_of_a_stretch_is_not_taken_for_the_start_of_the_next(rows):
    network, ends = Network(CROSS), np.reshape(CROSS, (-1, 2)).astype(float)
    elements = network.elements(0.01)
    assert_allclose(elements.basis(network.locate(elements, ends, XY, rows)) @ elements.nodes, ends, atol=1e-12)
    with pytest.raises(InputError, match="network does not reach row 1"):
        network.locate(elements, np.array([[0.5, 0.01], [0.5, 0.5]]), XY, rows)


def test_faults_are_repaired_and_named(restored):
    network = Network([*CROSS, [[1, 0], [1, 0]], [[0, 1], [0, 0]], [[0.5, 0.5]]])
    assert network.repairs == (
        "Segments without length were dropped from lines 2 and 4.",
        "Segments that repeat an earlier one were dropped from line 3.",
    )
    assert network.size == 4
    assert restored(network).repairs == network.repairs
    assert_array_equal(restored(network).elements().nodes, network.elements().nodes)


def test_geojson_is_in_degrees_unless_it_cannot_be():
    assert_allclose(Network({"type": "LineString", "coordinates": [[179, 0], [-179, 0]]}).size, 222.390, atol=1e-3)
    assert Network({"type": "MultiLineString", "coordinates": [[[0, 0], [3000, 4000]]]}).size == 5000


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "needs lines"),
        ([[[0, 0], [0, 0]]], "any length"),
        ([[[0, 0], [1, 0]], [[0, 0], [np.inf, 0]]], "Line 1 must be finite"),
        (
            {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": None}]},
            "Feature 0 .* no geometry",
        ),
        ({"type": "Point", "coordinates": [0, 0]}, "is a Point"),
        ("absent.geojson", "Cannot read absent"),
    ],
)
def test_bad_lines_are_named(lines, message):
    with pytest.raises(InputError, match=message):
        Network(lines)


def test_pems_from_each_kind_of_source(real_data, tmp_path, rows):
    geopandas = pytest.importorskip("geopandas")
    roads, frame = Network(real_data / "pems" / "edges.geojson"), geopandas.read_file(real_data / "pems/edges.geojson")
    frame.to_file(tmp_path / "roads.gpkg")
    projected = frame.to_crs("EPSG:32610")
    assert Network(frame).size == Network(tmp_path / "roads.gpkg").size == roads.size
    assert_allclose(Network(projected).size, projected.length.sum())
    assert_allclose(roads.size, projected.length.sum() / 1000, rtol=3e-3)  # the Earth is not quite a sphere

    elements, sensors = roads.elements(0.2), pd.read_csv(real_data / "pems" / "observations.csv")
    assert count_pieces(elements) == 1
    assert len(elements.cells) - len(elements.nodes) >= 848 - 691
    assert roads.locate(elements, sensors[["lat", "lon"]].to_numpy(), ("lat", "lon"), rows).moved.max() < 1e-3


def test_a_layer_is_chosen_by_name(tmp_path):
    geopandas, path = pytest.importorskip("geopandas"), tmp_path / "lines.gpkg"
    for length, layer in enumerate(["roads", "rivers"], start=1):
        geopandas.GeoSeries.from_wkt([f"LINESTRING (0 0, {length} 0)"], crs=28992).to_file(path, layer=layer)
    assert Network(f"{path}:rivers").size == 2
    with pytest.raises(InputError, match="layers 'roads' and 'rivers'"):
        Network(path)
