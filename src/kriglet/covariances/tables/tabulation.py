"""A process's covariance and its derivatives, as terms that look up tables."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.evaluation.terms import Total
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import TIME_RANGE, VARIANCE, VARIANCE_BY, Parameter
from kriglet.covariances.tables import mixture
from kriglet.covariances.tables.pairs import PairFunctions, Term
from kriglet.covariances.wendland import SUPPORT, Wendland

if TYPE_CHECKING:
    from kriglet.covariances.process import Process


def tabulated(process: "Process") -> PairFunctions:
    tables = _Tables(process)
    functions = [tables.terms("variance"), *(_derivative(process, each, tables) for each in process.shape_parameters)]
    return PairFunctions(tables.build(), functions, process.place, _totals(process, tables))


def _totals(process: "Process", tables: "_Tables") -> list[Total]:
    """The components' derivatives in log variance add up to the covariance, and those in log range to a table that
    anisotropy needs too. The largest component comes first, since a difference gives it with the least loss.
    """
    if len(parts := process.components) < 2:
        return []
    numbers = {each: 1 + k for k, each in enumerate(process.shape_parameters)}
    order = sorted(range(len(parts)), key=lambda k: -parts[k][VARIANCE])
    variances, ranges = ([numbers.get(kind.of(k), 0) for k in order] for kind in (VARIANCE, RANGE))
    totals = [Total(variances)] * all(variances)
    if all(ranges) and tables.has_one_for_all("range"):
        totals.append(Total(ranges, tables.terms("range")))
    return totals


def _derivative(process: "Process", parameter: Parameter, tables: "_Tables") -> list[Term]:
    kind, axes, dimension = parameter.kind, process.axes, process.dimension
    if kind in anisotropy.STRETCHES:
        change = np.zeros((axes, axes))
        change[:dimension, :dimension] = anisotropy.relative_derivative(process.stretches, dimension, kind)
        return [replace(term, form=-term.weights[0] * change) for term in tables.terms("range")]
    if parameter.column:
        covariate, of_value = process.covariates.index(parameter), tables.terms("variance")
        if kind is VARIANCE_BY:
            return [replace(term, covariate=covariate, on_sum=0.5) for term in of_value]
        overlap = [replace(term, covariate=covariate, on_sum=axes / 2, on_mean=-axes) for term in of_value]
        return overlap + [replace(term, covariate=covariate, on_mean=1.0) for term in tables.terms("range")]
    is_length = kind in (RANGE, SUPPORT, TIME_RANGE)
    [term] = tables.terms(
        "range" if is_length else "variance" if kind is VARIANCE else "smoothness", parameter.component
    )
    if process.has_time and is_length:  # a range in space or in time acts on those axes' share of the distance
        is_time = np.arange(axes) == dimension
        term = replace(term, form=np.diag(term.weights * (is_time == (kind is TIME_RANGE))))
    return [term]


class _Tables:
    """Collects the tables that a process's functions need. Matérn components that measure distance alike share one."""

    def __init__(self, process: "Process") -> None:
        self._process, self._components = process, process.components
        self._materns = [k for k, part in enumerate(self._components) if RANGE in part]
        self._unit = max((self._components[k][RANGE] for k in self._materns), default=1.0)
        self._index: dict[tuple[str, tuple[int, ...]], int] = {}

    def terms(self, content: str, component: int | None = None) -> list[Term]:
        """The covariance ("variance") or its derivative in log "range" or "smoothness", of one component or of all."""
        chosen = range(len(self._components)) if component is None else [component]
        shared = tuple(k for k in chosen if k in self._materns and not self._process.has_time)
        terms = []
        for group in filter(None, [shared, *((k,) for k in chosen if k not in shared)]):
            first = self._components[group[0]]
            weights = self._process.axis_weights(first, first.get(SUPPORT, self._unit))
            table = self._index.setdefault((content, group), len(self._index))
            terms.append(Term(table, weights, is_folded=SUPPORT in first))
        return terms

    def has_one_for_all(self, content: str) -> bool:
        return (content, tuple(range(len(self._components)))) in self._index

    def build(self) -> Floats:
        parts = self._components
        weights = {k: mixture.matern_weights(parts[k][RANGE] / self._unit, parts[k][SMOOTHNESS]) for k in self._materns}
        rows = np.zeros((len(self._index), len(mixture.LOG_WIDTHS)))
        for row, (content, group) in zip(rows, self._index, strict=True):
            row += sum(parts[k][VARIANCE] * weights[k][content] for k in group if k in weights)
        tables = mixture.tabulate(rows)
        for k in set(range(len(parts))) - set(self._materns):
            for content, own in Wendland.with_parameters(parts[k]).tables().items():
                if (content, (k,)) in self._index:
                    tables[self._index[content, (k,)]] = own
        return tables
