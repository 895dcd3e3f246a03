import numpy as np
import pytest

from kriglet.linalg.probing import mean_of_probes

SCALES = np.outer([1e-4, 1e3], [1e-4, 1e3])


def wishart(freedom, counts):
    def probe(count, random):
        counts.append(count)
        normal = random.standard_normal((count, freedom, 2))
        return SCALES * (normal.transpose(0, 2, 1) @ normal) / freedom

    return probe


@pytest.mark.parametrize(("freedom", "fewest", "most"), [(5, 40, 64), (1000, 8, 8)])
def test_takes_more_probes_where_they_spread_more(freedom, fewest, most):
    mean = mean_of_probes(wishart(freedom, counts := []), most=1000)
    assert fewest <= sum(counts) <= most
    np.testing.assert_allclose(mean / SCALES, np.eye(2), atol=0.25)


def test_keeps_to_its_budget():
    mean_of_probes(wishart(5, counts := []), most=0)
    assert counts == [1]
