import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from kriglet import InputError, Matern, fit
from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.mesh.mesh import Mesh

SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
HALVES = [[0, 1, 2], [0, 2, 3]]
XY = ("x", "y")


def ring(angles, radii=1.0):
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def angles(elements):
    corners = elements.nodes[elements.cells]
    a, b = np.roll(corners, 1, axis=1) - corners, np.roll(corners, -1, axis=1) - corners
    return np.degrees(np.arccos(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))))


def assert_tiles(elements, polygon):
    triangles = shapely.polygons(elements.nodes[elements.cells])
    assert_allclose(elements.mass().sum(), polygon.area, rtol=1e-9)
    assert shapely.contains(polygon, shapely.centroid(triangles)).all()
    assert_array_equal(elements.boundary, shapely.dwithin(polygon.boundary, shapely.points(elements.nodes), 1e-8))


def test_the_interval_has_its_eigenvalues(spectrum):
    elements, exact = Mesh.interval(2, 5).elements(0.005), (np.pi * np.arange(5) / 3) ** 2
    assert_allclose(spectrum(elements, 5), exact, rtol=1e-4, atol=1e-9)
    assert_allclose(spectrum(elements, 4, dirichlet=True), exact[1:], rtol=1e-4)


def test_the_disc_has_its_eigenvalues(spectrum):
    elements = Mesh.polygon(ring(np.linspace(0, 2 * np.pi, 160, endpoint=False))).elements(0.04)
    assert_allclose(spectrum(elements, 3, True), [special.jn_zeros(n, 1)[0] ** 2 for n in (0, 1, 1)], rtol=3e-3)
    assert_allclose(spectrum(elements, 5)[1:], [special.jnp_zeros(n, 1)[0] ** 2 for n in (1, 1, 2, 2)], rtol=3e-3)
    assert angles(elements).min() >= 25


def test_the_sphere_has_its_eigenvalues_to_second_order(spectrum):
    exact = np.repeat([2, 6], [3, 5]) / EARTH_RADIUS**2
    coarse, fine = (np.abs(spectrum(Mesh.sphere().elements(edge), 9)[1:] / exact - 1).max() for edge in (900, 450))
    assert fine < min(2e-3, coarse / 3)


def test_sites_anywhere_on_the_globe_are_on_its_mesh(rows):
    globe, sites = Mesh.sphere(), np.array([[0, 90], [10, -90], [200, 5], [-160, 5], [33.3, 44.4]])
    elements = globe.elements(700)
    located = globe.locate(elements, sites[:, ::-1], ("lat", "lon"), rows)
    assert 600 < elements.typical_edge <= 700
    assert not located.moved.any()
    assert_allclose(located.position[2], located.position[3])
    assert_allclose(located.position, globe.to_space(sites, ("lon", "lat")), atol=20)


@pytest.mark.parametrize("width", [1e-2, 1e-5])
def test_no_triangle_bridges_a_thin_hole(width):
    hole = [[0.2, 0.1], [0.2 + width, 0.1], [0.7 + width, 0.9], [0.68125, 0.87]]
    elements = Mesh.polygon(SQUARE, [hole]).elements(0.05)
    assert_tiles(elements, shapely.Polygon(SQUARE, [hole]))
    assert len(elements.nodes) < 1000
    assert elements.longest_edge < 1.5 * 0.05


def test_a_narrow_channel_gets_good_triangles():
    lakes = shapely.union_all([shapely.box(0, 0, 1, 1), shapely.box(2, 0, 3, 1), shapely.box(1, 0.5, 2, 0.51)])
    elements = Mesh.polygon(lakes).elements(0.1)
    assert_tiles(elements, lakes)
    assert angles(elements).min() >= 25


@pytest.mark.parametrize("seed", range(4))
def test_jagged_polygons_far_from_the_origin_are_tiled(seed):
    rng = np.random.default_rng(seed)
    outline = 5e6 + ring(np.sort(rng.uniform(0, 2 * np.pi, 50)), rng.uniform(200, 1000, 50))
    assert_tiles(Mesh.polygon(outline).elements(80), shapely.Polygon(outline))


def test_a_hole_may_touch_the_outline():
    wall = shapely.box(0.4, 0, 0.45, 0.8)
    assert_tiles(Mesh.polygon(SQUARE, wall).elements(0.1), shapely.Polygon(SQUARE) - wall)


def test_a_box_across_the_date_line_has_its_area_on_the_globe(rows):
    box = Mesh.polygon([[170, 40], [-160, 40], [-160, 70], [170, 70]]).for_sites(("lon", "lat"))
    elements, exact = box.elements(100), EARTH_RADIUS**2 * np.radians(30) * (special.sindg(70) - special.sindg(40))
    assert_allclose([box.size, elements.mass().sum()], exact, rtol=1e-4)
    assert not box.locate(elements, np.array([[180.0, 50], [-170, 69.9], [190, 41]]), XY, rows).moved.any()
    with pytest.raises(InputError, match=r"row 0: the furthest lies 11\d km"):
        box.locate(elements, np.array([[180.0, 39]]), XY, rows)


def test_counties_dissolve_into_their_state(real_data, rows):
    geopandas, pyproj = pytest.importorskip("geopandas"), pytest.importorskip("pyproj")
    path = real_data / "nc_sids" / "polygons.geojson"
    state, sphere = Mesh.polygon(path), pyproj.Geod(a=EARTH_RADIUS, b=EARTH_RADIUS)
    elements, outline = state.elements(15), geopandas.read_file(path).union_all()
    assert_allclose(elements.mass().sum(), abs(sphere.geometry_area_perimeter(outline)[0]), rtol=1e-4)
    state.locate(elements, pd.read_csv(path.with_name("areas.csv"))[["lon", "lat"]].to_numpy(), XY, rows)


def test_the_cortex_is_used_as_it_is(real_data, rows):
    vertices = pd.read_csv(real_data / "cortex" / "vertices.csv")[["x", "y", "z"]]
    cortex = Mesh(vertices, pd.read_csv(real_data / "cortex" / "triangles.csv"))
    elements = cortex.elements(0.1)
    assert not cortex.repairs
    assert not elements.boundary.any()
    located = cortex.locate(elements, vertices.to_numpy(), list(vertices), rows)
    assert_allclose(elements.basis(located).diagonal(), 1)
    assert len(elements.cells) == 20_480


def test_the_users_resolution_wins_and_too_fine_a_one_is_refused():
    assert_allclose(Mesh.interval(0, 1, resolution=0.1).elements(0.001).typical_edge, 0.1)
    assert 0.05 < Mesh(SQUARE, HALVES, resolution=0.1).elements().typical_edge <= 0.1
    with pytest.raises(InputError, match="115,470,054 nodes"):
        Mesh.polygon(SQUARE).elements(1e-4)
    with pytest.raises(InputError, match="nodes"):
        Mesh(SQUARE, HALVES, resolution=1e-4).elements()


def test_faults_in_a_triangulation_are_repaired_and_named():
    vertices = [*SQUARE, [1, 1], [7, 7], [0.5, 0]]
    mesh = Mesh(vertices, [[0, 1, 2], [0, 4, 3], [0, 6, 1], [2, 1, 0], [3, 3, 1]])
    assert [repair.split(": ")[1] for repair in mesh.repairs] == [
        "number 4.",
        "numbers 2 and 4.",
        "number 3.",
        "numbers 5 and 6.",
    ]
    assert_array_equal(mesh.elements().cells, HALVES)


def test_sites_just_outside_move_in_and_others_are_named(rows):
    mesh, sites = Mesh(SQUARE, HALVES), np.array([[0.3, 0.6], [1.001, 0.5], [0.5, 1.2]])
    assert_allclose(mesh.locate(mesh.elements(), sites[:2], XY, rows).moved, [0, 0.001])
    with pytest.raises(InputError, match="does not reach row 2"):
        mesh.locate(mesh.elements(), sites, XY, rows)
    assert_allclose(Mesh(SQUARE, HALVES, tolerance=1).locate(mesh.elements(), sites, XY, rows).position[2], [0.5, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mesh(SQUARE, np.add(HALVES, 1)), "triangle 1 .*count from 1"),
        (lambda: Mesh([[0, 0], [1, np.nan], [1, 1]], [[0, 1, 2]]), "point 1"),
        (lambda: Mesh([[0, 0], [1, 1], [2, 2]], [[0, 1, 2]]), "any area"),
        (lambda: Mesh(np.eye(4, 3), [*HALVES, [0, 1, 3], [1, 2, 3]], boundary="dirichlet"), "has none"),
        (lambda: Mesh(SQUARE, HALVES).to_space(np.zeros((1, 3)), "xyz"), "2 for each point"),
        (lambda: Mesh.interval(1, 1), "start before"),
        (lambda: Mesh.interval(0, 1, resolution=-1), "positive length"),
        (lambda: Mesh.polygon(SQUARE[[0, 2, 1, 3]]), "crosses"),
        (lambda: Mesh.polygon([[0, 0], [1, 1], [2, 2]]), "Outline 0 encloses no area"),
        (lambda: Mesh.polygon([[1, 1]]), "Outline 0 encloses no area"),
        (lambda: Mesh.polygon(SQUARE, [SQUARE + 0.5]), "crosses .* hole 0"),
        (lambda: Mesh.polygon(SQUARE, [SQUARE / 4 + 0.1, SQUARE + 2]), "Hole 1 is not inside"),
        (lambda: Mesh.polygon(SQUARE, [SQUARE]), "Hole 0 is not inside"),
        (lambda: Mesh.polygon([shapely.box(x, 0, x + 1, 1) for x in (0, 1, 1)]), "Outline 2 overlaps"),
        (lambda: Mesh.polygon(SQUARE * 1000, geographic=True), "not longitude"),
        (lambda: Mesh.polygon(shapely.LineString(SQUARE)), "is a LineString"),
        (lambda: Mesh.from_state({"shape": "polygon"}), "damaged"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_mesh_files(tmp_path):
    meshio = pytest.importorskip("meshio")
    meshio.write_points_cells(tmp_path / "square.obj", np.c_[SQUARE, np.zeros(4)], [("quad", [[0, 1, 2, 3]])])
    assert_array_equal(Mesh.read(tmp_path / "square.obj").elements().nodes, SQUARE)
    (tmp_path / "broken.ply").write_text("no mesh")
    with pytest.raises(InputError, match=r"broken\.ply"):
        Mesh.read(tmp_path / "broken.ply")


def test_an_obj_file_as_a_modeller_saves_it(tmp_path):
    pytest.importorskip("meshio")
    path, coloured = tmp_path / "square.obj", "".join(f"v {x} {y} 0 0.5 0.5 1\n" for x, y in [*SQUARE, (2, 0.5)])
    path.write_text(f"o Plane\n{coloured}vt 0 0\nvn 0 0 1\n\nf 1/1/1 2/1/1 3/1/1 4/1/1\n")
    assert_array_equal(Mesh.read(path).elements().nodes, SQUARE)
    path.write_text(f"{coloured}f 1 2 3\nf 2 5 3 4 1\n")
    with pytest.raises(InputError, match=r"more than four vertices \(1, the first at vertex 1"):
        Mesh.read(path)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("kriglet.extras.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[mesh\]"'):
        Mesh.read("brain.ply")


@pytest.mark.parametrize(
    "mesh",
    [
        Mesh(SQUARE, [*HALVES, [0, 0, 1]], resolution=0.3),
        Mesh.interval(0, 2, boundary="dirichlet"),
        Mesh.polygon(SQUARE, [SQUARE / 2 + 0.2], geographic=True, resolution=np.float32(20)),
        Mesh.sphere(),
    ],
)
def test_state_survives(mesh, restored):
    copy = restored(mesh)
    assert (copy.describe(), copy.repairs) == (mesh.describe(), mesh.repairs)
    assert_array_equal(copy.elements().nodes, mesh.elements().nodes)


def test_a_range_far_beyond_the_domain_still_kriges_the_data_back():
    """The field's level then has a vast variance, which leaves few digits for the errors."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((12, 3)), columns=["x", "y", "z"])
    mesh = Mesh.polygon(SQUARE, resolution=0.1)
    covariance = Matern(2.7e9, 14, 1.5)
    fitted = fit("z ~ 1", table, coords=XY, domain=mesh, covariance=covariance, nugget=0.01)
    found, elsewhere = (fitted.predict(each, target="field") for each in (table, table.assign(x=1 - table["x"])))
    assert (found["se"] < 0.6).all() and np.corrcoef(found["mean"], table["z"])[0, 1] > 0.9
    assert elsewhere["se"].median() > 2 * found["se"].median()
