"""The scale check: does one slope serve all scales, and what is the slope over wide areas?"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats
from kriglet.confounding.copies import CovariateField
from kriglet.confounding.finding import Finding, summarise
from kriglet.confounding.gain_posterior import GainEvidence, GainPosterior, fit_gain
from kriglet.confounding.heat import Heat, heat_on
from kriglet.confounding.ladder import Ladder, into_bands
from kriglet.confounding.one_slope import NEGLIGIBLE, OneSlopeTest, SlopeTest
from kriglet.covariances.matern import Matern
from kriglet.covariances.process import Process
from kriglet.estimation.gls import LEAST_SPATIAL_GAIN, estimate_roughly
from kriglet.estimation.likelihood import Regression
from kriglet.estimation.model import Model
from kriglet.estimation.persistence import Persistence
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map
from kriglet.solvers.system import System, Whitening

_SUSPECT = 0.1  # below this p-value, a covariate's copies join the model in which the others are judged


def check_scales(
    model: Model,
    process: Process,
    snapshots: System,
    covariates: list[int],
    persistence: Persistence | None,
) -> dict[int, Finding]:
    """Check those columns of the design that have spatial structure. `process` is the ordinary model's error."""
    system, design, response = model.system, model.observations.design, model.observations.response
    heat = heat_on(model.specification.domain, model.sites)
    flat = heat.chart(model.sites)
    ladder = heat.ladder(flat[max(snapshots.groups, key=lambda group: len(group.rows)).rows[:, 0]])
    bands, first_accurate = _split_covariates(heat.for_covariates(snapshots), heat, flat, design, covariates, ladder)
    if not bands:
        return {}

    def few_copies(columns: Mapping[int, Floats]) -> dict[int, Floats]:
        return {j: each[:, :-1] @ ladder.few_copies for j, each in columns.items()}

    whiten = system.whitening(process)
    copies, white_design, white_response = few_copies(bands), whiten(design), whiten(response[:, None])[:, 0]
    tests, suspects = _find_suspects(
        white_design, white_response, {j: whiten(each) for j, each in copies.items()}, whiten
    )
    if suspects:
        # A mismatch inflates the fitted error, so estimate it again with the copies taken out.
        start = process.values if len(process.free) > len(Matern.PARAMETERS) + 1 else None
        regression = Regression.of(_extended(design, [copies[j] for j in suspects]), response)
        whiten = system.whitening(estimate_roughly(system, regression, model.parameters, start).process)
        white_design, white_response = whiten(design), whiten(response[:, None])[:, 0]
    white_copies = {j: whiten(copies[j]) for j in suspects}
    cleared = OneSlopeTest(_extended(white_design, list(white_copies.values())), white_response, whiten.inflation)

    def inflation(white: Floats) -> Floats:
        return whiten.inflation(white) * (persistence.inflation(white) if persistence else 1)

    def examine(j: int) -> Finding:
        white_bands = whiten(bands[j])
        test = tests[j] if j in suspects else cleared(few_copies({j: white_bands})[j])
        nuisance = [each for other, each in white_copies.items() if other != j]
        if first_accurate:
            nuisance += [
                white_bands[:, -1:],
                np.add.reduceat(white_bands[:, :first_accurate], range(0, first_accurate, 3), 1),
            ]
        others = _extended(np.delete(white_design, j, axis=1), nuisance)
        typical_slope = _typical_slope(np.delete(design, j, axis=1), copies[j][:, 0], response)
        evidence, posterior = _weigh_gains(
            others, np.column_stack([white_bands, white_response]), typical_slope, ladder, inflation
        )
        return summarise(test.p, evidence, posterior, ladder)

    return dict(zip(bands, parallel_map(examine, list(bands)), strict=True))


def _split_covariates(
    system: System, heat: Heat, flat: Floats, design: Floats, covariates: list[int], ladder: Ladder
) -> tuple[dict[int, Floats], int]:
    """Each covariate's bands and, last, its nugget: what kriging leaves of it. Also the first accurate band."""
    with progress("checking scales", "covariates", total=2 * len(covariates)) as advance:
        fields = {}
        for j in covariates:
            field = CovariateField.fit(system, design[:, j], flat.shape[1])
            if field.evidence > LEAST_SPATIAL_GAIN:
                fields[j] = field
            advance(1 if j in fields else 2)

        bands: dict[int, Floats] = {j: np.empty((len(design), ladder.rungs + 1)) for j in fields}
        first_accurate = 0
        for group in system.groups if fields else ():
            sites = flat[group.rows[:, 0]]
            blurring = heat.blurring(sites, sites, ladder.times)
            first_accurate = max(first_accurate, blurring.first_accurate)
            for j, field in fields.items():
                values = design[group.rows, j] - field.mean
                copies = blurring(field.process, values)
                bands[j][group.rows, -1] = values - copies[:, 0]
                bands[j][group.rows, :-1] = into_bands(copies).transpose(0, 2, 1)
                advance(group.rows.size / len(design))

    if np.ptp(design[:, 0]):  # no intercept absorbs the mean
        for j, field in fields.items():
            bands[j][:, -2] += field.mean
    return bands, first_accurate


def _find_suspects(
    design: Floats, response: Floats, bands: Mapping[int, Floats], whiten: Whitening
) -> tuple[dict[int, SlopeTest], list[int]]:
    """Take the worst mismatch first: a covariate that is merely correlated with it then passes."""

    def test_given(taken: Iterable[int]) -> OneSlopeTest:
        return OneSlopeTest(_extended(design, [bands[j] for j in taken]), response, whiten.inflation)

    tests: dict[int, SlopeTest] = {}
    suspects: list[int] = []
    while rest := [j for j in bands if j not in suspects]:
        test = test_given(suspects)
        tests |= {j: test(bands[j]) for j in rest}
        worst = min(rest, key=lambda j: (tests[j].p, -tests[j].strength))
        crowded = 2 * (design.shape[1] + (len(suspects) + 1) * bands[worst].shape[1]) > len(design)
        if tests[worst].p > _SUSPECT / len(bands) or (crowded and suspects):
            break
        suspects.append(worst)
    for j in suspects[:-1]:
        tests[j] = test_given(other for other in suspects if other != j)(bands[j])
    return tests, suspects


def _extended(design: Floats, extras: list[Floats]) -> Floats:
    """The design with those of the extra columns that add something to it."""
    if not extras:
        return design
    columns = np.hstack([design, *extras])
    left = np.abs(linalg.qr(columns, mode="raw", check_finite=False)[1].diagonal())
    keep = left > NEGLIGIBLE * np.linalg.norm(columns, axis=0)
    keep[: design.shape[1]] = True
    return columns[:, keep]


def _typical_slope(others: Floats, covariate: Floats, response: Floats) -> float:
    """The ratio of the two spreads, once the other terms are taken out."""
    triangle = linalg.qr(np.column_stack([others, covariate, response]), mode="raw", check_finite=False)[1]
    return float(np.hypot(*triangle[-2:, -1]) / abs(triangle[-2, -2]))


def _weigh_gains(
    others: Floats, columns: Floats, typical_slope: float, ladder: Ladder, inflation: Callable[[Floats], Floats]
) -> tuple[GainEvidence, GainPosterior]:
    """`columns` holds the whitened bands, nugget and response."""
    basis = linalg.qr(others, mode="economic", check_finite=False)[0]
    columns -= basis @ (basis.T @ columns)
    evidence = GainEvidence(columns.T @ columns, len(columns) - others.shape[1] - 1, typical_slope)
    posterior = fit_gain(evidence, ladder)

    # Noise may be larger than average just where the slope is decided. An observation's pull on the slope is
    # the posterior covariance of its fitted value with the slope; compare the noise there with the average.
    mean = posterior.probabilities @ posterior.slopes
    spread = posterior.slopes * (posterior.slopes - mean) + posterior.errors**2
    pull = columns[:, :-1] @ ((posterior.probabilities * spread) @ posterior.weights)
    noise = np.square(columns[:, -1] - columns[:, :-1] @ posterior.coefficients)
    excess = (pull**2 @ noise) / (pull @ pull * noise.mean()) * inflation(pull[:, None])[0]
    if excess > 1:
        evidence = replace(evidence, df=evidence.df / excess)
        posterior = fit_gain(evidence, ladder)
    return evidence, posterior
