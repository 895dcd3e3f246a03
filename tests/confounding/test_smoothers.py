import numpy as np
import pandas as pd
import pytest
from scipy import spatial
from statsmodels.nonparametric.smoothers_lowess import lowess

import kriglet as kg
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.confounding.smoothing.windows import Windows
from kriglet.formula.observations import read_observations

TERMS = ["blur(u, 1)", "fractional(u, 1, 0.5, denoise=False)", "covariance_power(u, 0.5)", "lowess(u, 0.2)"]
FIXED = {"covariance": kg.Matern(1, 2, 0.5), "nugget": 0.1, "check_scales": False}


def scattered(count, dimension=2, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(0, 20, (count, dimension)), columns=list("xyz")[:dimension])
    return table.assign(response=random.normal(size=count))


def observe(term, table, **options):
    coords = [name for name in "xyz" if name in table]
    return read_observations(f"response ~ 0 + {term}", table, coords=coords, transforms=smoothers(None), **options)


def smoothed(term, table, **options):
    return observe(term, table, **options).design[:, 0]


def at_new_sites(observations, new):
    return observations.info.new_sites(new, smoothers(None)).design[:, 0]


@pytest.fixture(scope="module")
def field():
    table = scattered(200)
    return table.assign(u=5 + kg.RandomField(table[["x", "y"]], kg.Matern(1, 2, 1)).draw(seed=1)[:, 0])


def waves(table, gain=lambda frequency: 1):
    """A filter multiplies each wave by its gain."""
    vectors = np.array([[0.3, 0.2], [-0.5, 0.6], [1.1, 0.4], [0.2, -1.5]])
    phases = table[["x", "y"]].to_numpy() @ vectors.T + np.arange(4)
    return 3 + np.sin(phases) @ (np.ones(4) * gain(np.linalg.norm(vectors, axis=1)))


@pytest.mark.parametrize("count", [600, 3000], ids=["dense", "on a grid"])
@pytest.mark.parametrize(
    ("term", "gain"),
    [
        ("blur(u, 1.2)", lambda frequency: np.exp(-((1.2 * frequency) ** 2) / 2)),
        ("fractional(u, 0.8, 1.5)", lambda frequency: (1 + (0.8 * frequency) ** 2) ** -1.5),
        ("fractional(u, 0.8, -0.5)", lambda frequency: (1 + (0.8 * frequency) ** 2) ** 0.5),
    ],
    ids=["blur", "smoother", "rougher"],
)
def test_filters_apply_their_gain_away_from_the_edge(term, gain, count):
    table, new = scattered(count), 6 + 0.4 * scattered(50, seed=1)
    observations = observe(term, table.assign(u=waves))
    assert at_new_sites(observations, new) == pytest.approx(waves(new, gain), abs=0.02)


def test_covariance_power_is_the_operators_power_at_the_covariates_spread():
    table = scattered(400)
    table["u"] = kg.RandomField(table[["x", "y"]], kg.Matern(1, 1, 1)).draw(seed=1)
    own = kg.fit("u ~ 1", table, coords=("x", "y"), covariance=kg.Matern())
    distances, nugget = spatial.distance.cdist(*[table[["x", "y"]]] * 2), own.parameters.loc["nugget", "estimate"]
    centred = table["u"] - own.coefficients.loc["Intercept", "estimate"]
    weights = np.linalg.solve(own.covariance(distances) + nugget * np.eye(400), centred)
    # In the plane, the operator to the power 1 + q has a Matérn kernel of smoothness (1 + q) (nu + 1) - 1.
    expected = kg.Matern(1, own.covariance.range, 1.5 * (own.covariance.smoothness + 1) - 1)(distances) @ weights
    result = smoothed("covariance_power(u, 0.5)", table)
    assert result - result.mean() == pytest.approx(
        (expected - expected.mean()) * table["u"].std(ddof=0) / expected.std(), abs=0.02
    )


def test_the_nugget_is_kept_only_on_request_and_only_where_a_value_is_given(field):
    noisy = field.assign(u=field["u"] + 0.5 * field["response"])
    kept, removed = observe("fractional(u, 1, 0, denoise=False)", noisy), smoothed("fractional(u, 1, 0)", noisy)
    assert kept.design[:, 0] == pytest.approx(noisy["u"], abs=1e-3)
    assert at_new_sites(kept, noisy[["x", "y"]]) == pytest.approx(removed)
    assert np.std(removed - field["u"]) < 0.7 * np.std(noisy["u"] - field["u"])


@pytest.mark.parametrize(("count", "span"), [(60, 0.3), (1024, 0.1), (700, 1)])
def test_lowess_on_a_line_equals_statsmodels(count, span):
    table = scattered(count, 1).round({"x": 2})
    table["u"] = np.sin(table["x"]) + 0.1 * np.random.default_rng(1).standard_t(2, count)
    expected = lowess(table["u"], table["x"], span, it=3, delta=0.01 * np.ptp(table["x"]), return_sorted=False)
    assert smoothed(f"lowess(u, {span})", table) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dimension", [2, 3])
def test_lowess_in_space_is_close_to_a_fit_at_every_site(dimension):
    table = scattered(300, dimension)
    points = table.drop(columns="response").to_numpy()
    values = np.sin(points / 4).sum(axis=1) + 0.2 * table["response"].to_numpy() + 20 * (np.arange(300) < 5)
    trust, expected = np.ones(300), np.empty(300)
    for _ in range(4):
        for i, point in enumerate(points):
            distances = np.linalg.norm(points - point, axis=1)
            roots = np.sqrt(trust * (1 - (distances / np.sort(distances)[59]) ** 3).clip(0) ** 3)
            expected[i] = np.linalg.lstsq(np.c_[np.ones(300), points - point] * roots[:, None], values * roots)[0][0]
        misses = np.abs(values - expected)
        trust = (1 - (misses / 6 / np.median(misses)) ** 2).clip(0) ** 2
    assert np.std(smoothed("lowess(u, 0.2)", table.assign(u=values)) - expected) < 0.02 * expected.std()


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("count", [100, 1300], ids=["dense", "on a grid"])
def test_a_value_does_not_depend_on_the_other_sites_asked_for(term, count):
    table = scattered(count).assign(u=lambda table: waves(table) + 0.2 * table["response"])
    observations = observe(term, table)
    new = pd.concat([table[:3], 3 * scattered(40, seed=1) - 20])
    together = at_new_sites(observations, new)
    assert together[:3] == pytest.approx(observations.design[:3, 0], abs=1e-8)
    for i in (0, 10, 20):
        assert at_new_sites(observations, new[i : i + 1]) == pytest.approx(together[i], abs=1e-8)


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("role", ["replicate", "time"])
def test_replicates_and_times_are_smoothed_apart_and_survive_saving(term, role, field, tmp_path):
    table = pd.concat([field.assign(year=1), field.assign(year=2, u=10 - field["u"])], ignore_index=True)
    fit = kg.fit(f"response ~ {term}", table, coords=("x", "y"), **{role: "year"}, **FIXED)
    first, second = np.split(fit.design[term].to_numpy(), 2)
    assert first + second == pytest.approx(10)

    fit.save(tmp_path / "model")
    loaded, new = kg.load(tmp_path / "model"), scattered(6, seed=2).assign(year=[1, 2] * 3)
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    with pytest.raises(kg.InputError, match="replicate that the fit did not see"):
        loaded.predict(new.assign(year=3))


def test_distances_on_the_sphere_are_in_km(field):
    degrees = field.assign(lon=field["x"] / 111.195, lat=field["y"] / 111.195)
    fit = kg.fit("response ~ blur(u, 1)", degrees, coords=("lat", "lon"), **FIXED)
    assert fit.design["blur(u, 1)"].to_numpy() == pytest.approx(smoothed("blur(u, 1)", field), abs=0.01)
    with pytest.raises(kg.InputError, match="lowess needs a plane"):
        kg.fit("response ~ lowess(u, 0.3)", degrees.assign(lon=15 * field["x"]), coords=("lon", "lat"))


@pytest.mark.parametrize(
    ("term", "rows", "message"),
    [
        ("blur(u, 15)", 200, "wider than the domain"),
        ("fractional(u, 10, 8)", 200, "wider than the domain"),
        ("lowess(u, 1.5)", 200, "wider than the domain"),
        ("blur(0 * u + 1, 1)", 200, "constant"),
        ("lowess(0 * u + 1, 0.5)", 200, "constant"),
        ("covariance_power(u, 1)", 20, "20 sites are too few"),
        ("lowess(u, 0.01)", 200, "too few sites"),
        ("blur(response, 1)", 200, "no spatial structure"),
        ("blur(u, -1)", 200, "distance must be above 0; got -1"),
        ("fractional(u, 1, 1, denoise='no')", 200, "True or False"),
        ("blur(u)", 200, "distance"),
    ],
)
def test_bad_input_is_refused(term, rows, message, field):
    with pytest.raises(kg.InputError, match=message):
        observe(term, field[:rows])


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(values=state["values"][:-1]),
        lambda state: state.update(coordinates=state["coordinates"] * np.nan),
        lambda state: state.clear(),
        lambda state: state["smoother"].update(times=-state["smoother"]["times"]),
        lambda state: state["smoother"].update(weights=np.ones(3)),
        lambda state: state["smoother"]["parameters"].update(range=0.0),
    ],
)
def test_damaged_state_is_refused(damage, field):
    observations = observe("blur(u, 1)", field)
    damage(observations.info.learned.states["blur(u, 1)"])
    with pytest.raises(kg.InputError):
        at_new_sites(observations, field)


@pytest.mark.parametrize("size", [1, 8, 9, 60, 203])
def test_windows_hold_the_nearest_sites_despite_ties(size):
    rng = np.random.default_rng(size)
    points, nodes = np.sort(rng.integers(0, 12, (203, 2)), axis=0) / 3, rng.integers(-3, 15, (40, 2)) / 3
    squared = np.sort(np.square(nodes[:, None] - points).sum(axis=2))
    np.testing.assert_allclose(Windows(points, nodes, size).squared_radii, squared[:, size - 1], atol=1e-14)
