"""A Gaussian process with every parameter set: what solvers compute with.

Its points have a column for each spatial axis, then the time if it has a time range, then a standardised
covariate for each parameter named `variance_by:` or `range_by:`, in their order.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy, mixture, names
from kriglet.covariances.pairs import PairFunctions, Term
from kriglet.covariances.wendland import Wendland

# Noise, as a share of the field's variance, that keeps a very smooth field factorisable.
JITTER = 1e-10


@dataclass(frozen=True)
class Process:
    """A field, the sum of one or more components, plus independent noise. `names` explains the parameters.

    Derivatives are taken in the `free` parameters: in a nugget itself, which may be zero, and in the
    logarithm of each other one. `jitter` is extra noise, as a share of the field's variance.
    """

    values: Mapping[str, float]
    dimension: int  # of space
    free: tuple[str, ...] = ()
    jitter: float = 0.0

    def __reduce__(self) -> tuple:
        # Leave the tables behind: a copy would lose their alignment.
        return Process, (self.values, self.dimension, self.free, self.jitter)

    @cached_property
    def suffixes(self) -> list[str]:
        return names.suffixes(self.values)

    @property
    def variance(self) -> float:
        """The field's variance, where any covariates that drive it are at their means."""
        return sum(self.values[f"variance{suffix}"] for suffix in self.suffixes)

    @property
    def noise(self) -> float:
        return self.values["nugget"] + self.jitter * self.variance

    @cached_property
    def persistent(self) -> "Process | None":
        """The part that all replicates or times share."""
        values, free = names.persistent_part(self.values), names.persistent_part(dict.fromkeys(self.free))
        return self.with_values(values, tuple(free), self.jitter) if values else None

    @cached_property
    def without_noise(self) -> "Process":
        return self.with_values({**self.values, "nugget": 0.0}, jitter=JITTER)

    def with_values(self, values: Mapping[str, float], free: tuple[str, ...] = (), jitter: float = 0.0) -> "Process":
        """Another process on the same domain."""
        return Process(values, self.dimension, free, jitter)

    def variance_at(self, points: Floats) -> Floats:
        if not self._drivers:
            return np.full(len(points), self.variance)
        return self.variance * self._place(points)[:, self._axes] ** 2

    @cached_property
    def functions(self) -> PairFunctions:
        """The field's covariance, then its derivative in each free parameter of its shape."""
        tables = _Tables(self)
        functions = [self._terms(name, tables) for name in ("", *self._shape_parameters)]
        return PairFunctions(tables.build(), functions, self._place)

    @property
    def chain(self) -> Floats:
        """Each free parameter's derivative as a combination of those that solvers take.

        Solvers differentiate along the later `functions`, then the field's covariance itself, then the identity.
        """
        directions = [*self._shape_parameters, "variance", "nugget"]
        chain = np.eye(len(directions))
        chain[:-1, -1] = [
            self.jitter * self.values.get(name, 0) * (names.kind_of(name) == "variance") for name in directions[:-1]
        ]
        return chain[[directions.index(name) for name in self._own_free]]

    @property
    def metric(self) -> Floats:
        """The map from points to coordinates in which near sites are the most correlated ones."""
        shortest = min(self.suffixes, key=self.length)
        return self._map(self.axis_weights(shortest, self.length(shortest)))

    def blurred(self, times: tuple[float, ...]) -> PairFunctions:
        """One isotropic Matérn's covariance with its own image under the heat kernel, for each time."""
        if times not in self._blurred:
            unit = self.values["range"]
            weights = self.variance * mixture.matern_weights(1.0, self.values["smoothness"])["variance"]
            tables = mixture.tabulate(np.array([mixture.blur(weights, t / unit**2, self.dimension) for t in times]))
            self._blurred[times] = PairFunctions.radial(tables, self.dimension, unit)
        return self._blurred[times]

    @property
    def matern_shapes(self) -> list[tuple[float, float]]:
        """The range and smoothness of each Matérn component."""
        materns = [suffix for suffix in self.suffixes if f"range{suffix}" in self.values]
        return [(self.values[f"range{suffix}"], self.values[f"smoothness{suffix}"]) for suffix in materns]

    def length(self, suffix: str) -> float:
        """A component's range, or its support."""
        return self.values[f"{'support' if suffix in self.wendlands else 'range'}{suffix}"]

    @cached_property
    def wendlands(self) -> dict[str, Wendland]:
        """The components that have a support, by their suffixes."""
        given: dict[str, Any] = {
            suffix: {name: self.values.get(name + suffix) for name in Wendland.PARAMETERS} for suffix in self.suffixes
        }
        return {suffix: Wendland(**each) for suffix, each in given.items() if each["support"]}

    @property
    def support_map(self) -> Floats | None:
        """The map from points to coordinates in which the covariance is zero from distance 1 on, if there is one."""
        if len(self.wendlands) < len(self.suffixes):
            return None
        return self._map(np.min([self.axis_weights(suffix, self.length(suffix)) for suffix in self.suffixes], axis=0))

    def axis_weights(self, suffix: str, unit: float) -> Floats:
        """What turns a component's differences in space and time into a squared distance in `unit`."""
        in_time = [(self.length(suffix) / self.values[f"time_range{suffix}"]) ** 2] if self.has_time else []
        return np.array([1.0] * self.dimension + in_time) / unit**2

    @cached_property
    def has_time(self) -> bool:
        return f"time_range{self.suffixes[0]}" in self.values

    @cached_property
    def _blurred(self) -> dict[tuple[float, ...], PairFunctions]:
        return {}

    @property
    def _axes(self) -> int:
        return self.dimension + self.has_time

    @cached_property
    def _drivers(self) -> list[str]:
        return [name for name in self.values if ":" in name]

    @property
    def _own_free(self) -> list[str]:
        return list(names.own_part(dict.fromkeys(self.free)))

    @property
    def _shape_parameters(self) -> list[str]:
        return [name for name in self._own_free if name not in ("variance", "nugget")]

    @cached_property
    def _isotropic_map(self) -> Floats:
        if not any(name.startswith("stretch") for name in self.values):
            return np.eye(self._axes)
        return linalg.block_diag(anisotropy.isotropic_map(self.values, self.dimension), np.eye(self.has_time + 0))

    def _map(self, axis_weights: Floats) -> Floats:
        return np.vstack([self._isotropic_map * np.sqrt(axis_weights), np.zeros((len(self._drivers), self._axes))])

    def _place(self, points: Floats) -> Floats:
        places = points[:, : self._axes] @ self._isotropic_map
        if not self._drivers:
            return places
        covariates, slopes = points[:, self._axes :], np.log([self.values[name] for name in self._drivers])
        on_range = np.array([name.startswith("range") for name in self._drivers])
        deviation, squared_range = (
            np.exp(covariates @ (slopes * ~on_range) / 2),
            np.exp(2 * covariates @ (slopes * on_range)),
        )
        return np.column_stack([places, deviation, squared_range, covariates])

    def _terms(self, name: str, tables: "_Tables") -> list[Term]:
        """The covariance, or its derivative in `name`."""
        kind = names.kind_of(name)
        if not name:
            return tables.terms("variance")
        if kind == "stretch":
            slope = np.zeros((self._axes, self._axes))
            slope[: self.dimension, : self.dimension] = anisotropy.relative_slope(self.values, self.dimension, name)
            return [replace(term, form=-term.weights[0] * slope) for term in tables.terms("range")]
        if name in self._drivers:
            covariate, of_value = self._drivers.index(name), tables.terms("variance")
            if kind == "variance_by":
                return [replace(term, covariate=covariate, on_sum=0.5) for term in of_value]
            overlap = [
                replace(term, covariate=covariate, on_sum=self._axes / 2, on_mean=-self._axes) for term in of_value
            ]
            return overlap + [replace(term, covariate=covariate, on_mean=1.0) for term in tables.terms("range")]

        is_length = kind in ("range", "support", "time_range")
        [term] = tables.terms("range" if is_length else kind, name.removeprefix(kind))
        if self.has_time and is_length:
            is_time = np.arange(self._axes) == self.dimension
            term = replace(term, form=np.diag(term.weights * (is_time == (kind == "time_range"))))
        return [term]


class _Tables:
    """Collects the tables that a process's functions need. Matérn components that measure distance alike share one."""

    def __init__(self, process: Process) -> None:
        self._process, self._wendlands = process, process.wendlands
        self._materns = [suffix for suffix in process.suffixes if suffix not in self._wendlands]
        self._unit = max(map(process.length, self._materns), default=1.0)
        self._index: dict[tuple[str, tuple[str, ...]], int] = {}

    def terms(self, kind: str, suffix: str | None = None) -> list[Term]:
        """The covariance ("variance") or its derivative in log range or smoothness, of one component or of all."""
        process = self._process
        chosen = process.suffixes if suffix is None else [suffix]
        shared = tuple(each for each in chosen if each in self._materns and not process.has_time)
        terms = []
        for group in filter(None, [shared, *((each,) for each in chosen if each not in shared)]):
            is_folded = group[0] in self._wendlands
            weights = process.axis_weights(group[0], process.length(group[0]) if is_folded else self._unit)
            terms.append(Term(self._index.setdefault((kind, group), len(self._index)), weights, is_folded=is_folded))
        return terms

    def build(self) -> Floats:
        values = self._process.values
        weights = {
            suffix: mixture.matern_weights(values[f"range{suffix}"] / self._unit, values[f"smoothness{suffix}"])
            for suffix in self._materns
        }
        rows = np.zeros((len(self._index), len(mixture.LOG_WIDTHS)))
        for row, (kind, group) in zip(rows, self._index, strict=True):
            row += sum(values[f"variance{each}"] * weights[each][kind] for each in group if each in weights)
        tables = mixture.tabulate(rows)
        for suffix, wendland in self._wendlands.items():
            for kind, own in wendland.tables().items():
                if (kind, (suffix,)) in self._index:
                    tables[self._index[kind, (suffix,)]] = own
        return tables
