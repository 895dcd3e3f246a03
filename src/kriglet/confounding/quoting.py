"""What to quote in view of the scale check: GLS, unless the data show a sign against it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from kriglet.confounding.finding import (
    COLUMNS,
    DEPENDS,
    INCONCLUSIVE,
    NOT_CHECKED,
    STABLE,
    Effect,
    Examined,
    Finding,
    bears_out,
)
from kriglet.confounding.one_slope import FLIPS
from kriglet.confounding.scale_check import ScaleCheck
from kriglet.inference.intervals import LEVEL, NORMAL_QUANTILE

# Values of `scale_p`. Below the first the interval widens, and below the others the estimate moves.
SIGN, _CLEAR, _BEYOND_DOUBT = 0.2, 0.01, 0.001


@dataclass(frozen=True)
class Line:
    """One model's answer for one coefficient."""

    estimate: float
    se: float
    lower: float
    upper: float
    p: float

    @classmethod
    def between(cls, estimate: float, lower: float, upper: float, p: float) -> "Line":
        """From an interval that need not be symmetric."""
        return cls(estimate, (upper - lower) / (2 * NORMAL_QUANTILE), lower, upper, p)

    @classmethod
    def around(cls, estimate: float, se: float, df: float) -> "Line":
        margin = float(special.stdtrit(df, (1 + LEVEL) / 2)) * se
        return cls(
            estimate, se, estimate - margin, estimate + margin, float(2 * special.stdtr(df, -abs(estimate / se)))
        )

    @classmethod
    def broad(cls, found: Finding) -> "Line":
        return cls.between(found.broad, found.broad_lower, found.broad_upper, found.broad_p)

    def spanning(self, other: "Line") -> "Line":
        """This estimate, with the span of both intervals. That leaves out zero only if both do, on the same side."""
        p = max(self.p, other.p) if self.estimate * other.estimate > 0 else 1.0
        return Line.between(self.estimate, min(self.lower, other.lower), max(self.upper, other.upper), p)

    def as_columns(self, name: str) -> dict[str, float]:
        return {name: self.estimate, f"{name}_lower": self.lower, f"{name}_upper": self.upper}


def quote(table: pd.DataFrame, check: ScaleCheck, effect: Effect | None) -> tuple[pd.DataFrame, dict[str, Finding]]:
    """From the table of GLS: the coefficient table, and the finding for each coefficient that was checked."""
    gls = [Line(*row) for row in table[["estimate", "se", "lower", "upper", "p"]].to_numpy().tolist()]
    covariates = sorted(check.covariates, key=lambda each: -each.scale_p)
    clear = max(min(_CLEAR, (1 - LEVEL) / max(len(covariates), 1)), 1 / FLIPS)
    findings: dict[int, Finding] = {}
    verdicts: dict[int, str] = {}
    moved = []
    for each in covariates:  # the worst comes last, and decides for a column that two covariates share
        own = dict(zip(each.columns, each.findings, strict=True))
        agrees = {j: not each.differs_jointly and _agree(found, gls[j]) for j, found in own.items()}
        # No gain turns a slope's sign. A broad slope that does is an extrapolation, so it takes stronger evidence.
        reverses = all(max(found.broad * gls[j].lower, found.broad * gls[j].upper) < 0 for j, found in own.items())
        depends = each.scale_p < (min(clear, _BEYOND_DOUBT) if reverses else clear) and not all(agrees.values())
        findings |= own
        verdicts |= {
            j: DEPENDS if depends else STABLE if agrees[j] or each.scale_p >= SIGN else INCONCLUSIVE for j in own
        }
        if depends or effect == "broad":
            moved.append(each)
    wide = _wide_lines(table, check, moved, findings) if moved else {}

    rows = []
    for j, plain in enumerate(gls):
        verdict, broad = (
            verdicts.get(j, NOT_CHECKED),
            wide.get(j) or (Line.broad(findings[j]) if j in findings else None),
        )
        if j in wide and j in findings:
            line = wide[j]
            findings[j] = replace(findings[j], **line.as_columns("broad"), broad_p=line.p)  # type: ignore[arg-type]
            verdict = INCONCLUSIVE if verdict == STABLE and effect != "broad" else verdict
        if effect == "fine" or broad is None:
            line = plain
        elif effect == "broad" or verdict == NOT_CHECKED:
            line = broad
        else:
            line = broad.spanning(plain) if j in wide else plain if verdict == STABLE else plain.spanning(broad)
        row = vars(line) | plain.as_columns("gls") | (broad.as_columns("broad") if broad else {})
        rows.append(row | {"verdict": verdict, "scale_p": findings[j].scale_p if j in findings else np.nan})
    coefficients = pd.DataFrame(rows, index=table.index, columns=COLUMNS)
    return coefficients, {table.index[j]: findings[j] for j in sorted(findings)}


def _agree(found: Finding, gls: Line) -> bool:
    return bears_out(found.broad_lower, found.broad_upper, gls.estimate, gls.upper - gls.estimate)


def _wide_lines(
    table: pd.DataFrame, check: ScaleCheck, moved: list[Examined], findings: dict[int, Finding]
) -> dict[int, Line]:
    """The equation with these covariates at their broad slopes. It leaves out the slopes that keep their GLS value."""
    assert check.adjusted is not None
    wide = check.adjusted.at_broad_slopes(moved)
    values, errors = wide.coefficients, np.sqrt(wide.covariance.diagonal())
    columns = np.arange(len(table))
    is_checked, is_moved = (
        np.isin(columns, list(findings)),
        np.isin(columns, [j for each in moved for j in each.columns]),
    )
    held = is_checked & ~is_moved & (table["lower"].to_numpy() <= values) & (values <= table["upper"].to_numpy())
    values = check.adjusted.holding(values, held, table["estimate"].to_numpy(), ~is_checked)
    return {
        j: Line.broad(findings[j])
        if is_moved[j] and abs(values[j] - findings[j].broad) < 1e-6 * errors[j]
        else Line.around(float(values[j]), float(errors[j]), table["df"].iloc[j])
        for j in columns[~held].tolist()
    }
