import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kriglet.linalg.rows import put_rows, take_rows


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(7,), (7, 0), (7, 3), (7, 2, 3)])
def test_rows_move_as_by_indexing(shape, order):
    values, rows = np.asarray(np.random.default_rng(0).random(shape), order=order), np.array([5, 0, 3])
    assert_array_equal(take_rows(values, rows), values[rows])
    expected, out = np.zeros(shape), np.zeros(shape, order=order)
    expected[rows] = values[:3]
    put_rows(out, rows, values[:3])
    assert_array_equal(out, expected)
