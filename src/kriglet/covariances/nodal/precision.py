"""Sparse precisions. A field is a sum of independent parts, and each part's precision is a block

    exp(level) * F_1 M F_2 M ... F_p,    F_i = a_i I + b_i S,

where S and the diagonal M belong to the domain's operator. Determinants, solves and draws go through the factors F,
which are far sparser and better conditioned than their product.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.domains.operator import Operator
from kriglet.linalg.sparse import SparsePattern
from kriglet.linalg.thin import Cholesky
from kriglet.runtime.threads import parallel_map


@dataclass(frozen=True)
class Block:
    """A block's numbers, or their derivatives."""

    level: float
    factors: Floats  # a row (a, b) for each

    def polynomial(self) -> Floats:
        """The coefficients on the operator's powers."""
        return np.exp(self.level) * reduce(np.convolve, self.factors)

    def polynomial_derivative(self, derivative: "Block") -> Floats:
        changed = (
            Block(
                self.level, np.r_[self.factors[:k], derivative.factors[k : k + 1], self.factors[k + 1 :]]
            ).polynomial()
            for k in range(len(self.factors))
        )
        return sum(changed, derivative.level * self.polynomial())


@dataclass(frozen=True, eq=False)
class Precision:
    """Q, on the values of all parts. Its columns have the shape (parts, nodes, count)."""

    operator: Operator
    blocks: Sequence[Block]

    @cached_property
    def update(self) -> sparse.csr_array:
        """U, if Q has a dense term U U' beside its blocks. Each column fills one connected piece of the nodes."""
        return sparse.csr_array((len(self.blocks) * self.operator.matrix.size, 0))

    def update_derivative(self, derivatives: Sequence[Block]) -> Floats:
        """For each column u of `update`, the derivative of u u' over u u' itself."""
        return np.full(self.update.shape[1], derivatives[0].level)

    @property
    def degrees(self) -> tuple[int, ...]:
        return tuple(len(block.factors) for block in self.blocks)

    @property
    def scaling(self) -> list[Block]:
        """The derivative in the logarithm of the field's variance."""
        return [Block(-1.0, 0 * block.factors) for block in self.blocks]

    @property
    def condition(self) -> float:
        """About the largest condition number of a block, if the operator is a Laplacian."""
        ends = np.array([[1, 1], [0, self.operator.matrix.bound]])
        at_ends = [np.abs(block.factors @ ends).prod(axis=0) for block in self.blocks]
        return max(top / bottom if bottom else 1.0 for bottom, top in at_ends)

    @property
    def log_det(self) -> float:
        of_factor = {pair: factor.log_det for pair, factor in self._factors.items()}
        return self.log_det_without_factors + sum(of_factor[a, b] for block in self.blocks for a, b in block.factors)

    @property
    def log_det_without_factors(self) -> float:
        size, of_middle = self.operator.matrix.size, float(np.log(self.operator.middle).sum())
        return sum(size * block.level + (len(block.factors) - 1) * of_middle for block in self.blocks)

    def log_det_derivative(self, derivatives: Sequence[Block]) -> float:
        matrix, total = self.operator.matrix, 0.0
        for block, derivative in zip(self.blocks, derivatives, strict=True):
            total += matrix.size * derivative.level
            for (a, b), change in zip(block.factors, derivative.factors, strict=True):
                total += matrix.traces(self._factors[a, b]) @ change if change.any() else 0.0
        return total

    def matrix(self) -> sparse.csr_array:
        """The only block, multiplied out, without any `update`."""
        [block] = self.blocks
        terms = zip(block.polynomial(), self.operator.powers(len(block.factors)), strict=True)
        return sparse.csr_array(sum(weight * power for weight, power in terms))

    def times(self, columns: Floats, derivatives: Sequence[Block] | None = None) -> Floats:
        """Q columns, or the derivative of Q times the columns."""
        shifted, products = self.operator.matrix, []
        for part, (block, value) in enumerate(zip(self.blocks, columns, strict=True)):
            # The last step of the product also brings the block's level.
            scales = [*[self.operator.middle] * (len(block.factors) - 1), np.exp(block.level)]
            steps = [shifted.combined(a, b, each) for (a, b), each in zip(block.factors, scales, strict=True)]
            changes = None
            if derivatives is not None:
                pairs = derivatives[part].factors + derivatives[part].level * block.factors / len(steps)
                changes = [shifted.combined(a, b, each) for (a, b), each in zip(pairs, scales, strict=True)]
            products.append(_product(steps, changes, value))
        return products[0][None] if len(products) == 1 else np.stack(products)

    def solve(self, columns: Floats) -> Floats:
        result = np.empty(columns.shape)
        for part, (block, value) in enumerate(zip(self.blocks, columns, strict=True)):
            for (a, b), middle in zip(block.factors, self._middles(block), strict=True):
                value = self._factors[a, b].solve(value) / middle
            result[part] = np.exp(-block.level) * value
        return result

    def covariance_times(self, columns: Floats) -> Floats:
        """The covariance of the parts' sum, times columns of shape (nodes, count)."""
        return self.solve(self.repeated(columns)).sum(axis=0)

    def repeated(self, columns: Floats) -> Floats:
        return np.broadcast_to(columns, (len(self.blocks), *columns.shape))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Columns of the parts' sum, as (nodes, count)."""
        total = np.zeros((self.operator.matrix.size, count))
        for block, (paired, single) in zip(self.blocks, self._roots, strict=True):
            value: Floats = random.standard_normal((len(total), count))
            if single is not None:
                value = single.whiten(value, transposed=True)
            for pair in paired:
                value = self._factors[pair].solve(value / np.sqrt(self.operator.middle)[:, None])
            total += np.exp(-block.level / 2) * value
        return total

    def _middles(self, block: Block) -> Iterator[Floats | float]:
        yield from [self.operator.middle[:, None]] * (len(block.factors) - 1)
        yield 1.0

    @cached_property
    def _factors(self) -> dict[tuple[float, float], Cholesky]:
        pairs = list(dict.fromkeys((a, b) for block in self.blocks for a, b in block.factors))
        return dict(zip(pairs, parallel_map(lambda pair: self.operator.matrix.factor(*pair), pairs), strict=True))

    @cached_property
    def _roots(self) -> list[tuple[list[tuple[float, float]], Cholesky | None]]:
        """A factor that occurs twice is its own root. The others, two at most, are factorised together."""
        shifted, roots, pattern = self.operator.matrix, [], None
        for block in self.blocks:
            counts = Counter((a, b) for a, b in block.factors)
            odd = [pair for pair, count in counts.items() if count % 2]
            single = self._factors[odd[0]] if odd else None
            if len(odd) > 1:
                rows, columns = sparse.tril(shifted.structure @ shifted.structure).coords
                pattern = pattern or SparsePattern(shifted.size, rows, columns, shifted.points)
                first, second = (a * sparse.eye_array(shifted.size) + b * shifted.matrix for a, b in odd)
                single = pattern.factorise(sparse.csr_array(first @ second)[rows, columns])
            roots.append(([pair for pair, count in counts.items() for _ in range(count // 2)], single))
        return roots


def _product(steps: list[sparse.csr_array], changes: list[sparse.csr_array] | None, value: Floats) -> Floats:
    """The steps applied to the columns in turn; or, given each step's change, the derivative of that."""
    if changes is None:
        return reduce(lambda product, step: step @ product, steps, value)
    change = changes[0] @ value
    for before, step, own in zip(steps, steps[1:], changes[1:], strict=False):
        value, change = before @ value, step @ change
        change += own @ value
    return change
