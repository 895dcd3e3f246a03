"""Hold predictions for 0/1 data and sparse counts, at fixed parameters, against a long run of Hamiltonian Monte Carlo.

The sampler shares no code with kriglet. It gives the coefficients a flat prior, as kriging does. Its draws are saved,
so a second run only repeats kriglet's part. The exit status is 1 if a target is missed.
"""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd
from family_scores import verdict
from markdown_tables import markdown
from scipy import linalg, special
from scipy.spatial.distance import cdist

import kriglet as kg

RESULTS = Path(__file__).parent.parent / "results" / "families"
KNOWN, NEW, RANGE = 400, 200, 0.08
CHAINS, WARM_UP, DRAWS, LEAPS, STEP = 50, 50, 800, 7, 0.22
MOST_SHIFT, MOST_IN_DEVIATION, MOST_IN_TOTAL = 0.1, 0.1, 0.02


@dataclass(frozen=True)
class Case:
    family: str
    intercept: float
    variance: float

    def mean(self, eta):
        return special.expit(eta) if self.family == "binomial" else np.exp(eta)

    def cumulant(self, eta):
        return np.logaddexp(0, eta) if self.family == "binomial" else np.exp(eta)

    def covariance(self, table):
        distances = cdist(*[table[["x", "y"]]] * 2) / RANGE
        return self.variance * ((1 + distances) * np.exp(-distances) + 1e-8 * np.eye(len(table)))

    def survey(self, rng):
        table = pd.DataFrame({"x": rng.random(KNOWN + NEW), "y": rng.random(KNOWN + NEW)})
        table["a"], field = rng.normal(size=len(table)), linalg.cholesky(self.covariance(table), lower=True)
        mean = self.mean(self.intercept + 0.5 * table["a"] + field @ rng.normal(size=len(table)))
        return table.assign(z=rng.binomial(1, mean) if self.family == "binomial" else rng.poisson(mean))


CASES = {
    "0/1": Case("binomial", 0.0, 1.0),
    "0/1, rare": Case("binomial", -3.0, 4.0),
    "counts": Case("poisson", -1.5, 1.0),
    "counts, sparser": Case("poisson", -3.0, 2.0),
}


def sample(case, table, rng):
    """Draws of the linear predictor at all sites, by draw, site and chain."""
    # eta = basis @ [coefficients, white noise], in which the new sites' own noise comes last and meets no data.
    basis = np.c_[np.ones(len(table)), table["a"], linalg.cholesky(case.covariance(table), lower=True)]
    seen, z, prior = (
        basis[:KNOWN, : KNOWN + 2],
        table["z"].to_numpy()[:KNOWN, None],
        np.r_[0, 0, np.ones(KNOWN)][:, None],
    )

    # The mode and its curvature only choose the coordinates. The Metropolis step keeps the draws exact.
    mode = np.zeros((KNOWN + 2, 1))
    for _ in range(40):
        mean = case.mean(seen @ mode)
        curvature = seen.T @ (mean * (1 - mean * (case.family == "binomial")) * seen) + np.diagflat(prior)
        mode += 0.5 * np.linalg.solve(curvature, seen.T @ (z - mean) - prior * mode)
    root = linalg.inv(linalg.cholesky(curvature))

    def log_density_and_gradient(position):
        eta = seen @ (values := mode + root @ position)
        log_density = (z * eta - case.cumulant(eta)).sum(axis=0) - (prior * values**2).sum(axis=0) / 2
        return log_density, root.T @ (seen.T @ (z - case.mean(eta)) - prior * values)

    position, draws, accepted = np.zeros((KNOWN + 2, CHAINS)), [], []
    log_density, gradient = log_density_and_gradient(position)
    for count in range(WARM_UP + DRAWS):
        momentum, step = rng.normal(size=position.shape), STEP * rng.uniform(0.5, 1.3, CHAINS)
        before, moved, pull = log_density - (momentum**2).sum(axis=0) / 2, position, gradient
        with np.errstate(all="ignore"):
            for _ in range(LEAPS):
                momentum = momentum + step / 2 * pull
                reached, pull = log_density_and_gradient(moved := moved + step * momentum)
                momentum = momentum + step / 2 * pull
            takes = np.log(rng.random(CHAINS)) < reached - (momentum**2).sum(axis=0) / 2 - before
        position, gradient = np.where(takes, moved, position), np.where(takes, pull, gradient)
        log_density = np.where(takes, reached, log_density)
        if count >= WARM_UP:
            draws.append(basis @ np.vstack([mode + root @ position, rng.normal(size=(NEW, CHAINS))]))
            accepted.append(takes.mean())
    return np.array(draws), np.mean(accepted)


def reference(case, table, rng):
    eta, accepted = sample(case, table, rng)
    risks = case.mean(eta)
    totals = risks.sum(axis=1)
    found = {"accepted": accepted, "total": totals.mean(), "total_sd": totals.std()}
    for name, draws in (("link", eta), ("risk", risks)):
        found |= {name: draws.mean(axis=(0, 2)), f"{name}_sd": draws.std(axis=(0, 2))}
    # The chains are independent, so the spread between their means gives the Monte Carlo error.
    errors = eta.mean(axis=0).std(axis=1, ddof=1) / np.sqrt(CHAINS) / found["link_sd"]
    return found | {"error": errors.max(), "total_error": totals.mean(axis=0).std(ddof=1) / np.sqrt(CHAINS)}


def score(case, table, truth, solver):
    options = {"covariance": kg.Matern(case.variance, RANGE, 1.5), "nugget": 0, "check_scales": False, "solver": solver}
    fit = kg.fit("z ~ a", table[:KNOWN], coords=("x", "y"), family=case.family, **options)
    shifts, ratios = {}, {}
    for name, predicted in (("link", fit.predict(table, scale="link")), ("risk", fit.predict(table, target="mean"))):
        shifts[name] = np.max(np.abs(predicted["mean"] - truth[name]) / truth[f"{name}_sd"])
        ratios[name] = (predicted["se"] / truth[f"{name}_sd"]).to_numpy() - 1
    total = fit.total(table, target="mean").iloc[0]
    in_total, in_total_sd = total["mean"] / truth["total"] - 1, total["se"] / truth["total_sd"] - 1
    worst = max(abs(in_total_sd), *(np.abs(each).max() for each in ratios.values()))
    is_met = max(shifts.values()) <= MOST_SHIFT and worst <= MOST_IN_DEVIATION and abs(in_total) <= MOST_IN_TOTAL
    return {
        **{f"Mean of {name}": f"{shift:.3f}" for name, shift in shifts.items()},
        **{
            f"Deviation of {name}, %": f"{100 * each.min():+.0f} to {100 * each.max():+.0f}"
            for name, each in ratios.items()
        },
        "Total, %": f"{100 * in_total:+.1f}",
        "Its deviation, %": f"{100 * in_total_sd:+.0f}",
        "Target": verdict(is_met),
    }


@click.command(help=__doc__)
@click.option("--seed", type=click.IntRange(0), default=2028, show_default=True)
@click.option("--results", type=click.Path(file_okay=False, path_type=Path), default=RESULTS, help="Where draws go.")
def main(seed, results):
    (folder := results / f"seed-{seed}").mkdir(parents=True, exist_ok=True)
    cases = {}
    for number, (name, case) in enumerate(CASES.items()):
        rng, path = np.random.default_rng([seed, number]), folder / f"posterior-{number}.npz"
        table = case.survey(rng)
        if not path.exists():
            np.savez(path, **reference(case, table, rng))
        cases[name] = case, table, (truth := dict(np.load(path)))
        click.echo(
            f"{name}: {np.mean(table['z'][:KNOWN] == 0):.0%} zeros; {truth['accepted']:.0%} accepted; "
            f"Monte Carlo error {truth['error']:.3f} deviations at most, "
            f"and {truth['total_error'] / truth['total']:.2%} in the total."
        )
    rows = [
        {"Case": name, "Solver": type(solver).__name__, **score(*each, solver)}
        for name, each in cases.items()
        for solver in (kg.Exact(), kg.Vecchia())
    ]
    click.echo(text := markdown(rows))
    raise SystemExit("MISS" in text)


if __name__ == "__main__":
    main()
