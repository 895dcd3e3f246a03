import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from kriglet import InputError
from kriglet.domains.lattice.lattice import Lattice

PATH = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    "pairs",
    [
        np.array([[1, 2], [3, 2]]),
        [(1.0, "2"), (2, 1), ("2.0", 3), (" 3", 2)],
        pd.DataFrame({"weight": [1, 1], "from": [1, 2], "to": ["2", "3"]}),
        {"a": [1, 2], "b": [2.0, 3.0]},
    ],
)
def test_ids_agree_however_they_are_written(pairs, rows):
    lattice = Lattice(pairs)
    assert (lattice.ids, lattice.repairs) == ((1, 2, 3), ())
    assert_array_equal(lattice.adjacency.toarray(), PATH)
    assert_array_equal(lattice.index_of(["3", 1.0, 2], rows), [2, 0, 1])


def test_codes_keep_their_spelling_and_match_their_numbers(tmp_path, rows):
    (tmp_path / "pairs.csv").write_text("from;to\n01001;01003\n01003;Orkney\n")
    lattice = Lattice(tmp_path / "pairs.csv", ids=["Orkney", "01003", "01001", "Shetland"])
    assert_array_equal(lattice.index_of([1001, "Shetland"], rows), [2, 3])
    assert lattice.describe() == "a lattice of 4 areas with 2 pairs of neighbours, 1 without neighbours"
    with pytest.raises(InputError, match="no area 'Skye', named in row 1"):
        lattice.index_of(["Orkney", "Skye"], rows)


def test_faults_are_repaired_and_named(restored):
    lattice = Lattice([("a", "b"), ("b", "a"), ("b", "c"), ("c", "c"), ("a", "b")])
    assert [repair.split(": ")[1] for repair in lattice.repairs] == ["c.", "(a, b).", "(b, c)."]
    copy = restored(lattice)
    assert (copy.ids, copy.repairs) == (lattice.ids, lattice.repairs)
    assert_array_equal(copy.adjacency.toarray(), PATH)


def test_no_area_need_have_a_neighbour(restored):
    assert restored(Lattice([], ids=[1, 2])).adjacency.shape == (2, 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Lattice([(1, 2), (2, 9)], ids=[1, 2]), "no area 9, named in row 1 of the pairs"),
        (lambda: Lattice([(1, 2), (2, None)]), "lack an id in row 1"),
        (lambda: Lattice([(1, 2)], ids=[1, 2, "1"]), "More than one area has the id 1"),
        (lambda: Lattice(np.eye(3)), "two columns"),
        (lambda: Lattice([]), "needs areas"),
        (lambda: Lattice.from_polygons([shapely.box(0, 0, 1, 1)], rule="bishop"), "'queen' or 'rook'"),
        (lambda: Lattice.from_polygons([shapely.box(0, 0, 1, 1)], id="code"), "no column 'code'"),
        (lambda: Lattice.from_state(Lattice([(1, 2)]).to_state() | {"pairs": np.array([[0, 5]])}), "damaged"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def assert_matches_shapely(source, shapes):
    contact = shapely.intersection(shapes[:, None], shapes)
    for rule, touch in (("queen", ~shapely.is_empty(contact)), ("rook", shapely.length(contact) > 0)):
        lattice = Lattice.from_polygons(source, rule=rule)
        assert_array_equal(lattice.adjacency.toarray(), touch & ~np.eye(len(shapes), dtype=bool))
    assert_allclose(lattice.positions, shapely.get_coordinates(shapely.centroid(shapes)))


def test_bricks_enclaves_and_islands():
    bricks = [shapely.box(x + y // 2 / 2, y, x + y // 2 / 2 + 1, y + 1) for x in range(3) for y in range(4)]
    enclave = shapely.box(0.1, 0.1, 0.4, 0.4)
    shapes = np.array([bricks[0] - enclave, *bricks[1:], enclave, shapely.box(9, 9, 10, 10)])
    assert_matches_shapely(shapes, shapes)


@pytest.mark.parametrize(("name", "pairs"), [("columbus", 115), ("nc_sids", 246)])
def test_real_areas(real_data, name, pairs):
    path, listed = real_data / name / "polygons.geojson", Lattice(real_data / name / "adjacency.csv")
    assert listed.adjacency.nnz == 2 * pairs
    assert Lattice.from_polygons(path).ids == listed.ids
    assert_matches_shapely(path, shapely.get_parts(shapely.from_geojson(path.read_text())))


def test_rounding_and_overlaps_part_no_neighbours():
    bricks = [shapely.box(x + y // 2 / 2, y, x + y // 2 / 2 + 1, y + 1) for x in range(4) for y in range(4)]
    turned = [shapely.affinity.rotate(brick, 31, (1e3, 0)) for brick in bricks]
    cells = [shapely.box(x * 0.1, y * 0.1, x * 0.1 + 0.1, y * 0.1 + 0.1) for x in range(9) for y in range(9)]
    overlapping = [shapely.box(0, 0, 1.01, 1), shapely.box(1, 0.1, 2, 0.9)]
    for rule, in_grid in (("queen", 2 * 9 * 8 + 2 * 8 * 8), ("rook", 2 * 9 * 8)):
        straight, rotated = (Lattice.from_polygons(each, rule=rule).adjacency.toarray() for each in (bricks, turned))
        assert_array_equal(rotated, straight)
        assert Lattice.from_polygons(cells, rule=rule).adjacency.nnz == 2 * in_grid
        assert Lattice.from_polygons(overlapping, rule=rule).adjacency.nnz == 2


def squares_with(*members):
    rings = ([[k, 0], [k + 1, 0], [k + 1, 1], [k, 1]] for k in range(len(members)))  # They are not closed.
    shapes = ({"type": "Polygon", "coordinates": [np.array(ring)]} for ring in rings)
    features = [{"type": "Feature", "geometry": shape} | each for shape, each in zip(shapes, members, strict=True)]
    return {"type": "FeatureCollection", "features": features}


def test_ids_in_geojson():
    assert Lattice.from_polygons(squares_with({}, {})).ids == (0, 1)
    assert Lattice.from_polygons(squares_with({"id": 7}, {"id": 3})).ids == (7, 3)
    assert Lattice.from_polygons(squares_with({"id": "07"}, {"id": "b"})).ids == ("07", "b")
    assert Lattice.from_polygons(squares_with(*({"id": k, "properties": {"id": 9 - k}} for k in (1, 2)))).ids == (8, 7)
    with pytest.raises(InputError, match="More than one area has the id 7"):
        Lattice.from_polygons(squares_with({"id": 7}, {"id": 7}))
