"""`fit` and `load`: from the user's arguments to a result."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from kriglet.arguments import check_choice
from kriglet.confounding.finding import Effect
from kriglet.confounding.joint_analysis import JointAnalysis
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.covariances.covariance import Covariance, check_parameter
from kriglet.covariances.matern import Matern
from kriglet.covariances.on_domain import simplest_covariance
from kriglet.covariances.structure import covariance_covariates
from kriglet.domains.choice import GivenDomain, domain_for, in_angular_unit, lattice_of
from kriglet.domains.continuous.spaces import Plane
from kriglet.errors import InputError
from kriglet.formula.observations import Observations, read_observations
from kriglet.inference.likelihood import Method
from kriglet.inference.model import Model, Specification
from kriglet.io.gridded import grid_crs
from kriglet.io.inputs import inputs_of, with_fingerprints
from kriglet.io.sources import coordinate_names, open_source
from kriglet.io.tables.reading import Missing, Reading
from kriglet.io.vectors.geometry import GEOMETRY_Z, degrees_per_unit, reference_system, refuse_unused_heights
from kriglet.joint_fitting import fit_several
from kriglet.model.assembly import occasions
from kriglet.model.dispersion import needs_nugget, usual_nugget
from kriglet.model.families.checks import check_response
from kriglet.model.families.delta import Delta
from kriglet.model.families.family import Family
from kriglet.model.families.hidden_counts import with_hidden_counts
from kriglet.model.families.kinds import NOISE_VARIANCE
from kriglet.model.families.names import FamilyName, LinkName, family_named
from kriglet.pipeline import analyse
from kriglet.result import Fit
from kriglet.result.joint import JointFit
from kriglet.runtime.cluster import check_client, on_cluster
from kriglet.runtime.memory import reporting_lack_of_memory
from kriglet.runtime.threads import single_threaded_blas
from kriglet.solvers.interface import Solver
from kriglet.storage.saved_model import read_model


@single_threaded_blas()
@reporting_lack_of_memory()
def fit(
    formula: str | list[str] | tuple[str, ...],
    data: Any,
    *,
    coords: str | Sequence[str] | None = None,
    domain: GivenDomain = None,
    family: FamilyName = "gaussian",
    link: LinkName | None = None,
    covariance: Covariance | None = None,
    nugget: float | Literal["estimate"] | None = None,
    solver: Solver | None = None,
    method: Method = "reml",
    replicate: str | None = None,
    time: str | None = None,
    persistent: Matern | bool | None = None,
    error_variance: str | None = None,
    check_scales: bool = True,
    effect: Effect | None = None,
    missing: Missing = None,
    encoding: str | None = None,
    client: Any = None,
) -> Fit:
    """Fit a regression whose error is a spatial field plus independent noise.

    Args:
        formula: Such as ``"log(zinc) ~ sqrt(dist) + C(ffreq)"``. A covariate can be smoothed over space with
            ``blur``, ``fractional``, ``covariance_power`` or ``lowess``. A list of formulas gives a `JointFit` of
            several responses. `family`, `link` and `error_variance` may then be lists too, `covariance` may hold
            `Coregional` components, and `nugget` a matrix.
        data: A pandas or polars frame, a GeoDataFrame, an xarray object, or the path of a CSV, xlsx, Parquet,
            GeoJSON, GeoPackage or shapefile. ``"survey.xlsx:2021"`` chooses a sheet or layer.
        coords: One to three column names. The default is the points, the polygons' centroids or a grid's axes.
            On a lattice, the column of the areas' ids.
        domain: `Plane()`, `Sphere()`, or a `Mesh`, `Network`, `Medium` or `Lattice`. The default is the sphere for
            a geographic reference system or for columns named as longitude and latitude, and otherwise the plane.
        family: The response's distribution given the effects: ``"gaussian"``, ``"poisson"``,
            ``"negative_binomial"``, ``"binomial"``, ``"gamma"``, ``"tweedie"``, ``"beta"``, ``"student"``,
            ``"delta_gamma"`` or ``"delta_lognormal"``.
        link: Such as ``"log"``, ``"probit"`` or ``"cloglog"``. By default it is the logit for the binomial and the
            beta, the identity for the Gaussian and Student's t, and otherwise the logarithm.
        covariance: A `Matern`, a `Wendland` or a sum of them; parameters that it leaves out are estimated. By default,
            anisotropy and further components are added to one Matérn for as long as BIC improves. A lattice also
            takes `CAR`, `SAR` and `BYM2`; its default is chosen by BIC too.
        nugget: The variance of the independent noise; estimated by default. With `CAR`, `SAR` or `BYM2` and one row
            for each area, it is 0 unless you pass ``"estimate"``. Under a family it is each row's own effect on the
            link scale, and by default only Poisson counts and binomial counts of several trials have one.
            If the covariance is left open too, clumped Poisson counts get the negative binomial in its place.
        solver: `Exact()`, `Vecchia()` or `Tapered()`; by default one of the first two, chosen by size. On a
            mesh, network or lattice, `Exact()` or `Markov()`.
        method: ``"reml"`` or ``"ml"``.
        replicate: A column whose values label replicates, such as years, that share all parameters.
        time: A column of numbers or dates. The covariance then has a range in time, in days for dates.
        persistent: Whether the error has a part that all replicates or times share, or that part's `Matern`.
            By default it is tried whenever the covariance is chosen from the data.
        error_variance: A column of known measurement variances, which add to the nugget.
        check_scales: Whether to check that each covariate's slope is the same at all scales.
        effect: ``"broad"`` or ``"fine"``, if you know which scale carries the effects.
        missing: The data's own codes for a missing value, such as ``[-9999]``, or a mapping with such a list for
            some columns. With ``[]`` there are none: -9999 is then a number, and ``NA`` a label.
        encoding: That of a text file, such as ``"cp1250"``. By default it is UTF-8, UTF-16 or Windows-1252.
        client: A `dask.distributed.Client`, whose workers then do the large steps of the fit and of its predictions.

    Raises:
        InputError: The data or an argument cannot be used; the message says why.
    """
    if isinstance(formula, list | tuple):
        return fit_several(fit, **locals())
    method = method.lower() if isinstance(method, str) else method  # type: ignore[assignment]
    check_choice("method", method, Method)
    estimate_nugget = isinstance(nugget, str) and nugget == "estimate"
    known_nugget: Any = None if estimate_nugget else nugget
    check_parameter("nugget", known_nugget, zero_allowed=True)
    if not isinstance(check_scales, bool | np.bool_):
        raise InputError(f"check_scales must be True or False; got {check_scales!r}.")
    if effect is not None:
        check_choice("effect", effect, Effect)
    if effect == "broad" and not check_scales:
        raise InputError('effect="broad" needs the scale check, which estimates the broad-scale slope.')
    if not isinstance(covariance, Covariance | None):
        raise InputError(f"covariance must be an object such as Matern(smoothness=1.5); got {covariance!r}.")
    if not isinstance(persistent, bool | None) and not (isinstance(persistent, Matern) and not persistent.is_extended):
        raise InputError(f"persistent must be True, False or an isotropic, stationary Matern; got {persistent!r}.")
    if not isinstance(solver, Solver | None):
        raise InputError(f"solver must be an object such as Exact() or Vecchia(neighbors=30); got {solver!r}.")
    check_client(client)
    named = family_named(family, link)
    reading = Reading.of(missing, encoding)

    inputs = with_fingerprints(inputs_of(data, None if isinstance(domain, str) else domain))
    data = open_source(data, reading)
    if not lattice_of(domain):
        axes = coordinate_names(coords, data)
        domain = in_angular_unit(domain, degrees_per_unit(reference_system(data, axes) or grid_crs(data, axes)))
    could_be_solid = domain is None or isinstance(domain, Plane) or domain == "plane"
    if coords is None and could_be_solid and GEOMETRY_Z not in str(formula):
        refuse_unused_heights(data)
    observations = read_observations(
        formula,
        data,
        coords=coords,
        replicate=replicate,
        error_variance=error_variance,
        time=time,
        covariance_columns=[each.column for each in covariance_covariates(covariance or Matern())],
        transforms=smoothers(domain),
        areas=lattice.index_of if (lattice := lattice_of(domain)) else None,
        reading=reading,
    )
    observations = with_hidden_counts(named, observations)
    check_response(named, observations)
    distribution = _unless_plain(named, observations, solver)
    if isinstance(distribution, Family) and not distribution.is_plain and NOISE_VARIANCE in distribution.kinds:
        # Under another link too, the nugget of a Gaussian response is its noise.
        distribution = distribution.at({NOISE_VARIANCE: known_nugget}) if known_nugget else distribution
        nugget = None
    sites = int(np.bincount(occasions(observations)).max())
    domain = domain_for(domain, observations.info.coords, observations.geographic, sites)
    first = covariance or simplest_covariance(domain)
    first_nugget = usual_nugget(first, distribution, observations) if nugget is None else known_nugget
    is_nugget_open = nugget is None and needs_nugget(distribution, observations.outcomes)
    left_open = {"covariance": True, "nugget": is_nugget_open, "persistent": persistent is None}
    chosen = tuple(name for name, is_open in left_open.items() if is_open and covariance is None)
    lasting = Matern() if persistent is True else persistent or None
    asked = Specification(domain, first, first_nugget, solver, method, lasting, chosen=chosen, family=distribution)
    model = Model(asked, observations)
    with on_cluster(client):
        analysis = analyse(model, check_scales, effect)
    return Fit(analysis, client=client, inputs=inputs)


def _unless_plain(family: Family | Delta, rows: Observations, solver: Solver | None) -> Family | Delta | None:
    """None for a response that the Gaussian likelihood takes as it is."""
    if family.is_plain and rows.censoring is None:
        return None
    if solver and not solver.sums_effects:
        raise InputError(f"The solver ({solver}) takes only a Gaussian response without censoring. Leave it out.")
    if rows.info.error_variance and family.name != "gaussian":
        raise InputError(f"error_variance needs the Gaussian family: the {family.name} has a variance of its own.")
    return family


def load(path: str | os.PathLike[str], *, client: Any = None) -> Fit:
    """Open a model written by `Fit.save`. The file holds only numbers and text, and no code in it can run.

    With a Dask `client`, its workers make the model's predictions.
    """
    check_client(client)
    analysis, inputs = read_model(path)
    if isinstance(analysis, JointAnalysis):
        return JointFit(analysis, path, client, inputs_of(path, *inputs))
    return Fit(analysis, path, client, inputs_of(path, *inputs))
