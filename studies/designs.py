"""The scenarios on which the scale check is scored.

`DESIGNS[name](sites, seed).draw(run)` gives one data set with its truth, the same on every call.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import domain_fields
import numpy as np
import pandas as pd
from scipy import fft

from kriglet.arrays import Floats
from kriglet.covariances.autoregressions import CAR
from kriglet.covariances.matern import Matern
from kriglet.scenarios.scenario import RandomField, Scenario
from kriglet.scenarios.true_gains import DiscAverage, FractionalGain, GaussianBlur, TrueGain

RUNS_PER_LAYOUT = 50
SD, RANGE, BOX, NOISE, ORDINARY_NOISE = 1.3, 2.5, np.array([20.0, 15.0]), 0.2, 0.6
ERROR = Matern(SD**2, RANGE, 2.0)
ERROR_NUGGET_SD = SD * 1e-9**0.5
SMOOTHING = FractionalGain(RANGE, 0.5)

Generator = np.random.Generator
Sampler = Callable[[Generator], pd.DataFrame] | list[pd.DataFrame]  # or all of a layout's runs, drawn at once


def scattered(count: int, rng: Generator) -> Floats:
    return rng.random((count, 2)) * BOX


def clustered(count: int, rng: Generator) -> Floats:
    """Four fifths of the sites in 15 towns of unequal size, the rest anywhere."""
    sites, towns, members = scattered(count, rng), scattered(15, rng), 4 * count // 5
    sites[:members] = rng.normal(rng.choice(towns, members, p=rng.dirichlet(np.full(len(towns), 2))), 0.5)
    return sites


def grid(count: int, rng: Generator) -> Floats:
    step = np.sqrt(BOX.prod() / count)
    return step * np.indices(np.rint(BOX / step).astype(int)).reshape(2, -1).T


def series(count: int, rng: Generator) -> Floats:
    return np.linspace(0, 100, count)


def solid(count: int, rng: Generator) -> Floats:
    return rng.random((count, 3)) * [12, 10, 8]


def heavy_tailed(table: pd.DataFrame, rng: Generator) -> Floats:
    return NOISE * rng.standard_t(3, len(table)) / np.sqrt(3)


def uneven(table: pd.DataFrame, rng: Generator) -> Floats:
    """The standard deviation grows tenfold from west to east, and the fit is not told."""
    sd = 10 ** (table["x"].to_numpy() / BOX[0])
    return rng.normal(0, NOISE * sd / np.sqrt(np.mean(sd**2)))


@dataclass(frozen=True)
class Recipe:
    """One Gaussian covariate. The defaults give a rough one whose model is right."""

    smoothness: float = 1.0
    gain: TrueGain | None = None
    layout: Callable[[int, Generator], Floats] = scattered
    effect: float = 1.0
    covariate_noise: float = 0.0
    response_noise: float = 0.0
    unusual_noise: Callable[[pd.DataFrame, Generator], Floats] | None = None
    confounder: Matern | None = None
    replicates: int | None = None
    terms: str = ""  # the right side of the formula, if it is more than the covariates

    @property
    def effects(self) -> dict[str, float]:
        return {"covariate": self.effect}

    @property
    def mismatched(self) -> tuple[str, ...]:
        """The terms for which one slope does not serve all scales."""
        is_mismatched = self.gain or self.covariate_noise or self.confounder
        return tuple(term for term in self.effects if "covariate" in term) if is_mismatched else ()

    @property
    def has_response_noise(self) -> bool:
        return bool(self.response_noise or self.unusual_noise)

    @property
    def is_in_the_family(self) -> bool:
        """Whether one of the gains that the check fits describes it."""
        return not (isinstance(self.gain, DiscAverage) or self.confounder)

    def options(self, count: int) -> dict[str, Any]:
        """For the fit, beyond the default coordinates and replicates."""
        return {}

    def set_up(self, count: int, rng: Generator) -> Sampler:
        scenario = Scenario(
            self.layout(count, rng),
            Matern(SD**2, RANGE, self.smoothness),
            ERROR,
            gain=self.gain,
            effect=self.effect,
            covariate_noise=self.covariate_noise,
            response_noise=np.hypot(self.response_noise, ERROR_NUGGET_SD),
            confounder=self.confounder,
        )

        def draw(rng: Generator) -> pd.DataFrame:
            table = scenario.draw(rng, self.replicates or 1)
            if self.unusual_noise:
                table["response"] += self.unusual_noise(table, rng)
            return (
                table.assign(soil=rng.choice(["clay", "loam", "sand"], len(table))) if "soil" in self.terms else table
            )

        return draw


class Curved(Recipe):
    """The interaction or the square is not idle. Both are taken of the covariate after the gain."""

    @property
    def effects(self) -> dict[str, float]:
        further = {"covariate:soil[T.sand]": 0.5} if "soil" in self.terms else {"I(covariate ** 2)": 0.2}
        return {"covariate": self.effect} | further

    def set_up(self, count: int, rng: Generator) -> Sampler:
        sites, (slope, further) = self.layout(count, rng), self.effects.values()
        fields, error = RandomField(sites, Matern(SD**2, RANGE, self.smoothness), self.gain), RandomField(sites, ERROR)

        def draw(rng: Generator) -> pd.DataFrame:
            recorded, acting = (each[:, 0] for each in fields.draw_with_image(rng, 1))
            soil = rng.choice(["clay", "loam", "sand"], len(sites))
            response = (slope + further * (soil == "sand" if "soil" in self.terms else acting)) * acting
            response += error.draw(rng)[:, 0] + rng.normal(0, self.response_noise, len(sites))
            return pd.DataFrame(sites, columns=["x", "y"]).assign(covariate=recorded, soil=soil, response=response)

        return draw


class ThreeCovariates(Recipe):
    """Each pair has a correlation of 0.5. The gain acts on the first alone."""

    @property
    def effects(self) -> dict[str, float]:
        return {"covariate": self.effect, "second": 0.5, "third": -1.0}

    def set_up(self, count: int, rng: Generator) -> Sampler:
        sites = self.layout(count, rng)
        fields, error = RandomField(sites, Matern(SD**2, RANGE, self.smoothness), self.gain), RandomField(sites, ERROR)
        mixing = np.linalg.cholesky((1 + np.eye(3)) / 2).T

        def draw(rng: Generator) -> pd.DataFrame:
            recorded, images = (each @ mixing for each in fields.draw_with_image(rng, 3))
            response = np.c_[images[:, 0], recorded[:, 1:]] @ list(self.effects.values()) + error.draw(rng)[:, 0]
            return pd.DataFrame(np.c_[sites, recorded, response], columns=["x", "y", *self.effects, "response"])

        return draw


class SpeckledCovariate(Recipe):
    """The covariate has a nugget, which acts on the response like the rest of it."""

    def set_up(self, count: int, rng: Generator) -> Sampler:
        without = super().set_up(count, rng)

        def draw(rng: Generator) -> pd.DataFrame:
            table = without(rng)
            nugget = rng.normal(0, ORDINARY_NOISE, len(table))
            return table.assign(
                covariate=table["covariate"] + nugget, response=table["response"] + self.effect * nugget
            )

        return draw


class SkewedCovariate(Recipe):
    """The exponential of a field of variance 1. It lives on a fine periodic lattice, where the gain acts exactly."""

    def set_up(self, count: int, rng: Generator) -> Sampler:
        side, step = 1024, 0.04
        shape = np.rint(BOX / step).astype(int)
        nodes = np.unravel_index(rng.choice(shape.prod(), count, replace=False), shape)
        sites = step * np.column_stack(nodes)
        error = RandomField(sites, ERROR)
        frequency = 2 * np.pi * np.hypot(fft.fftfreq(side, step)[:, None], fft.rfftfreq(side, step))
        amplitude = (1 + (RANGE * frequency) ** 2) ** (-(self.smoothness + 1) / 2)
        amplitude /= np.linalg.norm(fft.irfft2(amplitude))

        def draw(rng: Generator) -> pd.DataFrame:
            recorded = np.exp(fft.irfft2(amplitude * fft.rfft2(rng.standard_normal((side, side)))))
            acting = fft.irfft2(self.gain(frequency, 2) * fft.rfft2(recorded)) if self.gain else recorded
            response = self.effect * acting[nodes] + error.draw(rng)[:, 0]
            return pd.DataFrame(np.c_[sites, recorded[nodes], response], columns=["x", "y", "covariate", "response"])

        return draw


@dataclass(frozen=True)
class OnDomain(Recipe):
    """Whittle-Matérn fields, and a gain in the domain's own Laplacian."""

    setting: Callable[[int], domain_fields.Setting] = domain_fields.surface
    error: Matern | CAR = ERROR

    @property
    def has_response_noise(self) -> bool:
        """A CAR is about as rough as noise."""
        return isinstance(self.error, CAR)

    def options(self, count: int) -> dict[str, Any]:
        return {"coords": self.setting(count).coords, "domain": self.setting(count).domain}

    def set_up(self, count: int, rng: Generator) -> Sampler:
        setting = self.setting(count)
        table, read = setting.sites(count, rng)
        covariate, orders = Matern(SD**2, RANGE, self.smoothness), [0, self.gain.order if self.gain else 0]
        recorded, acting = (read @ each for each in setting.fields(covariate, orders, RUNS_PER_LAYOUT, rng))
        responses = self.effect * acting + read @ setting.errors(self.error, RUNS_PER_LAYOUT, rng)
        return [table.assign(covariate=x, response=y) for x, y in zip(recorded.T, responses.T, strict=True)]


CORE = {
    "correct-rough": Recipe(),
    "correct-smooth": Recipe(2.5, response_noise=NOISE),
    "very-rough": Recipe(0.5, FractionalGain(RANGE, 0.75)),
    "rough": Recipe(1.0, SMOOTHING),
    "rough-noisy-response": Recipe(1.0, SMOOTHING, response_noise=NOISE),
    "too-smooth": Recipe(2.5, FractionalGain(RANGE, -0.5)),
    "blurred": Recipe(1.0, GaussianBlur(0.6**0.5)),
    "noisy-covariate": Recipe(2.0, covariate_noise=0.3),
}
# Right models in which GLS's t is about 3 to 6, as in most real studies.
MODEST = {
    "modest-rough": Recipe(effect=0.35, response_noise=ORDINARY_NOISE),
    "modest-smooth": Recipe(2.5, effect=0.9, response_noise=ORDINARY_NOISE),
    "modest-speckled": SpeckledCovariate(effect=0.2, response_noise=ORDINARY_NOISE),
}
# Mismatches that the test often misses.
WEAK = {
    "weak-rough": Recipe(1.0, SMOOTHING, effect=0.5, response_noise=ORDINARY_NOISE),
    "weak-short-gain": Recipe(1.0, FractionalGain(0.5, 0.5), effect=0.5, response_noise=ORDINARY_NOISE),
    "weak-blurred": Recipe(1.0, GaussianBlur(0.6**0.5), effect=0.5, response_noise=ORDINARY_NOISE),
    "weak-noisy-covariate": Recipe(2.0, effect=0.3, covariate_noise=0.3, response_noise=ORDINARY_NOISE),
}
REPLICATES = (1, 6, 24)
_VARIATIONS = {
    "clustered": Recipe(layout=clustered),
    "grid": Recipe(layout=grid),
    "time-series": Recipe(layout=series),
    "3d": Recipe(layout=solid),
    **{f"replicates-{count}": Recipe(replicates=count) for count in REPLICATES},
    "three-covariates": ThreeCovariates(),
    "skewed": SkewedCovariate(),
    "heavy-tails": Recipe(unusual_noise=heavy_tailed),
    "uneven-noise": Recipe(unusual_noise=uneven),
}
_FURTHER_TERMS = {
    "interaction": "covariate * soil",
    "square": "covariate + I(covariate**2)",
    "smooth": "s(covariate)",
    "varying": "varying(covariate)",
}
# Idle further terms beside right models and mismatches, and then real ones.
BESIDE = {
    **{
        f"{name}-beside-{further}": replace((CORE | MODEST)[name], terms=_FURTHER_TERMS[further])
        for further in ("interaction", "square")
        for name in ("correct-rough", "modest-rough", *list(CORE)[2:])
    },
    **{
        f"{name}-beside-{further}": replace((CORE | MODEST)[name], terms=_FURTHER_TERMS[further])
        for further in ("smooth", "varying")
        for name in ("modest-rough", "rough")
    },
    **{
        f"{further}-{version}": Curved(gain=gain, response_noise=NOISE, terms=_FURTHER_TERMS[further])
        for further in ("interaction", "square")
        for version, gain in (("correct", None), ("mismatched", SMOOTHING))
    },
}
_DOMAINS = {
    "surface": OnDomain(setting=domain_fields.surface),
    "network": OnDomain(setting=domain_fields.network),
    "globe": OnDomain(setting=domain_fields.globe),
    "lattice-matern": OnDomain(setting=domain_fields.lattice),
    "lattice-car": OnDomain(setting=domain_fields.lattice, error=CAR(0.1, 0.24)),
}
RECIPES = {
    **CORE,
    **MODEST,
    **WEAK,
    **BESIDE,
    **{
        f"{name}-{version}": replace(recipe, gain=gain)
        for name, recipe in _VARIATIONS.items()
        for version, gain in (("correct", None), ("mismatched", SMOOTHING))
    },
    **{
        f"{domain}-{name}": replace(recipe, smoothness=CORE[name].smoothness, gain=CORE[name].gain)
        for domain, recipe in _DOMAINS.items()
        for name in ("correct-rough", "rough", "too-smooth")
    },
    "no-effect-rough": Recipe(effect=0.0),
    "no-effect-smooth": Recipe(2.5, effect=0.0, response_noise=NOISE),
    "disc-average": Recipe(gain=DiscAverage(1.5)),
    "confounder": Recipe(confounder=Matern(SD**2, RANGE, 2.5)),
}


@dataclass(frozen=True)
class Case:
    """A data set for `kg.fit(formula, table, **options)`, and the truth behind it."""

    table: pd.DataFrame
    formula: str
    options: dict[str, Any]
    effects: dict[str, float]


@dataclass
class Design:
    """Draws a scenario. Setting up a layout is the slow part, so take the runs in order."""

    name: str
    sites: int
    seed: int
    _latest: dict[int, list[pd.DataFrame]] = field(default_factory=dict, init=False, repr=False)

    def draw(self, run: int) -> Case:
        recipe, layout = RECIPES[self.name], run // RUNS_PER_LAYOUT
        stream = [self.seed, zlib.crc32(self.name.encode()), self.sites]
        if layout not in self._latest:
            self._latest.clear()
            sampler = recipe.set_up(self.sites, np.random.default_rng([*stream, 1, layout]))
            if callable(sampler):  # it may hold a gigabyte, so only its draws are kept
                runs = range(layout * RUNS_PER_LAYOUT, (layout + 1) * RUNS_PER_LAYOUT)
                sampler = [sampler(np.random.default_rng([*stream, 2, each])) for each in runs]
            self._latest[layout] = sampler
        table = self._latest[layout][run % RUNS_PER_LAYOUT]
        options: dict[str, Any] = {"coords": tuple(name for name in "xyz" if name in table)}
        options |= recipe.options(self.sites)
        if recipe.replicates:
            options["replicate"] = "replicate"
        formula = f"response ~ {recipe.terms or ' + '.join(recipe.effects)}"
        return Case(table, formula, options, recipe.effects)


DESIGNS: dict[str, Callable[[int, int], Design]] = {name: partial(Design, name) for name in RECIPES}
