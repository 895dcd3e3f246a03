"""Whether the coefficients and a residual variance can be estimated at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.levels import level_columns
from kriglet.io.naming import listing

# A column is redundant if what the earlier ones leave of it is a tiny part of its spread, or is lost in the
# rounding of its size. Judging by size alone would reject eastings of 5e6 +- 100, or accept near copies.
_PART_OF_SPREAD = 1e-7
_PART_OF_RESPONSE_SPREAD = 1e-10
_PART_OF_SIZE = 1e-13
_CELLS_PER_BLOCK = 500_000


def check_identifiable(design: Floats, names: Sequence[str], response: Floats, response_name: str) -> None:
    rows, width = design.shape
    if rows <= width:
        raise InputError(f"There must be more rows than terms, but there are {rows} rows for {width} coefficients.")
    if np.ptp(response) <= _PART_OF_SIZE * np.abs(response).max():
        raise InputError(f"The response {response_name} is constant: it is {response[0]:g} in every row used.")
    columns = [*design.T, response]
    peaks = np.array([np.abs(column).max() for column in columns])
    for name, peak in zip(names, peaks, strict=False):
        if peak == 0:
            raise InputError(f"The term {name} is zero in every row used, so it has no coefficient.")
        if not np.isfinite(peak):
            raise InputError(f"The term {name} is too large to compute. Rescale its columns.")

    moments = np.array([(np.mean(each), np.std(each)) for each in map(np.divide, columns, peaks)])
    sizes, spreads = np.sqrt(rows) * np.hypot(*moments.T), np.sqrt(rows) * moments[:, 1]
    parts = np.array([_PART_OF_SPREAD] * width + [_PART_OF_RESPONSE_SPREAD])
    least = np.maximum(parts * spreads, _PART_OF_SIZE * sizes)
    if levels := level_columns(design):
        # Taken first, a large factor costs nothing. Only to name a redundant term must the formula's order be kept.
        others = np.r_[levels.others, width]
        rest = np.column_stack([design[:, levels.others], response]) / peaks[others]
        levels.taken_out(rest)
        if (np.abs(np.diag(np.linalg.qr(rest, mode="r"))) > least[others]).all():
            return
    triangle = _triangular_factor(design, response, peaks)
    redundant = np.abs(np.diag(triangle)) <= least
    if not redundant.any():
        return
    j = int(np.argmax(redundant))
    weights = np.linalg.solve(triangle[:j, :j], triangle[:j, j])
    constant = spreads <= _PART_OF_SIZE * sizes
    scales = np.where(constant, sizes, spreads)
    partners = listing(
        (names[i] for i in np.flatnonzero(np.abs(weights) * scales[:j] > 1e-5 * scales[j]).tolist()), limit=8
    )
    if j == width:
        outcome = "that is complete separation" if np.isin(response, (0, 1)).all() else "no variation is left"
        raise InputError(f"The response {response_name} is exactly explained by {partners}: {outcome}.")
    raise InputError(
        f"The terms are collinear: {names[j]} is {'constant, and so ' if constant[j] else ''}a combination of "
        f"{partners}. Remove one of them."
    )


def _triangular_factor(design: Floats, response: Floats, peaks: Floats) -> Floats:
    """R of the QR factorisation of the scaled columns and the response, built from blocks of rows to save memory."""
    step = max(_CELLS_PER_BLOCK // len(peaks), 2 * len(peaks))
    triangle: Any = np.empty((0, len(peaks)))
    for start in range(0, len(response), step):
        block = np.column_stack([design[start : start + step], response[start : start + step]]) / peaks
        triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
    return triangle
