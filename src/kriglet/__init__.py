"""Spatial regression and kriging: coefficients that can be trusted, and maps with honest errors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kriglet.errors import InputError, KrigletWarning

if TYPE_CHECKING:
    from kriglet.covariances.matern import Matern
    from kriglet.domains.continuous import Plane, Sphere
    from kriglet.fitting import fit, load
    from kriglet.result import Fit
    from kriglet.solvers.exact import Exact
    from kriglet.solvers.vecchia.solver import Vecchia

__version__ = "0.1.0"
__all__ = ["Exact", "Fit", "InputError", "KrigletWarning", "Matern", "Plane", "Sphere", "Vecchia", "fit", "load"]

# Loaded on first use, so that `kriglet --help` need not wait for NumPy.
_HOMES = {
    "Exact": "solvers.exact",
    "Fit": "result",
    "Matern": "covariances.matern",
    "Plane": "domains.continuous",
    "Sphere": "domains.continuous",
    "Vecchia": "solvers.vecchia.solver",
    "fit": "fitting",
    "load": "fitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kriglet' has no attribute {name!r}")
    return getattr(import_module(f"kriglet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
