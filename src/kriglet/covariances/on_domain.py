"""Which covariances a domain admits, and the process that parameters stand for on it."""

from typing import Any

from kriglet.covariances.autoregressions import CAR, Autoregression, dependence_interval
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.lattice_process import LatticeProcess
from kriglet.covariances.matern import RANGE, Matern
from kriglet.covariances.parameters import TIME_RANGE, VARIANCE, Parameter, Values
from kriglet.covariances.process import Process
from kriglet.covariances.separable import Separable
from kriglet.covariances.whittle_matern import WhittleMatern
from kriglet.domains.choice import Domain
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError


def process_on(
    nodes: Nodal | None, values: Values, dimension: int, free: tuple[Parameter, ...] = (), jitter: float = 0.0
) -> Process:
    if nodes is None or VARIANCE.of(0) not in values:
        return Process(values, dimension, free, jitter)
    kind: Any = WhittleMatern if RANGE.of(0) in values else LatticeProcess
    if TIME_RANGE.of(0) in values:
        return Separable(values, dimension, free, jitter, domain=nodes, in_space=kind)
    return kind(values, dimension, free, jitter, domain=nodes)


def simplest_covariance(domain: Domain) -> Covariance:
    return CAR() if isinstance(domain, AreaGraph) else Matern()


def default_nugget(covariance: Covariance) -> float | None:
    return 0.0 if isinstance(covariance, Autoregression) else None


def check_admitted(covariance: Covariance, domain: Domain, has_time: bool) -> None:
    parts = covariance.components
    if any(isinstance(part, Autoregression) for part in parts):
        if not isinstance(domain, AreaGraph):
            raise InputError("CAR() and SAR() need the areas' neighbours: pass domain=Lattice(pairs).")
        if len(parts) > 1:
            raise InputError("CAR() and SAR() cannot be part of a sum. For independent noise, set nugget='estimate'.")
    if not isinstance(domain, Nodal):
        return
    where = "On a mesh, a network or a lattice"
    if not all(isinstance(part, Matern | Autoregression) for part in parts):
        raise InputError(f"{where} the covariance must be a Matern, or on a lattice CAR() or SAR().")
    if any(part.anisotropic or part.variance_by or part.range_by for part in parts):
        raise InputError(
            f"{where} a covariance cannot be anisotropic or take range_by or variance_by. On a mesh or a network, "
            "domain=Medium(domain, kappa=..., diffusion=...) lets the range vary with place and direction."
        )
    for part in parts:
        if (value := getattr(part, "dependence", None)) is not None:
            interval = dependence_interval(part.KINDS["dependence"], domain)
            if not interval.lower < value < interval.upper:
                raise InputError(
                    f"On this lattice the dependence must lie between {interval.lower:.6g} and {interval.upper:.6g}; "
                    f"got {value:g}."
                )
