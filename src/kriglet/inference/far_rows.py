"""Rows that lie far out when they are predicted from the others, as a slip of the decimal point does."""

import numpy as np
from scipy import special

from kriglet.arrays import Floats, Integers
from kriglet.inference.model import Model
from kriglet.model.effects import Setting

_FALSE_ALARM = 1e-3  # the chance that Gaussian data have any such row
_MOST_ROWS = 5  # beyond that the errors have heavy tails, and no single row is to blame
_NOTHING_LEFT = 1e-9


def far_rows(model: Model, setting: Setting) -> tuple[Integers, Floats]:
    """The rows, worst first, and by how many standard errors each is missed.

    With P the precision that is left after estimating the trend, row i is missed by (Py)_i / P_ii, with the variance
    1 / P_ii (Dubrule 1983). The scale is estimated without that row. Each row that is found is then taken out of P,
    since it makes its neighbours look wrong too.
    """
    factor, columns = model.gaussian(setting), model.regression.columns
    solved, diagonal = factor.solve(columns), factor.inverse_diagonal()
    trend = solved[:, :-1] @ np.linalg.inv(np.linalg.cholesky(columns[:, :-1].T @ solved[:, :-1])).T
    surprises = solved[:, -1] - trend @ (trend.T @ columns[:, -1])
    precisions, total = diagonal - np.square(trend).sum(axis=1), float(surprises @ columns[:, -1])

    rows: list[int] = []
    misses, spare = [], model.regression.rows - model.regression.terms - 1
    while len(rows) < min(_MOST_ROWS, spare):
        squares = surprises**2 / np.where(precisions > _NOTHING_LEFT * diagonal, precisions, np.inf)
        worst, df = int(squares.argmax()), spare - len(rows)
        total -= squares[worst]
        miss = np.sqrt(squares[worst] * df / max(total, _NOTHING_LEFT * squares[worst], 1e-300))
        if not miss > far_limit(len(columns), df):
            break
        rows.append(worst)
        misses.append(miss)
        indicator = (np.arange(len(columns)) == worst)[:, None] * 1.0
        taken = (factor.solve(indicator)[:, 0] - trend @ trend[worst]) / np.sqrt(precisions[worst])
        surprises = surprises - taken * surprises[worst] / np.sqrt(precisions[worst])
        precisions, trend = precisions - taken**2, np.column_stack([trend, taken])
        precisions[worst] = 0
    return np.array(rows, dtype=np.intp), np.array(misses)


def far_limit(rows: int, df: int, chance: float = _FALSE_ALARM) -> float:
    """The miss, in standard errors, that any of so many rows exceeds with this chance, under Student's t."""
    return float(-special.stdtrit(df, chance / rows / 2))
