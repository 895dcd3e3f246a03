"""A preconditioner for a sum of effects that includes groups.

A group's rows may lie anywhere, and so Vecchia's factor of the whole sum is a poor guide for conjugate gradients. With
M the inverse that it gives for the fields and the noise alone, and Z the groups' projector scaled by their deviation,

    V^-1 r = M (r - Z u),    where    (I + Z' M Z) u = Z' M r,

and a few conjugate gradients of its own solve that small system.
"""

from collections.abc import Callable

from scipy import sparse

from kriglet.arrays import Floats
from kriglet.linalg.conjugate_gradients import ConjugateGradients, dots
from kriglet.solvers.vecchia.factor import VecchiaFactor

# The share of r' V^-1 r that this search may leave. The outer search cannot see it, so it stays in the groups' means.
_LEFT, _MOST_STEPS = 1e-5, 200


def around_groups(fields: VecchiaFactor, projector: sparse.csr_array) -> Callable[[Floats], Floats]:
    diagonal = 1 + fields.whitening.column_squares(projector)[:, None]

    def multiply(values: Floats) -> Floats:
        return values + projector.T @ fields.solve(projector @ values)

    def solve(columns: Floats) -> Floats:
        solved = fields.solve(columns)
        search, whole = (
            ConjugateGradients(multiply, lambda left: left / diagonal, projector.T @ solved),
            dots(columns, solved),
        )
        search.run(lambda: bool((search.left <= _LEFT * (whole - search.found)).all()), _MOST_STEPS)
        return solved - fields.solve(projector @ search.solution)

    return solve
