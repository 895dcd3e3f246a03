"""Which covariances a domain admits, and the process that parameters stand for on it."""

from collections.abc import Mapping
from typing import Any

from kriglet.covariances import names
from kriglet.covariances.autoregressions import CAR, Autoregression
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.lattice_process import Dependence, LatticeProcess
from kriglet.covariances.matern import Matern
from kriglet.covariances.process import Process
from kriglet.covariances.whittle_matern import WhittleMatern
from kriglet.domains.choice import Domain
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError


def process_on(
    nodes: Nodal | None, values: Mapping[str, float], dimension: int, free: tuple[str, ...] = (), jitter: float = 0.0
) -> Process:
    if nodes is None:
        return Process(values, dimension, free, jitter)
    kind: Any = WhittleMatern if f"range{names.suffixes(values)[0]}" in values else LatticeProcess
    return kind(values, dimension, free, jitter, domain=nodes)


def dependence_intervals(nodes: Nodal | None, parameters: Mapping[str, object]) -> dict[str, Dependence]:
    wanted = names.DEPENDENCES.keys() & parameters
    return {name: Dependence.on(nodes, name) for name in wanted} if isinstance(nodes, AreaGraph) else {}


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
    if has_time or any(part.time_range for part in parts):
        raise InputError(f"{where} there is no covariance in time. Pass the times as replicate= instead.")
    if not all(isinstance(part, Matern | Autoregression) for part in parts):
        raise InputError(f"{where} the covariance must be a Matern, or on a lattice CAR() or SAR().")
    if any(part.is_extended for part in parts):
        raise InputError(
            f"{where} a covariance cannot be anisotropic or take range_by or variance_by. On a mesh or a network, "
            "domain=Medium(domain, kappa=..., diffusion=...) lets the range vary with place and direction."
        )
    for name, interval in dependence_intervals(domain, given := covariance.parameters).items():
        if (value := given[name]) is not None and not interval.low < value < interval.high:
            raise InputError(
                f"On this lattice the dependence must lie between {interval.low:.6g} and {interval.high:.6g}; "
                f"got {value:g}."
            )
