"""Errors that allow for a solver's approximation (Godambe 1960).

An approximate likelihood still gives unbiased equations, but its curvature, the sandwich's bread, no longer gives
their covariance, the meat.
"""

from dataclasses import replace

import numpy as np

from kriglet.inference.gls import Estimate, prior_curvature
from kriglet.inference.model import Model
from kriglet.linalg.equilibration import unit_diagonal_scales


def with_sandwich(model: Model, fitted: Estimate, with_scores: bool = True) -> Estimate:
    """The coefficients' errors are corrected, and `with_scores` those of the parameters too."""
    regression, setting = model.regression, fitted.setting if with_scores else replace(fitted.setting, free=())
    if not (fitted.coefficients.size or setting.free):
        return fitted
    # For these combinations of the design's columns, the bread is the identity.
    columns = regression.columns[:, :-1] @ (regression.triangle @ fitted.covariance_root)
    if fitted.working:  # Its pseudo-data are not the likelihood's, so only the coefficients' errors can be corrected.
        setting = replace(setting, free=())
    noise = fitted.working.noise if fitted.working else regression.noise
    if (meat := model.plan.at(setting, noise).meat(columns, with_scores)) is None:
        return fitted
    # With the symmetric root, the derivatives that stay as they are do not depend on the order of the terms.
    values, vectors = np.linalg.eigh(meat.gram)
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    derivatives, information = fitted.relative_derivatives, fitted.information
    if meat.gram_derivatives is not None:  # otherwise the meat is taken to move in proportion to the bread
        inverse = np.linalg.inv(root)
        derivatives = inverse @ meat.gram_derivatives @ inverse.T
    if meat.information is not None:
        # A prior counts as further data, which need no approximation.
        of_scores = meat.information + prior_curvature(model.plan, fitted)
        unit = unit_diagonal_scales(of_scores)
        scaled = information * unit
        information = scaled @ np.linalg.pinv(of_scores * np.outer(unit, unit), hermitian=True) @ scaled.T
    root = fitted.covariance_root @ root
    return replace(fitted, covariance_root=root, relative_derivatives=derivatives, information=information)
