"""Preconditioned conjugate gradients on several columns at once. The caller decides when they are close enough."""

from collections.abc import Callable

import numpy as np

from kriglet.arrays import Floats


class ConjugateGradients:
    """Solves A x = b, for a positive definite A. `preconditioner` applies an approximation of its inverse."""

    def __init__(
        self, multiply: Callable[[Floats], Floats], preconditioner: Callable[[Floats], Floats], right_side: Floats
    ) -> None:
        self._multiply, self._preconditioner = multiply, preconditioner
        self.residual = np.array(right_side, dtype=float)
        self.solution, self._direction = np.zeros(right_side.shape), np.zeros(right_side.shape)
        self._previous: Floats = np.zeros(right_side.shape[1])
        self.found: Floats = np.zeros(right_side.shape[1])
        """b'x, which each step raises towards b'A^-1 b."""
        self._steer()

    def run(self, is_close: Callable[[], bool], most_steps: int) -> bool:
        """Step until `is_close`, and say whether it came to that."""
        for _ in range(most_steps):
            if is_close():
                return True
            self._step()
        return is_close()

    def _step(self) -> None:
        self._direction *= _ratios(self.left, self._previous)
        self._direction += self.correction
        image = self._multiply(self._direction)
        length = _ratios(self.left, dots(self._direction, image))
        self.solution += length * self._direction
        self.residual -= length * image
        self.found, self._previous = self.found + length * self.left, self.left
        self._steer()

    def _steer(self) -> None:
        self.correction = self._preconditioner(self.residual)
        """Roughly what the solution lacks."""
        self.left = dots(self.residual, self.correction)
        """Roughly what `found` lacks."""


def dots(left: Floats, right: Floats) -> Floats:
    """Of each column with its counterpart."""
    return np.einsum("ij,ij->j", left, right)


def _ratios(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
