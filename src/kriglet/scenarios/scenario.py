"""Simulate Gaussian fields, and regressions with a known effect, at the user's own sites."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import blas

from kriglet.arguments import Seed, check_count, check_number, seeded_generator
from kriglet.arrays import Floats
from kriglet.covariances.matern import SMOOTHNESS_LIMITS, Matern
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.domains.continuous.spaces import Plane
from kriglet.errors import InputError
from kriglet.linalg import dense
from kriglet.runtime.threads import single_threaded_blas, spans
from kriglet.scenarios.true_gains import FractionalGain, TrueGain
from kriglet.scenarios.turning_bands import TurningBands

MOST_DENSE_SITES = 6000
# White noise, as a share of the variance, that covers the rounding errors in a covariance matrix.
_JITTERS = (1e-12, 1e-11, 1e-10)
_SIMULATED_COLUMNS = ("replicate", "covariate", "response", "acting", "confounder")


class RandomField:
    """A Gaussian field of mean zero at fixed sites, with its image under a gain. Set up once, drawn many times.

    >>> RandomField([0.0, 0.5, 2.0], Matern(variance=1, range=1, smoothness=1.5)).draw(seed=1, replicates=5).shape
    (3, 5)
    """

    def __init__(self, sites: ArrayLike | pd.DataFrame, covariance: Matern, gain: TrueGain | None = None) -> None:
        variance, range_, smoothness = _matern_parameters(covariance)
        if not isinstance(gain, TrueGain | None):
            raise InputError(f"gain must be FractionalGain, GaussianBlur, DiscAverage or None; got {gain!r}.")
        if isinstance(gain, FractionalGain) and smoothness + 2 * gain.order < SMOOTHNESS_LIMITS[0] - 1e-12:
            raise InputError(
                f"A gain of order {gain.order:g} leaves this field a smoothness of {smoothness + 2 * gain.order:g}, "
                f"and it needs at least {SMOOTHNESS_LIMITS[0]:g}. Raise the order or the field's smoothness."
            )
        points, self._point_of_site = np.unique(site_points(sites), axis=0, return_inverse=True)
        self._sd = np.sqrt(variance)
        with single_threaded_blas():
            root = _DenseRoot.find(points, range_, smoothness, gain) if len(points) <= MOST_DENSE_SITES else None
            self._sampler = root or TurningBands(points, range_, smoothness, gain)

    def draw(self, seed: Seed = None, replicates: int = 1) -> Floats:
        """The field, with a row for each site and a column for each independent replicate."""
        return self.draw_with_image(seed, replicates)[0]

    def draw_with_image(self, seed: Seed = None, replicates: int = 1) -> tuple[Floats, Floats]:
        """The field and its image under the gain."""
        check_count("replicates", replicates, least=1)
        with single_threaded_blas():
            versions = self._sampler.draw(seeded_generator(seed), replicates)
        return self._sd * versions[0, self._point_of_site], self._sd * versions[-1, self._point_of_site]


class Scenario:
    """A regression whose truth is known. With independent Gaussian fields X, Z (the confounder) and E (the error):

        covariate = X + Z + covariate_noise * white noise
        acting    = gain applied to X + Z
        response  = effect * acting + confounder_effect * Z + E + response_noise * white noise

    >>> sites = np.random.default_rng(0).uniform(0, 20, (200, 2))
    >>> scenario = Scenario(sites, Matern(1, 2.5, 1), Matern(1, 2.5, 2), gain=FractionalGain(2.5, 0.5))
    >>> list(scenario.draw(seed=1))
    ['x', 'y', 'replicate', 'covariate', 'response', 'acting']
    """

    def __init__(
        self,
        sites: ArrayLike | pd.DataFrame,
        covariate: Matern,
        error: Matern | None,
        *,
        gain: TrueGain | None = None,
        effect: float = 1.0,
        covariate_noise: float = 0.0,
        response_noise: float = 0.0,
        confounder: Matern | None = None,
        confounder_effect: float = 1.0,
    ) -> None:
        check_number("effect", effect)
        check_number("confounder_effect", confounder_effect)
        check_number("covariate_noise", covariate_noise, 0)
        check_number("response_noise", response_noise, 0)
        self._sites = _site_table(sites)
        self.coords = tuple(self._sites)
        if taken := [name for name in self.coords if name in _SIMULATED_COLUMNS]:
            raise InputError(f"A coordinate cannot be called '{taken[0]}': the simulation adds a column of that name.")
        self._effect, self._confounder_effect = effect, confounder_effect
        self._covariate_noise, self._response_noise = covariate_noise, response_noise
        self._covariate = RandomField(self._sites, covariate, gain)
        self._error = None if error is None else RandomField(self._sites, error)
        self._confounder = None if confounder is None else RandomField(self._sites, confounder, gain)

    def draw(self, seed: Seed = None, replicates: int = 1) -> pd.DataFrame:
        """A row for each site in each replicate. Every field and noise is drawn afresh for each replicate."""
        rng = seeded_generator(seed)
        covariate, acting = self._covariate.draw_with_image(rng, replicates)
        rest = self._response_noise * rng.standard_normal(acting.shape)
        covariate += self._covariate_noise * rng.standard_normal(acting.shape)
        if self._error is not None:
            rest += self._error.draw(rng, replicates)
        hidden = {}
        if self._confounder is not None:
            hidden["confounder"], image = self._confounder.draw_with_image(rng, replicates)
            covariate += hidden["confounder"]
            acting += image
            rest += self._confounder_effect * hidden["confounder"]
        columns = {"covariate": covariate, "response": self._effect * acting + rest, "acting": acting, **hidden}
        return pd.concat([self._sites] * replicates, ignore_index=True).assign(
            replicate=np.arange(replicates).repeat(len(acting)),
            **{name: values.T.ravel() for name, values in columns.items()},
        )


def matern_process(covariance: Matern, dimension: int, nugget: float = 0.0) -> Process:
    """The process of a covariance whose parameters are all given."""
    return Process(parameters_of(Matern(*_matern_parameters(covariance)), nugget), dimension)


def _matern_parameters(covariance: Matern) -> tuple[float, float, float]:
    if isinstance(covariance, Matern) and not covariance.is_extended:
        variance, range_, smoothness = covariance.parameters.values()
        if variance and range_ and smoothness:
            return variance, range_, smoothness
    raise InputError(f"A plain Matern with its variance, range and smoothness all given is needed; got {covariance!r}.")


def site_points(sites: ArrayLike | pd.DataFrame) -> Floats:
    """Checked planar coordinates, centred, with a row for each site."""
    coordinates = _site_table(sites).to_numpy()
    return Plane().embedding(coordinates, ())(coordinates)


def _site_table(sites: ArrayLike | pd.DataFrame) -> pd.DataFrame:
    try:
        values = np.array(sites, dtype=float)
    except (TypeError, ValueError):
        raise InputError("sites must hold the coordinates and nothing else, all as numbers.") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not len(values) or not 1 <= values.shape[1] <= 3:
        raise InputError(f"sites needs a row for each site and one to three columns; got the shape {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError("sites has missing or infinite coordinates.")
    return pd.DataFrame(values, columns=[str(name) for name in getattr(sites, "columns", "xyz"[: values.shape[1]])])


class _DenseRoot:
    """The Cholesky factor of the joint covariance of a field of variance 1 and its image."""

    def __init__(self, lower: Floats, count: int) -> None:
        self._lower, self._count = lower, count

    @classmethod
    def find(cls, points: Floats, range_: float, smoothness: float, gain: TrueGain | None) -> "_DenseRoot | None":
        """None if the matrix would need so much jitter that the finest scales would show it."""
        count, dimension = points.shape
        blocks = {(0, 0): (matern_process(Matern(1.0, range_, smoothness), dimension).functions, 0)}
        if gain is not None:
            filtered = gain.correlations(range_, smoothness, dimension)
            blocks |= {(1, 0): (filtered, 0), (1, 1): (filtered, 1)}
        versions = 1 if gain is None else 2
        joint = np.zeros((versions, count, versions, count))
        matrix = joint.reshape(versions * count, -1)
        for jitter in _JITTERS:
            for (row, column), (functions, which) in blocks.items():
                for some in spans(count, 512):
                    joint[row, some, column] = functions.matrix(points[some], points, which)
            matrix[np.diag_indices(len(matrix))] *= 1 + jitter
            try:
                return cls(dense.cholesky(matrix), count)
            except np.linalg.LinAlgError:
                continue
        return None

    def draw(self, rng: np.random.Generator, replicates: int) -> Floats:
        white = rng.standard_normal((len(self._lower), replicates))
        # BLAS reads the transpose in place, and only its upper triangle.
        return blas.dtrmm(1.0, self._lower.T, white, trans_a=True).reshape(-1, self._count, replicates)
