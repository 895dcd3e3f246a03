"""From the argument `domain=` to the domain that a model works on."""

from collections.abc import Mapping, Sequence
from typing import Any

from kriglet.domains.continuous.spaces import Sphere, choose_domain
from kriglet.domains.domain import Domain
from kriglet.domains.finite_elements.discretised import Discretised
from kriglet.domains.finite_elements.element_domain import ElementDomain
from kriglet.domains.finite_elements.medium import Medium
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.lattice.lattice import Lattice
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError

GivenDomain = Domain | ElementDomain | Medium | Lattice | str | None


def domain_for(given: GivenDomain, names: Sequence[str], geographic: bool | None, sites: int) -> Domain:
    if isinstance(given, Nodal):
        return given
    if isinstance(given, Lattice):
        return AreaGraph(given)
    if isinstance(given, ElementDomain | Medium):
        medium = given if isinstance(given, Medium) else Medium(given)
        return Discretised.first(medium.for_sites(names, geographic), sites)
    return choose_domain(given, names, geographic)


def in_angular_unit(given: GivenDomain, degrees_per_unit: float) -> GivenDomain:
    """The domain for sites whose reference system measures longitude and latitude in this unit."""
    if degrees_per_unit == 1 or isinstance(given, Lattice | Nodal):
        return given
    if isinstance(given, ElementDomain | Medium):
        raise InputError(
            "The sites' reference system measures angles in another unit than degrees, which a mesh or network "
            "needs. Convert both the sites and the domain, as with to_crs(4326)."
        )
    chosen = choose_domain(given, (), geographic=True)
    return Sphere(degrees_per_unit=degrees_per_unit) if isinstance(chosen, Sphere) else chosen


def lattice_of(given: GivenDomain) -> Lattice | None:
    return given.lattice if isinstance(given, AreaGraph) else given if isinstance(given, Lattice) else None


def nodal_from_state(state: Mapping[str, Any]) -> Nodal:
    return AreaGraph.from_state(state) if state["kind"] == "Lattice" else Discretised.from_state(state)
