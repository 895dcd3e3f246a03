"""What a user chose, as a part of a saved model, and back: the domain, the covariance and the solver."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from kriglet.covariances.autoregressions import BYM2, CAR, SAR
from kriglet.covariances.covariance import Anisotropy, Sum
from kriglet.covariances.matern import Matern
from kriglet.covariances.wendland import Wendland
from kriglet.domains.choice import nodal_from_state
from kriglet.domains.continuous.spaces import Plane, Sphere, SphereWithDepth
from kriglet.inference.model import Model, Specification
from kriglet.solvers.exact import Exact
from kriglet.solvers.markov.solver import Markov
from kriglet.solvers.tapered.taper import Tapered
from kriglet.solvers.vecchia.solver import Vecchia
from kriglet.storage import schema

# The classes that a file may name. Each is saved by its public name and arguments, and checks those itself.
SPACES = (Plane, Sphere, SphereWithDepth)
COVARIANCES = (Matern, Wendland, CAR, SAR, BYM2)
SOLVERS = (Exact, Vecchia, Tapered, Markov)
_ARGUMENTS = (Anisotropy, Wendland)
_ALL = (*SPACES, *COVARIANCES, *SOLVERS, *_ARGUMENTS)


def saved_specification(model: Model) -> schema.Specification:
    """It names the solver that was used, since a later release may choose another by default."""
    asked, used = model.specification, model.plan.solver
    return schema.Specification(
        domain=None if model.nodes else _saved(asked.domain),
        nodes=schema.State(model.nodes.to_state()) if model.nodes else None,
        covariance=[_saved(part) for part in asked.covariance.components],
        nugget=asked.nugget,
        persistent=_saved(asked.persistent) if asked.persistent else None,
        solver=_saved(used),
        method=asked.method,
        axis_scales=list(asked.axis_scales) if asked.axis_scales else None,
        chosen=list(asked.chosen),
        recognises_stations=asked.recognises_stations,
        calibrates_original_scale=asked.calibrates_original_scale,
    )


def loaded_specification(saved: schema.Specification) -> Specification:
    if saved.nodes and not saved.domain:
        domain = nodal_from_state(saved.nodes.value)
    elif saved.domain and not saved.nodes:
        domain = _loaded(saved.domain, "domain", SPACES)
    else:
        raise ValueError("it does not have one domain")
    parts = tuple(_loaded(part, "covariance", COVARIANCES) for part in saved.covariance)
    return Specification(
        domain=domain,
        covariance=parts[0] if len(parts) == 1 else Sum(parts),
        nugget=saved.nugget,
        solver=_loaded(saved.solver, "solver", SOLVERS),
        method=saved.method,
        persistent=_loaded(saved.persistent, "persistent part", [Matern]) if saved.persistent else None,
        axis_scales=tuple(saved.axis_scales) if saved.axis_scales else None,
        chosen=tuple(saved.chosen),
        recognises_stations=saved.recognises_stations,
        calibrates_original_scale=saved.calibrates_original_scale,
    )


def _saved(choice: Any) -> schema.Choice:
    if type(choice) not in _ALL:
        raise TypeError(f"A {type(choice).__name__} cannot be saved.")
    given = {name: getattr(choice, name) for name in _option_names(type(choice))}
    options: Any = {name: _saved(value) if is_dataclass(value) else value for name, value in given.items()}
    return schema.Choice(type(choice).__name__, options)


def _loaded(saved: schema.Choice, role: str, allowed: Sequence[type]) -> Any:
    kind: Any = {each.__name__: each for each in _ALL}.get(saved.kind)
    if kind is None:
        raise schema.Unsupported(f"the {role} {saved.kind!r}")
    if kind not in allowed:
        raise ValueError(f"a {saved.kind} cannot be its {role}")
    if unknown := sorted(saved.options.keys() - _option_names(kind)):
        raise schema.Unsupported(f"the option {unknown[0]!r} of {saved.kind}")
    nested = {name: each for name, each in saved.options.items() if isinstance(each, schema.Choice)}
    return kind(**saved.options | {name: _loaded(each, name, _ARGUMENTS) for name, each in nested.items()})


def _option_names(kind: type) -> list[str]:
    return [each.name for each in fields(kind) if each.init]
