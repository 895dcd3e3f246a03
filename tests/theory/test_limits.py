import math

import numpy as np
import pytest

from kriglet.errors import InputError
from kriglet.theory import EigenbasisModel, infill_limit, perturbed_limit


@pytest.mark.parametrize(
    ("covariate", "acting", "kind", "proved"),
    [
        (1, 1, "true value", True),
        (3, 3, "true value", True),
        (1, 3.5, "zero", True),
        (3, 3.5, "zero", True),
        (1, 3, "zero", False),
        (1, 2, "zero", False),
        (2.5, 2, "infinite", False),
        (3, 2, "infinite", False),
        (4, 2, "infinite", False),
        (4.1, 2, "random", False),
        (4.5, 1.5, "infinite", False),
        (4.6, 1.5, "random", False),
        (3.1, 3.1, "random", False),
        (6, 7, "random", False),
        (6.1, 7, "random", True),
    ],
)
def test_kind_and_proof_on_each_side_of_each_threshold(covariate, acting, kind, proved):
    model = {"covariate": covariate, "acting": acting, "error": 2}
    at_points, noisy, spectral = (
        infill_limit(**model, **options) for options in ({}, {"nugget": True}, {"observations": "eigenbasis"})
    )
    assert at_points.kind == noisy.kind == spectral.kind == kind
    assert (at_points.proved, noisy.proved, spectral.proved) == (proved, proved and kind != "random", True)
    assert ("conjectured" in str(at_points)) != proved


@pytest.mark.parametrize(
    ("covariate", "acting", "dimension"), [(1, 2, 2), (2.5, 6, 2), (2, 1, 2), (3.8, 1, 2), (1, 1.5, 1), (2, 0.5, 3)]
)
def test_rate_is_that_of_the_finite_sums(covariate, acting, dimension):
    model = {"covariate": covariate, "acting": acting, "error": 2, "dimension": dimension}
    means = EigenbasisModel.matern(100_000, **model).path([10_000, 100_000])["mean"]
    assert infill_limit(**model).rate == pytest.approx(np.diff(np.log10(means)).item(), abs=0.01)


@pytest.mark.parametrize(("covariate", "acting", "dimension"), [(6, 3, 2), (4, 5, 1), (6, 6, 3)])
def test_random_limit_is_where_the_finite_sums_end(covariate, acting, dimension):
    model = {"covariate": covariate, "acting": acting, "error": 2, "dimension": dimension, "effect": -2}
    limit, last = infill_limit(**model), EigenbasisModel.matern(50_000, **model).path().iloc[-1]
    assert [limit.mean, limit.variance] == pytest.approx(last.tolist(), rel=1e-6)


def test_sign_and_absence_of_the_effect():
    assert infill_limit(covariate=3, acting=2, error=2, effect=-1).mean == -math.inf
    assert infill_limit(covariate=3, acting=2, error=2, effect=0).kind == "true value"
    assert infill_limit(covariate=3.5, acting=2, error=2, effect=0).mean == 0


def test_rounding_does_not_cross_a_threshold():
    assert infill_limit(covariate=0.1 + 0.2, acting=0.3, error=2).kind == "true value"


@pytest.mark.parametrize(
    ("acting", "perturbation", "proved"),
    [(4, 1, True), (2.5, 1, False), (1, 1, False), (1, 2.5, False), (1, 4, True), (4, 5, False), (7, 7, True)],
)
def test_perturbed_limit_matches_a_long_sum(acting, perturbation, proved):
    parts = EigenbasisModel.matern(100_000, covariate=perturbation, acting=acting, error=2)
    # Giving each part its own eigenfunctions makes the two exactly orthogonal.
    signal, noise, variance = parts.acting, np.sqrt(3) * parts.covariate, np.tile(parts.error_variance, 2)
    last = EigenbasisModel(np.r_[signal, noise], np.r_[signal, 0 * noise], variance, effect=2).path().iloc[-1]
    limit = perturbed_limit(acting=acting, perturbation=perturbation, error=2, effect=2, ratio=3)
    assert [limit.mean, limit.variance] == pytest.approx(last.tolist(), abs=1e-4)
    assert limit.proved == proved


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"covariate": 0}, "covariate must be a Matérn smoothness"),
        ({"error": math.nan}, "error must be"),
        ({"dimension": 1.5}, "dimension"),
        ({"effect": "one"}, "effect"),
        ({"observations": "grid"}, "observations"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        infill_limit(**{"covariate": 1, "acting": 2, "error": 2, **change})
