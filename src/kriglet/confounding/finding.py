"""What the scale check found for one covariate, and what to quote in view of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import linalg

from kriglet.confounding.gain_posterior import GainEvidence, GainPosterior
from kriglet.confounding.one_slope import FLIPS
from kriglet.confounding.scale_space import Ladder
from kriglet.inference.intervals import LEVEL, NORMAL_QUANTILE

Effect = Literal["broad", "fine"]
STABLE, DEPENDS, INCONCLUSIVE, NOT_CHECKED = "stable", "depends on scale", "inconclusive", "not checked"
COLUMNS = [
    *("estimate", "se", "lower", "upper", "p", "verdict", "scale_p"),
    *("gls", "gls_lower", "gls_upper", "broad", "broad_lower", "broad_upper"),
]


@dataclass(frozen=True)
class Finding:
    scale_p: float
    broad: float
    broad_lower: float
    broad_upper: float
    broad_p: float
    # The most likely gain: (1 + (length * frequency)^2)^-order, with the covariate's nugget removed or not.
    length: float
    order: float
    denoise: bool
    by_scale: pd.DataFrame


def summarise(scale_p: float, evidence: GainEvidence, posterior: GainPosterior, ladder: Ladder) -> Finding:
    lower, broad, upper = map(posterior.quantile, ((1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2))
    below_zero = posterior.cdf(0.0)
    # The most likely of the gains that agree with the estimate, so that a refit with it gives about `broad`.
    best = np.argmax(posterior.probabilities * np.exp(-50 * ((posterior.slopes - broad) / (upper - lower)) ** 2))
    return Finding(
        scale_p=float(scale_p),
        broad=broad,
        broad_lower=lower,
        broad_upper=upper,
        broad_p=max(2 * min(below_zero, 1 - below_zero), 0.0),
        length=float(posterior.lengths[best]),
        order=float(posterior.orders[best]),
        denoise=bool(posterior.denoised[best]),
        by_scale=_slope_by_scale(evidence, posterior, ladder),
    )


def _slope_by_scale(evidence: GainEvidence, posterior: GainPosterior, ladder: Ladder) -> pd.DataFrame:
    """The slope at each wavelength: freely, from a regression on the bands, and within the fitted family."""
    wavelengths = ladder.nearest * 2.0 ** np.arange(2, np.log2(5 * ladder.longest / ladder.nearest))
    gains = ladder.band_gains(2 * np.pi / wavelengths)

    # The regressors: groups of bands between successive copies, and the nugget.
    groups = linalg.block_diag(-np.diff(ladder.few_copies, append=0), 1.0)
    gram, products = groups.T @ evidence.gram[:-1, :-1] @ groups, evidence.gram[-1, :-1] @ groups
    unit = gram.diagonal().clip(1e-14 * gram.diagonal().max()) ** -0.5
    inverse = np.linalg.inv(gram * np.outer(unit, unit) + 1e-12 * np.eye(len(gram))) * np.outer(unit, unit)
    noise = max(evidence.gram[-1, -1] - products @ inverse @ products, 0.0) / evidence.df
    contrasts = gains @ groups[:-1]
    slopes = contrasts @ inverse @ products
    margins = NORMAL_QUANTILE * np.sqrt(((contrasts @ inverse) * contrasts).sum(axis=1) * noise)

    random = np.random.default_rng(0)
    drawn = random.choice(len(posterior.slopes), 2000, p=posterior.probabilities / posterior.probabilities.sum())
    curves = random.normal(posterior.slopes[drawn], posterior.errors[drawn]) * (gains @ posterior.weights[drawn, :-1].T)
    fitted = np.quantile(curves, [0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)
    return pd.DataFrame(
        np.column_stack([slopes, slopes - margins, slopes + margins, *fitted]),
        index=pd.Index(wavelengths, name="wavelength"),
        columns=["slope", "lower", "upper", "fitted", "fitted_lower", "fitted_upper"],
    )


def quoted_coefficients(gls: pd.DataFrame, findings: Mapping[str, Finding], effect: Effect | None) -> pd.DataFrame:
    """The coefficient table: GLS, amended for each covariate that was checked."""
    significant = max((1 - LEVEL) / max(len(findings), 1), 1 / FLIPS)
    rows = {}
    for name, plain in gls.to_dict("index").items():
        row = plain | {"verdict": NOT_CHECKED}
        row |= {"gls": plain["estimate"], "gls_lower": plain["lower"], "gls_upper": plain["upper"]}
        if name in findings:
            row |= _amendments(plain, findings[name], significant, effect)
        rows[name] = [row.get(column, np.nan) for column in COLUMNS]
    return pd.DataFrame(list(rows.values()), index=gls.index, columns=COLUMNS)


def _amendments(gls: Mapping[str, float], found: Finding, significant: float, effect: Effect | None) -> dict:
    leeway = max(0.25 * abs(gls["estimate"]), 0.75 * (gls["upper"] - gls["lower"]))
    if gls["estimate"] - leeway <= found.broad_lower and found.broad_upper <= gls["estimate"] + leeway:
        verdict = STABLE
    else:
        verdict = DEPENDS if found.scale_p < significant else INCONCLUSIVE
    row = {name: getattr(found, name) for name in ("scale_p", "broad", "broad_lower", "broad_upper")}
    row["verdict"] = verdict

    broad = {"estimate": found.broad, "se": (found.broad_upper - found.broad_lower) / (2 * NORMAL_QUANTILE)}
    if effect == "broad":
        return row | broad | {"lower": found.broad_lower, "upper": found.broad_upper, "p": found.broad_p}
    if effect == "fine" or verdict == STABLE:
        return row
    # The span of the two intervals leaves out zero only if both do, on the same side.
    p = max(gls["p"], found.broad_p) if gls["estimate"] * found.broad > 0 else 1.0
    span = {"lower": min(gls["lower"], found.broad_lower), "upper": max(gls["upper"], found.broad_upper), "p": p}
    return row | span | (broad if verdict == DEPENDS else {})
