"""A sparse matrix's inverse on its own pattern (Takahashi, Fagan and Chin 1973), and the derivative of that.

The recursions run front by front, as in Andersen, Dahl and Vandenberghe (2013). With a front F and the inverse Z
both split into columns (1) and border (2), and the multipliers M = F21 F11^-1,

    Z21 = -Z22 M        Z11 = F11^-1 - M' Z21
"""

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg import blas
from kriglet.linalg.fronts import Front, FrontTree, Panels


def selected_inverse(tree: FrontTree, factor: Panels) -> Floats:
    def complete(front: Front, panels: Floats, corners: Floats) -> None:
        _invert(_pivot_inverse(factor[front]), _multipliers(factor[front]), panels[0], corners[0])

    return tree.downward(1, complete)[0]


def selected_inverse_derivative(tree: FrontTree, factor: Panels, direction: Floats) -> Floats:
    """The product rule, applied to each step of the factorisation and then of the inversion."""

    def eliminate(front: Front, panel: Floats, corner: Floats) -> None:
        """Leave dF11 above dM F11 in the panel, and the derivative of F22 - M F11 M' in the corner."""
        multipliers, top, below = _multipliers(factor[front]), panel[: front.width], panel[front.width :]
        top[:] = _mirrored(top)
        half = multipliers @ (top / 2)
        below -= half
        blas.subtract_cross(corner, below, multipliers)
        below -= half

    front_derivatives = tree.upward(direction, eliminate)

    def complete(front: Front, panels: Floats, corners: Floats) -> None:
        (panel, slope), (corner, corner_slope), width = panels, corners, front.width
        pivot_inverse, multipliers = _mirrored(_pivot_inverse(factor[front])), _multipliers(factor[front])
        divided = front_derivatives.pop(front) @ pivot_inverse
        multiplier_slopes = divided[width:]
        _invert(pivot_inverse, multipliers, panel, corner)
        blas.subtract_product(slope[width:], corner, multiplier_slopes)
        _invert(
            -pivot_inverse @ divided[:width] - multiplier_slopes.T @ panel[width:], multipliers, slope, corner_slope
        )

    return tree.downward(2, complete)[1]


def _invert(pivot_inverse: Floats, multipliers: Floats, panel: Floats, corner: Floats) -> None:
    width = len(pivot_inverse)
    blas.subtract_product(panel[width:], corner, multipliers)
    panel[:width] = pivot_inverse - multipliers.T @ panel[width:]


def _multipliers(panel: Floats) -> Floats:
    width = panel.shape[1]
    result = panel[width:].copy()
    blas.divide_right(panel[:width], result)
    return result


def _pivot_inverse(panel: Floats) -> Floats:
    result = panel[: panel.shape[1]].copy()
    blas.invert_from_factor(result)
    return result


def _mirrored(lower: Floats) -> Floats:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
