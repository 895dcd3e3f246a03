"""From the argument `domain=` to the domain that a model works on."""

from collections.abc import Mapping, Sequence
from typing import Any

from kriglet.domains.area_graph import AreaGraph
from kriglet.domains.continuous import Plane, Sphere, choose_domain
from kriglet.domains.discretised import Discretised
from kriglet.domains.element_domain import ElementDomain
from kriglet.domains.lattice import Lattice
from kriglet.domains.medium import Medium
from kriglet.domains.nodal import Nodal

Domain = Plane | Sphere | Nodal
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


def nodes_of(domain: Domain) -> Nodal | None:
    return domain if isinstance(domain, Nodal) else None


def lattice_of(given: GivenDomain) -> Lattice | None:
    return given.lattice if isinstance(given, AreaGraph) else given if isinstance(given, Lattice) else None


def nodal_from_state(state: Mapping[str, Any]) -> Nodal:
    return AreaGraph.from_state(state) if state["kind"] == "Lattice" else Discretised.from_state(state)
