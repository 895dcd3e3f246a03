"""A field on a domain of nodes that changes over time."""

from dataclasses import dataclass, field

from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.process import Process
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError


@dataclass(frozen=True)
class Separable(Process):
    domain: Nodal = field(kw_only=True)
    in_space: type[NodalProcess] = field(kw_only=True)

    def __post_init__(self) -> None:
        raise InputError("On a mesh, a network or a lattice, pass the times as replicate= instead.")
