"""The scale check: does one slope serve all scales, and what is the slope over wide areas?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.confounding.bands import Bands
from kriglet.confounding.blurs.blurred_covariates import blur_covariates
from kriglet.confounding.blurs.heat import heat_on
from kriglet.confounding.blurs.time_slices import time_slices
from kriglet.confounding.covariate_terms import CovariateTerms
from kriglet.confounding.eligibility import covariates_to_check
from kriglet.confounding.finding import Examined, summarise
from kriglet.confounding.gain_posterior import GainEvidence, GainPosterior, GainPrior, fit_gain
from kriglet.confounding.one_slope import OneSlopeTest
from kriglet.confounding.other_terms import Cleared, Span, extended
from kriglet.confounding.suspects import find_suspects
from kriglet.confounding.wide_equation import AdjustedFit
from kriglet.covariances.matern import Matern
from kriglet.domains.domain import Domain
from kriglet.domains.layout import scaled
from kriglet.inference.gls import estimate_roughly
from kriglet.inference.model import Model
from kriglet.model.effects import Setting
from kriglet.runtime.threads import map_within_memory, parallel_map, spans
from kriglet.solvers.interface import Gaussian, Plan

_EVEN_ODDS = 0.05  # the p-value at which the ordinary model has as much prior weight as all other gains
_COLUMNS_AT_ONCE = 16


@dataclass(frozen=True)
class ScaleCheck:
    reasons: Mapping[int, str]  # for each column of the design that was not checked
    covariates: tuple[Examined, ...] = ()
    adjusted: AdjustedFit | None = None


def check_scales(model: Model, setting: Setting) -> ScaleCheck:
    """`setting` is the ordinary fit."""
    domain = model.specification.domain.for_scales(len(model.sites), model.sampling.spacing)
    slices = time_slices(model, model.field(setting), domain)
    covariates, reasons = covariates_to_check(model, slices.sampling)
    examined, adjusted = _check(model, setting, domain, slices, covariates) if covariates else ((), None)
    unstructured = {j for each in covariates for j in each.columns} - {j for each in examined for j in each.columns}
    return ScaleCheck(reasons | dict.fromkeys(unstructured, "no spatial structure"), examined, adjusted)


def _check(
    model: Model, setting: Setting, domain: Domain, slices: Plan, covariates: list[CovariateTerms]
) -> tuple[tuple[Examined, ...], AdjustedFit | None]:
    """Check those covariates that have spatial structure."""
    design, response = model.observations.design, model.observations.adjusted
    heat = heat_on(domain, model.sites)
    flat = scaled(heat.chart(model.sites), model.specification.axis_scales)
    ladder = heat.ladder(flat[slices.sampling.densest.rows[:, 0]])
    blurred, first_accurate = blur_covariates(model, slices, heat, flat, covariates, ladder.times)
    if not (bands := dict(enumerate(parallel_map(lambda each: Bands.of(model, each, ladder), blurred)))):
        return (), None
    del blurred

    def whitened(error: Gaussian) -> tuple[Span, Floats]:
        return Span.of(error.whiten(design)), error.whiten(response[:, None])[:, 0]

    error = model.gaussian(setting)
    terms, white_response = whitened(error)
    gls = {k: each.gls(terms, white_response) for k, each in bands.items()}
    shares = {k: each.shares_in_test(gls[k]) for k, each in bands.items()}
    suspects, tests = find_suspects(terms, white_response, bands, shares, error)
    if suspects:
        # A mismatch inflates the fitted error, so estimate it again with the copies taken out.
        del error, terms
        copies = np.hstack([bands[k].copies() for k in suspects])
        error = model.gaussian(_refitted(model, setting, copies))
        terms, white_response = whitened(error)
        terms = terms.joined(error.whiten(copies))
        del copies
    owners = np.concatenate([np.full(design.shape[1], -1), *(np.full(len(shares[k]), k) for k in suspects)])
    test = OneSlopeTest(terms, white_response, error.inflation)

    def examine(k: int) -> tuple[Examined, Floats | None]:
        """Also a suspect's fitted effect, whitened."""
        own, is_other = bands.pop(k), owners != k
        is_other[own.in_design] = False
        plain_gram = own.plain_gram(model, columns := own.columns())
        for some in spans(columns.shape[1], _COLUMNS_AT_ONCE):
            columns[:, some] = error.whiten(columns[:, some])
        columns[:, -1] = white_response
        cleared = Cleared(columns, terms, terms.within(is_other, design.shape[1]), own.inaccurate(first_accurate))
        scale_p = (tests.get(k) or test(columns @ own.to_copies, shares[k], cleared.on_terms @ own.to_copies)).p
        evidence = GainEvidence(cleared.gram, len(columns) - cleared.taken - own.directions)
        prior = GainPrior(ladder, plain_gram, scale_p / _EVEN_ODDS)
        evidence, posterior = _weigh_gains(evidence, prior, cleared, error.inflation)
        effect = cleared.effect(posterior.coefficients.ravel())[:, None] if k in suspects else None
        return summarise(own, gls[k], scale_p, evidence, posterior), effect

    largest = len(design) * ladder.rungs * max(each.directions for each in bands.values())
    examined, effects = zip(*map_within_memory(examine, list(bands), largest), strict=True)
    white_design = terms.basis @ terms.coordinates[:, : design.shape[1]]
    with_effects = extended(white_design, [each for each in effects if each is not None])
    return examined, AdjustedFit.of(model, error, with_effects, white_response, [examined[k] for k in suspects[::-1]])


def _refitted(model: Model, setting: Setting, copies: Floats) -> Setting:
    start = setting.values if len(setting.free) > len(Matern.KINDS) + 1 else None
    regression = model.regression_on(extended(model.observations.design, [copies]))
    return estimate_roughly(model.plan, regression, model.parameters, start, priors=model.has_priors).setting


def _weigh_gains(
    evidence: GainEvidence, prior: GainPrior, cleared: Cleared, inflation: Callable[[Floats], Floats]
) -> tuple[GainEvidence, GainPosterior]:
    """The evidence is that of the `cleared` columns."""
    posterior = fit_gain(evidence, prior)

    # Noise may be larger than average just where a slope is decided. An observation's pull on the slope is
    # the posterior covariance of its fitted value with the slope; compare the noise there with the average.
    offsets = posterior.probabilities * (posterior.slopes - posterior.probabilities @ posterior.slopes).T
    moments = posterior.probabilities[:, None, None] * posterior.covariances
    moments += posterior.slopes[:, :, None] * offsets.T[:, None]
    to_pulls = np.einsum("gij,gb->ibj", moments, posterior.weights).reshape(-1, len(offsets))
    both = cleared.times(
        np.column_stack([np.pad(to_pulls, ((0, 1), (0, 0))), np.r_[-posterior.coefficients.ravel(), 1]])
    )
    pulls, noise = both[:, :-1], np.square(both[:, -1])
    excess = np.mean(noise @ pulls**2 / (np.square(pulls).sum(axis=0) * noise.mean()) * inflation(pulls))
    if excess > 1:
        evidence = replace(evidence, df=evidence.df / excess)
        posterior = fit_gain(evidence, prior)
    return evidence, posterior
