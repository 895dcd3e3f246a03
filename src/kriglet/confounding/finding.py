"""What the scale check found for one covariate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import linalg

from kriglet.arrays import Floats
from kriglet.confounding.bands import Bands
from kriglet.confounding.blurs.scale_space import Ladder
from kriglet.confounding.gain_posterior import GainEvidence, GainPosterior
from kriglet.inference.intervals import LEVEL, NORMAL_QUANTILE

Effect = Literal["broad", "fine"]
STABLE, DEPENDS, INCONCLUSIVE, NOT_CHECKED = "stable", "depends on scale", "inconclusive", "not checked"
COLUMNS = [
    *("estimate", "se", "lower", "upper", "p", "verdict", "scale_p"),
    *("gls", "gls_lower", "gls_upper", "broad", "broad_lower", "broad_upper"),
]
_CLOSE_SHARE, _CLOSE_MARGINS = 0.25, 1.5  # how far the broad interval may reach from GLS and still bear it out


@dataclass(frozen=True)
class Finding:
    """For one coefficient. Those of one covariate share `scale_p` and the gain."""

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


@dataclass(frozen=True)
class Examined:
    """One covariate, with a finding for each of its columns of the design."""

    columns: list[int]
    findings: list[Finding]
    covariance: Floats  # of the broad slopes
    pivot: Floats  # as in `Bands`
    # Nearly collinear columns have such wide intervals that each alone may hide a change of their sum.
    differs_jointly: bool = False

    @property
    def scale_p(self) -> float:
        return self.findings[0].scale_p


def bears_out(lower: float, upper: float, gls: float, margin: float) -> bool:
    """Whether this interval for a broad slope is as good as that of GLS."""
    leeway = max(_CLOSE_SHARE * abs(gls), _CLOSE_MARGINS * margin)
    return gls - leeway <= lower and upper <= gls + leeway


def summarise(
    bands: Bands, gls: Floats | None, scale_p: float, evidence: GainEvidence, posterior: GainPosterior
) -> Examined:
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    # The medians of nearly collinear columns need not belong together, whereas those of the directions do.
    directions = [posterior.slope(each) for each in np.eye(bands.directions)]
    medians = np.array([each.quantile(0.5) for each in directions])
    slopes = [posterior.slope(each) for each in bands.to_slopes]
    intervals = np.array([[slope.quantile(tail) for tail in tails] for slope in slopes])
    broad = np.clip(bands.to_slopes @ medians, *intervals.T)
    widths = np.diff(intervals)[:, 0]

    # The most likely of the gains that agree with the estimate, so that a refit with it gives about `broad`.
    misses = np.square((posterior.slopes @ bands.to_slopes.T - broad) / widths).mean(axis=1)
    best = np.argmax(posterior.probabilities * np.exp(-50 * misses))
    findings = [
        Finding(
            scale_p=float(scale_p),
            broad=float(middle),
            broad_lower=float(lower),
            broad_upper=float(upper),
            broad_p=max(1 - abs(1 - 2 * slope.cdf(0.0)), 0.0),
            length=float(posterior.lengths[best]),
            order=float(posterior.orders[best]),
            denoise=bool(posterior.denoised[best]),
            by_scale=_slope_by_scale(evidence, posterior, bands.ladder, contrast),
        )
        for contrast, slope, middle, (lower, upper) in zip(bands.to_slopes, slopes, broad, intervals, strict=True)
    ]
    # The posterior has a heavy tail, so the size of the errors is taken from the intervals.
    covariance = bands.to_slopes @ posterior.covariance @ bands.to_slopes.T
    shrinkage = np.mean(np.square(widths / (2 * NORMAL_QUANTILE)) / covariance.diagonal())
    differs = bands.directions > 1
    if gls is not None:
        differs = not all(
            bears_out(each.quantile(tails[0]), each.quantile(tails[1]), slope, NORMAL_QUANTILE * error)
            for each, slope, error in zip(directions, *gls, strict=True)
        )
    return Examined(bands.in_design, findings, shrinkage * covariance, bands.pivot, differs)


def _slope_by_scale(evidence: GainEvidence, posterior: GainPosterior, ladder: Ladder, contrast: Floats) -> pd.DataFrame:
    """The slope at each wavelength: freely, from a regression on the bands, and within the fitted family."""
    wavelengths = ladder.nearest * 2.0 ** np.arange(2, np.log2(5 * ladder.longest / ladder.nearest))
    gains = ladder.band_gains(2 * np.pi / wavelengths)

    # The regressors: groups of bands between successive copies, and the nugget.
    each = linalg.block_diag(-np.diff(ladder.few_copies, append=0), 1.0)
    groups = np.kron(np.eye(len(contrast)), each)
    gram, products = groups.T @ evidence.gram[:-1, :-1] @ groups, evidence.gram[-1, :-1] @ groups
    unit = gram.diagonal().clip(1e-14 * gram.diagonal().max()) ** -0.5
    inverse = np.linalg.inv(gram * np.outer(unit, unit) + 1e-12 * np.eye(len(gram))) * np.outer(unit, unit)
    noise = max(evidence.gram[-1, -1] - products @ inverse @ products, 0.0) / evidence.df
    contrasts = np.kron(contrast, gains @ each[:-1])
    slopes = contrasts @ inverse @ products
    margins = NORMAL_QUANTILE * np.sqrt(((contrasts @ inverse) * contrasts).sum(axis=1) * noise)

    random, slope = np.random.default_rng(0), posterior.slope(contrast)
    drawn = random.choice(len(posterior.slopes), 2000, p=posterior.probabilities / posterior.probabilities.sum())
    curves = random.normal(slope.means[drawn], slope.errors[drawn]) * (gains @ posterior.weights[drawn, :-1].T)
    fitted = np.quantile(curves, [0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)
    return pd.DataFrame(
        np.column_stack([slopes, slopes - margins, slopes + margins, *fitted]),
        index=pd.Index(wavelengths, name="wavelength"),
        columns=["slope", "lower", "upper", "fitted", "fitted_lower", "fitted_upper"],
    )
