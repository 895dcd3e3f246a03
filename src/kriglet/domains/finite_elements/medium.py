"""A mesh or network over which the range and the direction of dependence vary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kriglet.arrays import Floats
from kriglet.domains.finite_elements.element_domain import ElementDomain
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.finite_elements.tabulated import Tabulated
from kriglet.errors import InputError
from kriglet.io.inputs import Inputs

Coefficient = Callable[[Floats], ArrayLike] | ArrayLike | None
_LARGEST = 1e50  # the operator multiplies several such numbers


@dataclass(frozen=True, eq=False)
class Medium:
    """The domain of a generalized Whittle-Matérn field. Each option is a function of an array with a row for each
    point, or a constant.

    Args:
        domain: A `Mesh` or a `Network`.
        kappa: The local range is the covariance's `range` divided by this. The variance stays as it is.
        diffusion: A positive number, or a positive definite matrix, for each point: H in div(H grad).
    """

    domain: ElementDomain
    kappa: Coefficient = None
    diffusion: Coefficient = None
    _kept: dict[float | None, tuple[Floats, ...]] = field(default_factory=dict, init=False, repr=False)
    """By resolution, cells' centres with the values there. They are saved in place of the functions."""

    def __post_init__(self) -> None:
        if not isinstance(self.domain, ElementDomain):
            raise InputError(f"A Medium is made from a Mesh or a Network; got {self.domain!r}.")
        if self.domain.geographic and not (self.is_uniform or self.domain.presumes_degrees):
            raise InputError("kappa and diffusion need projected coordinates, not longitude and latitude.")

    @property
    def inputs(self) -> Inputs:
        return self.domain.inputs

    @property
    def is_uniform(self) -> bool:
        return self.kappa is None and self.diffusion is None

    def for_sites(self, names: Sequence[str], geographic: bool | None) -> Self:
        """See `ElementDomain.for_sites`."""
        medium = replace(self, domain=self.domain.for_sites(names, geographic))
        object.__setattr__(medium, "_kept", self._kept)
        return medium

    def keep(self, edge: float, elements: Elements) -> None:
        """Have a saved model know the values on these cells too, and not only on those that it was fitted on."""
        if not self.is_uniform:
            self._kept[edge] = (_centres(elements), *self.on_cells(elements))

    def to_state(self, elements: Elements) -> dict[str, Any]:
        if self.is_uniform:
            return {}
        tables = zip((_centres(elements), *self.on_cells(elements)), *self._kept.values(), strict=True)
        points, kappa, diffusion = map(np.concatenate, tables)
        distinct = np.unique(points, axis=0, return_index=True)[1]
        return {"points": points[distinct], "kappa": kappa[distinct], "diffusion": diffusion[distinct]}

    @classmethod
    def from_state(cls, domain: ElementDomain, state: Mapping[str, Any]) -> Self:
        if not state:
            return cls(domain)
        points = state["points"]
        medium = cls(domain, Tabulated(points, state["kappa"]), Tabulated(points, state["diffusion"]))
        medium._kept[None] = points, state["kappa"], state["diffusion"]
        return medium

    def on_cells(self, elements: Elements) -> tuple[Floats, Floats]:
        """kappa and the diffusion in the middle of each cell."""
        centres = _centres(elements)
        count, axes = centres.shape
        kappa, diffusion = (_evaluated(name, getattr(self, name), centres) for name in ("kappa", "diffusion"))
        if kappa.shape not in ((), (count,)) or diffusion.shape not in ((), (count,), (axes,) * 2, (count, axes, axes)):
            raise InputError(
                f"For each point, kappa must give a number, and diffusion a number or a {axes} by {axes} matrix; for "
                f"{count:,} points they gave the shapes {kappa.shape} and {diffusion.shape}."
            )
        kappa = np.broadcast_to(kappa, count)
        diffusion = np.broadcast_to(diffusion, count if diffusion.ndim < 2 else (count, axes, axes))
        least = diffusion
        if diffusion.ndim > 1:
            is_symmetric = np.isclose(diffusion, diffusion.transpose(0, 2, 1)).all(axis=(1, 2))
            least = np.linalg.eigvalsh(diffusion)[:, 0] * is_symmetric
        for name, values, wanted in (("kappa", kappa, "positive"), ("diffusion", least, "symmetric and positive")):
            if (values < 1 / _LARGEST).any():
                raise InputError(f"{name} must be {wanted}, but is not at {centres[values.argmin()].tolist()}.")
        return kappa, diffusion


def _centres(elements: Elements) -> Floats:
    return elements.nodes[elements.cells].mean(axis=1)


def _evaluated(name: str, given: Coefficient, points: Floats) -> Floats:
    values = given(points.copy()) if callable(given) else 1.0 if given is None else given
    try:
        numbers = np.asarray_chkfinite(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must give finite numbers all over the domain.") from None
    if (np.abs(numbers) > _LARGEST).any():
        raise InputError(f"{name} must stay below {_LARGEST:g}.")
    return numbers
