"""Every kind of fit, by name. Each is timed as a feature, and the features of a result start from the saved ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import kriglet as kg
from features.case import SMOOTHNESS, TRIALS, XY

MATERN = kg.Matern(smoothness=SMOOTHNESS)
VARYING = "varying(w2)"
_ONE_MATERN = {"covariance": MATERN, "method": "ml", "check_scales": False}
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_SOLID, _THREE = (*XY, "depth"), ("z", "z2", "z3")
_ON_SURFACE = kg.Matern(smoothness=1)


@dataclass(frozen=True)
class Fitting:
    rows: str = "table"
    """The case's table."""
    responses: tuple[str, ...] = ("z",)
    term: str | None = None
    domain: Callable | None = None
    """Takes the case, and returns the work of building the domain, which counts in the time."""
    options: Mapping = field(default_factory=dict)

    def formulas(self, case):
        return [case.formula(each, self.term) for each in self.responses]

    def work(self, case):
        table, domain = getattr(case, self.rows), self.domain(case) if self.domain else lambda: None
        formula = self.formulas(case) if len(self.responses) > 1 else self.formulas(case)[0]
        return lambda: kg.fit(formula, table, domain=domain(), **{"coords": XY, **self.options})


def _default(rows="table", responses=("z",), term=None, domain=None, **options):
    return Fitting(rows, responses, term, domain, options)


def _given(*arguments, **options):
    """One Matérn by maximum likelihood, without the scale check, unless the options say otherwise."""
    return _default(*arguments, **_ONE_MATERN | options)


def _under(family, response, fitting=_given, **options):
    return fitting("outcomes", (response,), family=family, **options)


def _built(make, *inputs):
    """The inputs are tables of the case, and are made before the clock starts."""

    def domain(case):
        given = [getattr(case, each) for each in inputs]
        return lambda: make(*given)

    return domain


def _mesh():
    return kg.Mesh.polygon(_SQUARE, resolution=0.01)


def _on_lattice(covariance, responses=("z",), **options):
    return _given("areas", responses, domain=_built(kg.Lattice, "pairs"), coords="id", covariance=covariance, **options)


FITS = {
    "default": _default(),
    "matern": _given(),
    "checked": _given(check_scales=True),
    "anisotropic": _given(covariance=kg.Matern(smoothness=SMOOTHNESS, anisotropic=True)),
    "two-components": _given(covariance=MATERN + kg.Matern(smoothness=0.5)),
    "non-stationary": _given(covariance=kg.Matern(smoothness=SMOOTHNESS, variance_by="w2", range_by="w1")),
    "wendland": _given(covariance=kg.Wendland(smoothness=SMOOTHNESS)),
    "error-variance": _given("uncertain", error_variance="variance"),
    "square-root": _given("squared", ("sqrt(z)",)),
    "normal-score": _given("squared", ("normal_score(z)",)),
    "exact": _given(solver=kg.Exact()),
    "tapered": _given(solver=kg.Tapered()),
    "sphere": _given("on_globe", domain=_built(kg.Sphere)),
    "solid": _given("holes", coords=_SOLID, covariance=kg.Matern(smoothness=SMOOTHNESS, anisotropic=True)),
    "dipping-layers": _given("holes", coords=_SOLID, covariance=None),
    "sphere-and-depth": _given("casts", coords=_SOLID, domain=_built(kg.Sphere)),
    "time": _given("panel", time="year"),
    "replicates": _given("panel", replicate="year"),
    "persistent": _given("panel", replicate="year", persistent=MATERN),
    "groups": _given("grouped", term="(1 | group)"),
    "random-slopes": _given("grouped", term="(1 | group) + (0 + w2 | group)"),
    "varying": _given("varying", term=VARYING),
    "smooth": _given("curved", term="s(w2)"),
    "binary": _under("binomial", "present"),
    "binary-default": _under("binomial", "present", _default),
    "binomial": _under("binomial", f"cbind(infected, {TRIALS} - infected)"),
    "poisson": _under("poisson", "count", nugget=0),
    "poisson-default": _under("poisson", "count", _default),
    "negative-binomial": _under("negative_binomial", "clumped"),
    "gamma": _under("gamma", "amount"),
    "tweedie": _under("tweedie", "catch"),
    "beta": _under("beta", "share"),
    "student": _under("student", "wild"),
    "delta-gamma": _under("delta_gamma", "catch"),
    "delta-lognormal": _under("delta_lognormal", "catch"),
    "censored": _under("gaussian", "censored"),
    "joint": _given("several", _THREE),
    "joint-default": _default("several", _THREE),
    "joint-families": _given("several", ("z", "present"), family=["gaussian", "binomial"]),
    "mesh": _given(domain=_built(_mesh), covariance=_ON_SURFACE),
    "medium": _given(
        domain=_built(lambda: kg.Medium(_mesh(), kappa=lambda points: 1 + points[:, 0])), covariance=_ON_SURFACE
    ),
    "globe-mesh": _given("on_globe", domain=_built(lambda: kg.Mesh.sphere(resolution=250)), covariance=_ON_SURFACE),
    "interval": _given("on_line", domain=_built(lambda: kg.Mesh.interval(0, 1)), coords="x"),
    "network": _given("on_streets", domain=_built(kg.Network, "streets")),
    "lattice": _on_lattice(kg.SAR()),
    "lattice-default": _default("areas", domain=_built(kg.Lattice, "pairs"), coords="id"),
    "lattice-counts": _on_lattice(kg.BYM2(), ("count",), family="poisson"),
    "lattice-time": _given(
        "yearly_areas",
        domain=lambda case: _built(kg.Lattice, "pairs")(case.tenth),
        coords="id",
        time="year",
        covariance=kg.CAR(),
    ),
}


def timed_fit(name, case):
    """The work of one fit. Its result is held for `keep_latest`."""
    work = FITS[name].work(case)
    return lambda: case.unsaved.update({name: work()})


def keep_latest(case):
    """Save what has just been timed, for the features that start from it."""
    for name in list(case.unsaved):
        case.kept(f"{name}.kriglet", case.unsaved.pop(name).save)


def model_file(case, name="checked"):
    return case.kept(f"{name}.kriglet", lambda path: FITS[name].work(case)().save(path))


def model(case, name="checked"):
    """Loaded anew, so that no feature gains from the neighbours that another has found."""
    return kg.load(model_file(case, name))


def parameters_file(case):
    """For the peers that predict with a given covariance."""

    def write(path):
        fitted = model(case).parameters.loc[["variance", "range", "smoothness", "nugget"], ["estimate"]]
        fitted.T.to_csv(path, index=False)

    return case.kept("parameters.csv", write)
