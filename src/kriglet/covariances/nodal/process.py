"""A process on a domain of nodes. It supplies a sparse precision, and also the covariance between any sites."""

import math
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.nodal.precision import Block, Precision
from kriglet.covariances.parameters import NUGGET, Parameter, Values
from kriglet.covariances.process import Process
from kriglet.domains.nodal import Nodal
from kriglet.domains.operator import Operator

FINE_ORDER = 6  # of the rational approximation, where each factor is used on its own and so a high order is cheap
_STEP = 1e-5


class SpatialFactor(NamedTuple):
    """A process in space whose covariance is multiplied by exp(-|lag| / time_range). A field is a sum of these."""

    process: "NodalProcess"
    time_range: float
    free: dict[Parameter, Parameter]  # its free parameters but the nugget, each with its name in the whole field


@dataclass(frozen=True)
class NodalProcess(Process):
    """Values at the nodes are the operator's scaled ones."""

    domain: Nodal = field(kw_only=True)

    def __reduce__(self) -> tuple:
        return object.__new__, (type(self),), {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def operator(self) -> Operator:
        raise NotImplementedError

    @property
    def spatial_factors(self) -> list[SpatialFactor]:
        """Without time there are no lags, so any time range will do."""
        return [SpatialFactor(self, 1.0, {each: each for each in self.free if each.kind is not NUGGET})]

    def covariance_times(self, columns: Floats, which: int = 0) -> Floats:
        """Function `which` of `functions`, between all nodes, times the columns."""
        raise NotImplementedError

    def precision(self, order: int = FINE_ORDER) -> Precision:
        return Precision(self.operator, self._blocks(self._usable_values, order))

    def precision_derivatives(self, order: int = FINE_ORDER) -> list[list[Block]]:
        """The blocks' derivatives in each free parameter of the shape. They are a few smooth numbers, so differences
        serve."""
        values, derivatives = self._usable_values, []
        for parameter in self.shape_parameters:
            up, down = (
                self._blocks({**values, parameter: self._moved(parameter, step)}, order) for step in (_STEP, -_STEP)
            )
            pairs = zip(up, down, strict=True)
            derivatives.append(
                [Block((a.level - b.level) / 2 / _STEP, (a.factors - b.factors) / 2 / _STEP) for a, b in pairs]
            )
        return derivatives

    @cached_property
    def functions(self) -> "SiteCovariances":  # type: ignore[override]
        # A copy, so that the large arrays are not kept alive by a cycle of references.
        return SiteCovariances(replace(self), 1 + len(self.shape_parameters))

    def expected(self, rows: Floats, columns: Floats, which: int) -> Floats | None:
        """What `functions.matrix` gives, if these sites were expected."""
        return None

    @property
    def _usable_values(self) -> Values:
        return self.values

    def _moved(self, parameter: Parameter, step: float) -> float:
        return self._usable_values[parameter] * math.exp(step)

    def _blocks(self, values: Values, order: int) -> list[Block]:
        raise NotImplementedError


class SiteCovariances:
    """What `PairFunctions` offers the exact solver."""

    def __init__(self, process: NodalProcess, count: int) -> None:
        self._process, self._count = process, count
        self._latest: tuple[tuple[bytes, int], Floats] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    @cached_property
    def first(self) -> "SiteCovariances":
        return SiteCovariances(self._process, 1)

    def matrix(self, rows: Floats, columns: Floats, which: int = 0) -> Floats:
        if (found := self._process.expected(rows, columns, which)) is not None:
            return found
        basis, key = self._process.operator.basis, (columns.tobytes(), which)
        with self._lock:  # kriging asks for many sets of rows against the same columns
            if self._latest is None or self._latest[0] != key:
                self._latest = key, self._process.covariance_times(basis(columns).T.toarray(), which)
            with_nodes = self._latest[1]
        return np.asarray(basis(rows) @ with_nodes)
