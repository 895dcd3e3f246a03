"""`fit` and `load`: from the user's arguments to a result."""

import os
from collections.abc import Sequence
from typing import Any

from kriglet.confounding.analysis import analyse
from kriglet.confounding.finding import Effect
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.covariances.matern import Matern, check_parameter
from kriglet.data.observations import read_observations
from kriglet.domains.continuous import Domain, choose_domain
from kriglet.errors import InputError, check_choice
from kriglet.estimation.likelihood import Method
from kriglet.estimation.model import Model, Specification
from kriglet.output.saved_model import read_model
from kriglet.result import Fit
from kriglet.runtime.threads import single_threaded_blas
from kriglet.solvers.seam import Solver


@single_threaded_blas()
def fit(
    formula: str,
    data: Any,
    *,
    coords: str | Sequence[str] | None = None,
    domain: Domain | str | None = None,
    covariance: Matern | None = None,
    nugget: float | None = None,
    solver: Solver | None = None,
    method: Method = "reml",
    replicate: str | None = None,
    error_variance: str | None = None,
    check_scales: bool = True,
    effect: Effect | None = None,
) -> Fit:
    """Fit a regression whose error is a spatial field plus independent noise.

    Args:
        formula: Such as ``"log(zinc) ~ sqrt(dist) + C(ffreq)"``. A covariate can be smoothed over space with
            ``blur``, ``fractional``, ``covariance_power`` or ``lowess``.
        data: A pandas or polars frame, a GeoDataFrame, or a path.
        coords: One to three column names. A GeoDataFrame's points are the default.
        domain: `Plane()` or `Sphere()`. The default is the sphere for a geographic reference system or for
            columns named as longitude and latitude, and otherwise the plane.
        covariance: A `Matern`. Parameters that it leaves out are estimated.
        nugget: The variance of the independent noise; estimated by default.
        solver: `Exact()` or `Vecchia()`; chosen by size by default.
        method: ``"reml"`` or ``"ml"``.
        replicate: A column whose values label replicates, such as years, that share all parameters.
        error_variance: A column of known measurement variances, which add to the nugget.
        check_scales: Whether to check that each covariate's slope is the same at all scales.
        effect: ``"broad"`` or ``"fine"``, if you know which scale carries the effects.

    Raises:
        InputError: The data or an argument cannot be used; the message says why.
    """
    method = method.lower() if isinstance(method, str) else method  # type: ignore[assignment]
    check_choice("method", method, Method)
    check_parameter("nugget", nugget, zero_allowed=True)
    if effect is not None:
        check_choice("effect", effect, Effect)
    if effect == "broad" and not check_scales:
        raise InputError('effect="broad" needs the scale check, which estimates the broad-scale slope.')
    if not isinstance(covariance, Matern | None):
        raise InputError(f"covariance must be an object such as Matern(smoothness=1.5); got {covariance!r}.")
    if solver is not None and (isinstance(solver, type) or not hasattr(solver, "set_up")):
        raise InputError(f"solver must be an object such as Exact() or Vecchia(neighbors=30); got {solver!r}.")

    observations = read_observations(
        formula, data, coords=coords, replicate=replicate, error_variance=error_variance, transforms=smoothers(domain)
    )
    domain = choose_domain(domain, observations.recipe.coords, observations.geographic)
    specification = Specification(domain, covariance or Matern(), nugget, solver, method)
    return Fit(analyse(Model(specification, observations), check_scales, effect))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model written by `Fit.save`. The file holds only numbers and text, and no code in it can run."""
    return Fit(read_model(path))
