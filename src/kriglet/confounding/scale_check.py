"""The scale check: does one slope serve all scales, and what is the slope over wide areas?"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats
from kriglet.confounding.copies import Blurring, CovariateField
from kriglet.confounding.finding import Finding, summarise
from kriglet.confounding.gain_posterior import GainEvidence, GainPosterior, fit_gain
from kriglet.confounding.ladder import Ladder
from kriglet.confounding.one_slope import NEGLIGIBLE, OneSlopeTest, SlopeTest
from kriglet.covariances.process import Process
from kriglet.estimation.likelihood import Regression
from kriglet.estimation.model import Model
from kriglet.runtime.progress import progress
from kriglet.solvers.system import System

_LEAST_STRUCTURE = 5.0  # gain in log-likelihood; independent values seldom reach it
_SUSPECT = 0.1  # below this p-value, a covariate's bands join the model in which the others are judged
ALWAYS = False
SANDWICH = True


@dataclass(frozen=True)
class _Copies:
    """A covariate's copies on the ladder, and last what kriging left of it: its nugget."""

    columns: Floats
    first_accurate: int


def check_scales(model: Model, process: Process, flat: Floats, covariates: list[int]) -> dict[int, Finding]:
    """Check those columns of the design that have spatial structure. `process` is the ordinary model's error."""
    system, design, response = model.system, model.observations.design, model.observations.response
    ladder = Ladder.spanning(flat[max(system.groups, key=lambda group: len(group.rows)).rows[:, 0]])
    copies = _blur_covariates(system, flat, design, covariates, ladder)
    if not copies:
        return {}

    def whiten(process: Process, wanted: list[int] | slice) -> tuple[Floats, Floats, dict[int, Floats]]:
        whitening = system.whitening(process)
        basics = whitening(np.column_stack([design, response]))
        return basics[:, :-1], basics[:, -1], {j: whitening(each.columns[:, wanted]) for j, each in copies.items()}

    white_design, white_response, white_bands = whiten(process, ladder.bands)
    tests, suspects = _find_suspects(white_design, white_response, white_bands)
    if suspects or ALWAYS:
        # A mismatch inflates the fitted error, so estimate it again with the bands taken out.
        bands = [copies[j].columns[:, ladder.bands] for j in (copies if ALWAYS else suspects)]
        process = model.estimate(Regression.of(_extended(design, bands), response), tolerance=0.01).process

    white_design, white_response, white_copies = whiten(process, slice(None))
    white_bands = {j: each[:, ladder.bands] for j, each in white_copies.items()}
    if suspects and len(suspects) < len(copies):
        test = OneSlopeTest(_extended(white_design, [white_bands[j] for j in suspects]), white_response)
        tests |= {j: test(white_bands[j]) for j in copies if j not in suspects}

    findings = {}
    for j, columns in white_copies.items():
        nuisance = [white_bands[other] for other in suspects if other != j]
        if first := copies[j].first_accurate:
            nuisance += [columns[:, -1:], np.diff(columns[:, [0, *range(first, 0, -3)][::-1]], axis=1)]
        others = _extended(np.delete(white_design, j, axis=1), nuisance)
        evidence, posterior = _weigh_gains(others, np.column_stack([columns, white_response]), ladder)
        findings[j] = summarise(tests[j].p, evidence, posterior, ladder)
    return findings


def _blur_covariates(
    system: System, flat: Floats, design: Floats, covariates: list[int], ladder: Ladder
) -> dict[int, _Copies]:
    with progress("checking scales", "covariates", total=2 * len(covariates)) as advance:
        fields = {}
        for j in covariates:
            field = CovariateField.fit(system, design[:, j], flat.shape[1])
            if field.evidence > _LEAST_STRUCTURE:
                fields[j] = field
            advance(1 if j in fields else 2)

        columns = {j: np.empty((len(design), ladder.rungs + 1)) for j in fields}
        first_accurate = 0
        for group in system.groups if fields else ():
            sites = flat[group.rows[:, 0]]
            blurring = Blurring(sites, sites, ladder.times)
            first_accurate = max(first_accurate, blurring.first_accurate)
            for j, field in fields.items():
                blurred = blurring(field.process, design[group.rows, j] - field.mean)
                columns[j][group.rows, :-1] = blurred.transpose(0, 2, 1)
                advance(group.rows.size / len(design))

    # Where other terms can absorb the mean, leaving it out keeps the copies' digits.
    for j, field in fields.items():
        columns[j][:, -1] = design[:, j] - field.mean - columns[j][:, 0]
        if not (np.ptp(design[:, 0]) == 0 and j != 0):
            columns[j][:, :-1] += field.mean
    return {j: _Copies(each, first_accurate) for j, each in columns.items()}


def _find_suspects(
    design: Floats, response: Floats, bands: Mapping[int, Floats]
) -> tuple[dict[int, SlopeTest], list[int]]:
    """Take the worst mismatch first: a covariate that is merely correlated with it then passes."""

    def test_given(taken: Iterable[int]) -> OneSlopeTest:
        return OneSlopeTest(_extended(design, [bands[j] for j in taken]), response)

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


def _weigh_gains(others: Floats, columns: Floats, ladder: Ladder) -> tuple[GainEvidence, GainPosterior]:
    """`columns` holds the whitened copies, nugget and response."""
    basis = linalg.qr(others, mode="economic", check_finite=False)[0]
    columns -= basis @ (basis.T @ columns)
    evidence = GainEvidence(columns.T @ columns, len(columns) - others.shape[1] - 1)
    posterior = fit_gain(evidence, ladder)

    # Noise may be larger than average just where the slope is decided. An observation's pull on the slope is
    # the posterior covariance of its fitted value with the slope; compare the noise there with the average.
    mean = posterior.probabilities @ posterior.slopes
    fitted = (posterior.probabilities * posterior.slopes) @ posterior.weights
    spread = posterior.slopes * (posterior.slopes - mean) + posterior.errors**2
    pull = np.square(columns[:, :-1] @ ((posterior.probabilities * spread) @ posterior.weights))
    noise = np.square(columns[:, -1] - columns[:, :-1] @ fitted)
    inflation = (pull @ noise) / (pull.sum() * noise.mean())
    if inflation > 1 and SANDWICH:
        evidence = replace(evidence, df=evidence.df / inflation)
        posterior = fit_gain(evidence, ladder)
    return evidence, posterior
