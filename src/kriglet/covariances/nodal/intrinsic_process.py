"""The intrinsic CAR or BYM2, with every parameter set.

The covariance is  structured * pinv(L) + level_variance * (1 within a piece) + unstructured * I,  where L is the
graph's Laplacian, scaled for BYM2, with a 1 for each island. The first two terms make one block of the precision, and
the last is a block of its own.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.autoregressions import LEVEL_VARIANCE, MIXING
from kriglet.covariances.nodal.centred_precision import CentredBlock, CentredPrecision
from kriglet.covariances.nodal.lattice_process import LatticeProcess
from kriglet.covariances.nodal.precision import Block, Precision
from kriglet.covariances.nodal.process import FINE_ORDER
from kriglet.covariances.parameters import NUGGET, VARIANCE, Values
from kriglet.covariances.process import Process
from kriglet.domains.lattice.area_graph import WIDEST_LEVEL
from kriglet.domains.operator import Operator

# Apart from its level, a piece's sum has its size times the structured variance, over this. That is all but zero.
# With nothing independent beside it the data would have to obey that too, so then its areas sum as so many islands do.
_FIRMNESS, _FIRMNESS_ALONE = 1e8, 1.0
_LEAST_MIXING = 1e-8  # a block cannot have an infinite precision
_STEP = 1e-5

_VARIANCE, _MIXING, _LEVEL = VARIANCE.of(0), MIXING.of(0), LEVEL_VARIANCE.of(0)


@dataclass(frozen=True)
class IntrinsicProcess(LatticeProcess):
    @property
    def operator(self) -> Operator:
        return self.domain.standardised if _MIXING in self.values else self.domain.anchored

    @cached_property
    def without_noise(self) -> Process:
        """Jitter would count as noise, and so make the model another one."""
        return self if self._is_alone else super().without_noise

    def precision(self, order: int = FINE_ORDER) -> Precision:
        return CentredPrecision(self.operator, self._blocks(self.values, order), self.domain.pieces, self.domain.slack)

    def precision_derivatives(self, order: int = FINE_ORDER) -> list[list[Block]]:
        derivatives = super().precision_derivatives(order)
        for blocks, each in zip(derivatives, self.shape_parameters, strict=True):
            up, down = (self._centred({**self.values, each: self._moved(each, step)}) for step in (_STEP, -_STEP))
            change = (up.log_stiffness - down.log_stiffness) / 2 / _STEP
            blocks[0] = CentredBlock(blocks[0].level, blocks[0].factors, change)
        return derivatives

    @cached_property
    def _variances(self) -> Floats:
        domain, (structured, unstructured) = self.domain, _split(self.values)
        centred = domain.centred_variances / (domain.scaling if _MIXING in self.values else 1.0)
        return structured * centred + domain.pieces.power(2) @ self._along_pieces(self.values) + unstructured

    @property
    def _is_alone(self) -> bool:
        """Whether the rows have no independent part, neither noise nor an unstructured effect."""
        return not (self.noise or NUGGET.of() in self.free or _split(self.values)[1])

    def _along_pieces(self, values: Values) -> Floats:
        """The variance along each column of the domain's `pieces`."""
        firmness = _FIRMNESS_ALONE if self._is_alone else _FIRMNESS
        return _split(values)[0] / firmness + self.domain.piece_sizes * values.get(_LEVEL, 0.0)

    def _centred(self, values: Values) -> CentredBlock:
        structured = _split(values)[0]
        stiffness = 1 / self._along_pieces(values) - self.domain.slack / structured
        return CentredBlock(-math.log(structured), np.array([[0.0, 1.0]]), np.log(stiffness))

    def _blocks(self, values: Values, order: int) -> list[Block]:
        blocks: list[Block] = [self._centred(values)]
        if unstructured := _split(values)[1]:
            blocks.append(Block(-math.log(unstructured), np.array([[1.0, 0.0]])))
        return blocks


def _split(values: Values) -> tuple[float, float]:
    """The structured and the unstructured variance.

    The Laplacian's factor lets a level be only so much wider than the structured part, which therefore gets a trace
    of the level variance.
    """
    variance, mixing = values[_VARIANCE], values.get(_MIXING, 1.0)
    return variance * max(mixing, _LEAST_MIXING) + 2 * values.get(_LEVEL, 0.0) / WIDEST_LEVEL, variance * (1 - mixing)
