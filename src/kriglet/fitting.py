"""`fit` and `load`: from the user's arguments to a result."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from kriglet.confounding.finding import Effect
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.covariances.covariance import Covariance, check_parameter
from kriglet.covariances.matern import Matern
from kriglet.covariances.on_domain import default_nugget, simplest_covariance
from kriglet.covariances.structure import covariance_covariates
from kriglet.domains.choice import GivenDomain, domain_for, in_angular_unit, lattice_of
from kriglet.domains.continuous.spaces import Plane
from kriglet.errors import InputError, check_choice
from kriglet.formula.observations import read_observations
from kriglet.inference.likelihood import Method
from kriglet.inference.model import Model, Specification
from kriglet.io.gridded import grid_crs
from kriglet.io.inputs import inputs_of, with_fingerprints
from kriglet.io.sources import coordinate_names, open_source
from kriglet.io.tables.reading import Missing, Reading
from kriglet.io.vectors.geometry import GEOMETRY_Z, degrees_per_unit, reference_system, refuse_unused_heights
from kriglet.model.assembly import occasions
from kriglet.pipeline import analyse
from kriglet.result import Fit
from kriglet.runtime.cluster import check_client, on_cluster
from kriglet.runtime.memory import reporting_lack_of_memory
from kriglet.runtime.threads import single_threaded_blas
from kriglet.solvers.interface import Solver
from kriglet.storage.saved_model import read_model


@single_threaded_blas()
@reporting_lack_of_memory()
def fit(
    formula: str,
    data: Any,
    *,
    coords: str | Sequence[str] | None = None,
    domain: GivenDomain = None,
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
            ``blur``, ``fractional``, ``covariance_power`` or ``lowess``.
        data: A pandas or polars frame, a GeoDataFrame, an xarray object, or the path of a CSV, xlsx, Parquet,
            GeoJSON, GeoPackage or shapefile. ``"survey.xlsx:2021"`` chooses a sheet or layer.
        coords: One to three column names. The default is the points, the polygons' centroids or a grid's axes.
            On a lattice, the column of the areas' ids.
        domain: `Plane()`, `Sphere()`, or a `Mesh`, `Network`, `Medium` or `Lattice`. The default is the sphere for
            a geographic reference system or for columns named as longitude and latitude, and otherwise the plane.
        covariance: A `Matern`, a `Wendland` or a sum of them; parameters that it leaves out are estimated. By default,
            anisotropy and further components are added to one Matérn for as long as BIC improves. A lattice also
            takes `CAR`, `SAR` and `BYM2`; its default is chosen by BIC too.
        nugget: The variance of the independent noise; estimated by default. With `CAR`, `SAR` or `BYM2` and one row
            for each area, it is 0 unless you pass ``"estimate"``.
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
        drivers=[each.column for each in covariance_covariates(covariance or Matern())],
        transforms=smoothers(domain),
        areas=lattice.index_of if (lattice := lattice_of(domain)) else None,
        reading=reading,
    )
    sites = int(np.bincount(occasions(observations)).max())
    domain = domain_for(domain, observations.info.coords, observations.geographic, sites)
    first = covariance or simplest_covariance(domain)
    first_nugget = default_nugget(first, observations) if nugget is None else known_nugget
    left_open = {"covariance": True, "nugget": nugget is None, "persistent": persistent is None}
    chosen = tuple(name for name, is_open in left_open.items() if is_open and covariance is None)
    lasting = Matern() if persistent is True else persistent or None
    model = Model(Specification(domain, first, first_nugget, solver, method, lasting, chosen=chosen), observations)
    with on_cluster(client):
        analysis = analyse(model, check_scales, effect)
    return Fit(analysis, client=client, inputs=inputs)


def load(path: str | os.PathLike[str], *, client: Any = None) -> Fit:
    """Open a model written by `Fit.save`. The file holds only numbers and text, and no code in it can run.

    With a Dask `client`, its workers make the model's predictions.
    """
    check_client(client)
    analysis, inputs = read_model(path)
    return Fit(analysis, path, client, inputs_of(path, *inputs))
