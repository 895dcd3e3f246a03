"""Which covariances a domain admits, and the process that parameters stand for on it."""

from typing import Any

import numpy as np

from kriglet.covariances.autoregressions import CAR, CAR_DEPENDENCE, SAR_DEPENDENCE, Autoregression, dependence_interval
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.matern import RANGE, Matern
from kriglet.covariances.nodal.intrinsic_process import IntrinsicProcess
from kriglet.covariances.nodal.lattice_process import LatticeProcess
from kriglet.covariances.nodal.separable import Separable
from kriglet.covariances.nodal.whittle_matern import WhittleMatern
from kriglet.covariances.parameters import TIME_RANGE, VARIANCE, Parameter, Values
from kriglet.covariances.process import Process
from kriglet.domains.domain import Domain
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.formula.observations import Observations

# The parameter that tells which process a field on nodes is. An intrinsic field has none of them.
_PROCESSES = {RANGE: WhittleMatern, CAR_DEPENDENCE: LatticeProcess, SAR_DEPENDENCE: LatticeProcess}


def process_on(
    nodes: Nodal | None, values: Values, dimension: int, free: tuple[Parameter, ...] = (), jitter: float = 0.0
) -> Process:
    if nodes is None or VARIANCE.of(0) not in values:
        return Process(values, dimension, free, jitter)
    kind: Any = next((process for own, process in _PROCESSES.items() if own.of(0) in values), IntrinsicProcess)
    if TIME_RANGE.of(0) in values:
        return Separable(values, dimension, free, jitter, domain=nodes, in_space=kind)
    return kind(values, dimension, free, jitter, domain=nodes)


def simplest_covariance(domain: Domain) -> Covariance:
    return Matern() if domain.neighbours is None else CAR()


def default_nugget(covariance: Covariance, rows: Observations) -> float | None:
    """It is estimated. An autoregression has none, unless nothing else could make an area's rows differ."""
    if not isinstance(covariance, Autoregression):
        return None
    places = np.column_stack([rows.coordinates, rows.replicate, rows.features])[rows.error_variance == 0]
    return 0.0 if len(np.unique(places, axis=0)) == len(places) else None


def check_admitted(covariance: Covariance, domain: Domain) -> None:
    parts = covariance.components
    if any(isinstance(part, Autoregression) for part in parts):
        if domain.neighbours is None:
            raise InputError("CAR(), SAR() and BYM2() need the areas' neighbours: pass domain=Lattice(pairs).")
        if len(parts) > 1:
            raise InputError("CAR(), SAR() and BYM2() cannot be part of a sum. For noise, set nugget='estimate'.")
    if domain.nodes is None:
        return
    where = "On a mesh, a network or a lattice"
    if not all(isinstance(part, Matern | Autoregression) for part in parts):
        raise InputError(f"{where} the covariance must be a Matern, or on a lattice CAR(), SAR() or BYM2().")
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
