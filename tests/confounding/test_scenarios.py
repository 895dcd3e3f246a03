import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

from kriglet.covariances.matern import Matern
from kriglet.errors import InputError
from kriglet.scenarios import scenario as scenarios
from kriglet.scenarios.scenario import RandomField, Scenario
from kriglet.scenarios.true_gains import DiscAverage, FractionalGain, GaussianBlur

ROUGH, SMOOTH = Matern(1.7, 2.0, 1.0), Matern(0.6, 3.0, 2.0)
SITES = np.random.default_rng(0).uniform(0, 5, (6, 2))


def distances(sites):
    return np.linalg.norm(sites[:, None] - sites, axis=-1)


def fractional_joint(sites, covariance, order):
    """When the gain's length is the range, the field, its image and their cross-covariance are all Matérn."""
    variance, range_, smoothness = covariance.parameters.values()
    half = sites.shape[1] / 2
    own, cross, image = (
        Matern(variance * special.poch(smoothness, half) / special.poch(nu, half), range_, nu)(distances(sites))
        for nu in smoothness + order * np.arange(3)
    )
    return np.block([[own, cross], [cross, image]])


def assert_covariance(draws, expected):
    """Whitening weighs the finest contrasts as much as the broadest, as GLS does."""
    white = np.linalg.solve(np.linalg.cholesky(expected), draws)
    assert np.abs(white @ white.T / draws.shape[1] - np.eye(len(white))).max() < 5 * np.sqrt(2 / draws.shape[1])


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize(
    "gain", [FractionalGain(0.7, 0.8), FractionalGain(5, -0.3), GaussianBlur(0.6), DiscAverage(0.9)], ids=str
)
def test_covariances_are_the_fourier_transforms_of_the_filtered_spectrum(gain, dimension):
    range_, smoothness, half = 2.0, 2.7, dimension / 2
    lags = np.array([1e-9, 0.3, 1.0, 2.2])
    edges = np.r_[0:150:0.25]
    nodes, weights = special.roots_sh_legendre(8)
    frequency, weights = (edges[:, None] + nodes / 4).ravel(), np.tile(weights / 4, len(edges))
    density = (2 / special.beta(half, smoothness) * range_**dimension * frequency ** (dimension - 1)) / (
        1 + (range_ * frequency) ** 2
    ) ** (smoothness + half)
    waves = special.hyp0f1(half, -(np.outer(lags, frequency) ** 2) / 4)

    functions = gain.correlations(range_, smoothness, dimension)
    for which in (0, 1):
        found = functions.matrix(lags[:, None] * np.eye(dimension)[0], np.zeros((1, dimension)), which)[:, 0]
        assert found == pytest.approx(waves @ (weights * density * gain(frequency, dimension) ** (which + 1)), abs=1e-8)


def test_disc_average_is_the_mean_over_the_disc():
    def ring(angle, radius):
        return radius * ROUGH(abs(2 - radius * np.exp(1j * angle)))

    mean = integrate.dblquad(ring, 0, 1.5, 0, np.pi)[0] / (np.pi * 1.5**2 / 2)
    cross = DiscAverage(1.5).correlations(2.0, 1.0, 2).matrix(np.zeros((1, 2)), np.array([[2.0, 0.0]]))
    assert 1.7 * cross.item() == pytest.approx(mean, abs=1e-10)


@pytest.mark.parametrize(("dimension", "order"), [(1, 0.25), (2, 0.5), (2, -0.4), (3, 0.5)])
def test_dense_draws_have_the_joint_covariance_down_to_close_pairs(dimension, order):
    sites = np.random.default_rng(1).uniform(0, 5, (6, dimension))
    sites[1] = sites[0] + 1e-3
    draws = RandomField(sites, ROUGH, FractionalGain(2.0, order)).draw_with_image(seed=1, replicates=20_000)
    assert_covariance(np.vstack(draws), fractional_joint(sites, ROUGH, order))


@pytest.mark.parametrize(("dimension", "order"), [(1, 0.25), (2, 0.5), (3, -0.4)])
def test_turning_bands_have_the_joint_covariance_down_to_close_pairs(dimension, order, monkeypatch):
    monkeypatch.setattr(scenarios, "MOST_DENSE_SITES", 0)
    rng = np.random.default_rng(2)
    pattern = rng.uniform(0, 3, (5, dimension))
    pattern[1], pattern[2] = pattern[0] + 0.002, pattern[0] - 0.05
    # Distant copies of one pattern stand in for replicates.
    shifts = rng.uniform(0, 1e5, (3000, 1, dimension))
    field = RandomField((shifts + pattern).reshape(-1, dimension), ROUGH, FractionalGain(2.0, order))
    draws = np.vstack([each.reshape(len(shifts), -1).T for each in field.draw_with_image(seed=3)])
    assert_covariance(draws, fractional_joint(pattern, ROUGH, order))


def test_scenario_has_the_covariance_of_its_model():
    confounder = Matern(0.8, 2.0, 1.5)
    scenario = Scenario(
        SITES,
        ROUGH,
        SMOOTH,
        gain=FractionalGain(2.0, 0.5),
        effect=-2,
        covariate_noise=0.3,
        response_noise=0.1,
        confounder=confounder,
        confounder_effect=0.7,
    )
    table = scenario.draw(seed=4, replicates=20_000)
    draws = np.vstack([table[name].to_numpy().reshape(-1, len(SITES)).T for name in ("covariate", "response")])

    identity = np.eye(len(SITES))
    expected = np.kron(np.diag([0.3**2, 0.1**2]), identity) + np.kron(np.diag([0, 1]), SMOOTH(distances(SITES)))
    for covariance, direct_effect in ((ROUGH, 0), (confounder, 0.7)):
        loadings = np.kron([[1, 0], [direct_effect, -2]], identity)
        expected += loadings @ fractional_joint(SITES, covariance, 0.5) @ loadings.T
    assert_covariance(draws, expected)


def test_table_keeps_the_sites_in_order_and_repeats_with_the_seed():
    sites = pd.DataFrame({"east": [5e5 + 3, 5e5, 5e5 + 3], "north": [1.0, 2.0, 1.0]})
    scenario = Scenario(sites, ROUGH, None, effect=3)
    table = scenario.draw(seed=5, replicates=2)
    assert scenario.coords == ("east", "north")
    assert table["east"].tolist() == 2 * sites["east"].tolist()
    assert table["replicate"].tolist() == [0, 0, 0, 1, 1, 1]
    assert table["covariate"][0] == table["covariate"][2] != table["covariate"][3]
    assert table["response"].equals(3 * table["covariate"])
    assert table.equals(scenario.draw(seed=5, replicates=2))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: RandomField(SITES, Matern(1, 2)), "all given"),
        (lambda: RandomField(np.zeros((5, 4)), ROUGH), "one to three columns"),
        (lambda: RandomField([], ROUGH), "a row for each site"),
        (lambda: RandomField([0, np.nan], ROUGH), "missing"),
        (lambda: RandomField(["here", "there"], ROUGH), "numbers"),
        (lambda: RandomField(SITES, ROUGH, "blur"), "gain must be"),
        (lambda: RandomField(SITES, ROUGH, FractionalGain(1, -0.5)), "smoothness of 0"),
        (lambda: RandomField(SITES, ROUGH).draw(replicates=0), "replicates"),
        (lambda: RandomField(SITES, ROUGH).draw(seed=-1), "seed"),
        (lambda: Scenario(SITES, ROUGH, SMOOTH, response_noise=-1), "response_noise must be at least 0"),
        (lambda: Scenario(pd.DataFrame({"response": [1.0]}), ROUGH, SMOOTH), "cannot be called"),
        (lambda: FractionalGain(1, 9), "order"),
        (lambda: GaussianBlur(0), "sd must be above 0"),
        (lambda: DiscAverage(np.inf), "finite"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
