import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import optimize, spatial

from kriglet import InputError
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.mesh.mesh import Mesh


@pytest.fixture
def uneven():
    """Triangles whose sizes span five orders of magnitude."""
    rng = np.random.default_rng(1)
    points = rng.normal(size=(300, 2)) * 10 ** rng.uniform(-5, 0, (300, 1))
    return Mesh(points, spatial.Delaunay(points).simplices).elements()


def test_matrices_integrate_linear_functions_exactly():
    square = Mesh.polygon([[0, 0], [2, 0], [2, 1], [0, 1]]).elements(0.2)
    x, y = square.nodes.T
    assert_allclose(square.mass().sum(), 2)
    assert_allclose(x @ square.consistent_mass() @ x, 8 / 3)
    assert_allclose(square.consistent_mass().sum(axis=1), square.mass())
    assert_allclose(x @ square.stiffness(square.nodes[square.cells, 1].mean(axis=1)) @ x, 1)
    tensor = np.array([[2, 0.5], [0.5, 3]])
    stiffness = square.stiffness(np.tile(tensor, (len(square.cells), 1, 1)))
    assert_allclose(square.nodes.T @ stiffness @ square.nodes, 2 * tensor)
    assert_allclose(y @ square.stiffness() @ y, 2)


def test_turning_a_mesh_in_space_leaves_its_laplacian(uneven):
    axes = np.linalg.qr(np.random.default_rng(2).normal(size=(3, 2)))[0]
    turned = Elements(uneven.nodes @ axes.T, uneven.cells, uneven.boundary)
    assert_allclose(turned.stiffness().toarray(), uneven.stiffness().toarray(), atol=1e-8)


def test_refining_halves_edges_and_keeps_the_boundary():
    coarse = Mesh.polygon([[0, 0], [1, 0], [1, 1], [0, 1]]).elements(0.2)
    fine = coarse.refined()
    assert_allclose([fine.longest_edge, fine.typical_edge], [coarse.longest_edge / 2, coarse.typical_edge / 2])
    assert_allclose(fine.mass().sum(), 1)
    assert (fine.boundary == np.isclose(np.abs(fine.nodes - 0.5), 0.5).any(axis=1)).all()


def test_points_find_their_nearest_triangle_among_uneven_ones(uneven, rows):
    rng = np.random.default_rng(3)
    points = rng.normal(size=(300, 2)) * 10 ** rng.uniform(-5, 1, (300, 1))
    distances = shapely.distance(shapely.points(points)[:, None], shapely.polygons(uneven.nodes[uneven.cells]))
    located = uneven.locate(points, rows)
    assert_allclose(located.moved, distances.min(axis=1), atol=1e-13)
    assert_allclose(distances[np.arange(300), located.cell], distances.min(axis=1), atol=1e-13)
    assert_allclose(uneven.basis(located) @ uneven.nodes, located.position, atol=1e-15)
    assert located.weights.min() >= 0


@pytest.mark.parametrize("corners", [2, 3])
def test_nearest_cells_in_space_match_least_squares(corners, rows):
    rng = np.random.default_rng(4)
    nodes, points = rng.normal(size=(40 * corners, 3)), 2 * rng.normal(size=(30, 3))
    soup = Elements(nodes, np.arange(len(nodes)).reshape(-1, corners), np.zeros(len(nodes), dtype=bool))

    def distance(offsets):
        weights = optimize.nnls(np.vstack([offsets.T, np.ones(corners)]), [0, 0, 0, 1])[0]
        return np.linalg.norm(weights @ offsets) / weights.sum()

    expected = [min(distance(cell - point) for cell in nodes[soup.cells]) for point in points]
    assert_allclose(soup.locate(points, rows).moved, expected, atol=1e-12)


def test_a_point_that_is_not_finite_is_named(uneven, rows):
    with pytest.raises(InputError, match="row 1"):
        uneven.locate(np.array([[0, 0], [np.nan, 0]]), rows)
