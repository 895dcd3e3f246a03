"""The field plus further effects as one covariance between rows, in the form in which a solver takes a `Process`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.coregional.process import Coregionalised
from kriglet.covariances.parameters import Parameter
from kriglet.covariances.process import Process
from kriglet.covariances.tables import table
from kriglet.covariances.tables.pairs import PairFunctions, Term
from kriglet.model.effects import INDEPENDENT, Effect, EffectProcess


@dataclass(frozen=True)
class EffectSum:
    parts: tuple[EffectProcess, ...]  # the field comes first

    def __reduce__(self) -> tuple:
        return EffectSum, (self.parts,)

    @property
    def field(self) -> Process:
        return self.parts[0].process

    @property
    def nugget(self) -> float:
        return self.field.nugget

    @property
    def noise(self) -> float:
        return self.field.noise

    @property
    def variance(self) -> float:
        """The field's, against which jitter and rounding are measured."""
        return self.field.variance

    @property
    def free(self) -> tuple[Parameter, ...]:
        return (*self.field.free, *(each for part in self.parts[1:] for each in part.derivatives))

    @property
    def chain(self) -> Floats:
        """As `Process.chain`. Every free parameter but the noise has a function of its own."""
        own = [each for part in self.parts for each in part.derivatives]
        chain = np.array([[each == other for other in own] + [0, 0] for each in self.free], dtype=float)
        chain = chain.reshape(len(self.free), len(own) + 2)
        chain[: len(self.field.free), -1] = self.field.chain[:, -1]
        return chain

    def variance_at(self, points: Floats) -> Floats:
        return np.sum([part.variance_at(points) for part in self.parts], axis=0)

    def expect(self, points: Floats) -> None:
        for part in self.parts:
            part.expect(points)

    @cached_property
    def functions(self) -> "SummedFunctions":
        return SummedFunctions(self.parts)


Covariance = Process | EffectSum
"""What a solver computes with."""


def parts_of(covariance: Covariance, columns: int) -> tuple[EffectProcess, ...]:
    """The effects in a covariance whose points have so many columns."""
    if isinstance(covariance, EffectSum):
        return covariance.parts
    field = Effect.field_on(columns, covariance.dimension)
    if isinstance(covariance, Coregionalised):
        field = replace(field, responses=covariance.responses, has_samples=columns > covariance.axes + 1)
    return (EffectProcess(field, covariance),)


class SummedFunctions:
    """What `PairFunctions` offers: the sum's covariance, then its derivatives."""

    def __init__(self, parts: Sequence[EffectProcess]) -> None:
        self._parts = parts
        self._derivatives = [(part, function) for part in parts for function in part.derivatives.values()]

    def __len__(self) -> int:
        return 1 + len(self._derivatives)

    def matrix(self, rows: Floats, columns: Floats, which: int = 0) -> Floats:
        if which:
            part, function = self._derivatives[which - 1]
            return part.covariance(rows, columns, function)
        total = np.zeros((len(rows), len(columns)))
        for part in self._parts:
            total += part.covariance(rows, columns)
        return total

    def place(self, points: Floats) -> Floats:
        """The points as they are, for labels and multipliers, and then each field's own places."""
        fields = [part for part in self._parts if part.process.components]
        return np.hstack(
            [points[:, : self._width], *(part.process.place(part.effect.places(points)) for part in fields)]
        )

    @property
    def _width(self) -> int:
        return 1 + max(max(part.effect.columns) for part in self._parts)

    @cached_property
    def program(self) -> tuple:
        tables: list[Floats] = []
        covariance: list[Term] = []
        derivatives: list[list[Term]] = []
        first_column = self._width
        for part in self._parts:
            effect, process, functions = part.effect, part.process, {}
            shared: dict = {"label": effect.across, "multiplier": effect.multiplier}
            shared = {name: -1 if column is None else column for name, column in shared.items()}
            if process.components:
                columns = process.place(np.zeros((1, len(effect.index)))).shape[1]
                for k, terms in enumerate(process.functions.functions):
                    functions[k] = [_moved(term, len(tables), first_column, columns, **shared) for term in terms]
                tables += list(process.functions.tables)
                covariance += functions[0]
                first_column += columns
            if part is not self._parts[0] and not effect.responses:
                # Independent values have a table that is zero at every distance but zero itself.
                own = {"first_column": effect.index[0], "columns": len(effect.index), **shared}
                covariance.append(Term(len(tables), np.ones(len(effect.index)), **own))
                functions[INDEPENDENT] = [replace(covariance[-1], table=len(tables) + 1)]
                tables += list(table.assemble(np.zeros((2, table.PIECES, table.TERMS)), np.array([part.own_nugget, 1])))
            derivatives += [functions[function] for function in part.derivatives.values()]
        return PairFunctions(table.stacked(tables), [covariance, *derivatives], self.place).program


def _moved(term: Term, tables: int, first_column: int, columns: int, label: int, multiplier: int) -> Term:
    """A process's term, once its tables and its place stand behind those of other effects."""
    return replace(
        term,
        table=tables + term.table,
        first_column=first_column + term.first_column,
        columns=term.columns or columns,
        label=label,
        multiplier=multiplier if term.multiplier < 0 else first_column + term.multiplier,
        partner=-1 if term.partner < 0 else first_column + term.partner,
    )
