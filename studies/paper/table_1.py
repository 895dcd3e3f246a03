"""Table 1 of Bolin and Wallin (2024): a rough and a smoothed covariate in a time series."""

import click
import numpy as np
import pandas as pd
from common import print_table

import kriglet as kg

TIMES = np.linspace(0, 10, 1024)
SIZES = (128, 256, 512, 1024)
ERROR = kg.Matern(variance=0.1**2, range=1, smoothness=1)
# For each experiment: the noise added to the response, and what the fit is told.
EXPERIMENTS = {
    1: (0.0, {"covariance": ERROR, "nugget": 0}),
    2: (0.0, {"covariance": kg.Matern(), "nugget": 0}),
    3: (0.01, {"covariance": kg.Matern()}),
}
MODELS = {"Model 1": "rough", "Model 2": "smoothed"}
PRINTED = {
    (1, "Model 1"): (0.108, 0.052, 0.026, 0.014),
    (1, "Model 2"): (1.059, 1.049, 1.046, 1.048),
    (2, "Model 1"): (0.027, 0.018, 0.011, 0.009),
    (2, "Model 2"): (1.043, 1.081, 1.094, 1.097),
    (3, "Model 1"): (0.026, 0.042, 0.034, 0.034),
    (3, "Model 2"): (1.006, 1.023, 1.040, 1.039),
}
# Experiment 1 by dense algebra and statsmodels' lowess: means of 600 runs, and the deviations of one run.
REFERENCE = {
    "Model 1": ((0.124, 0.062, 0.031, 0.015), (0.045, 0.025, 0.016, 0.009)),
    "Model 2": ((1.105, 1.100, 1.095, 1.092), (0.152, 0.152, 0.152, 0.152)),
}


def fit(formula: str, table: pd.DataFrame, **options: object) -> kg.Fit:
    return kg.fit(formula, table, coords="time", method="ml", solver=kg.Vecchia(), check_scales=False, **options)


def simulate(runs: int, seed: int) -> list[pd.DataFrame]:
    random = np.random.default_rng(seed)
    covariates = kg.RandomField(TIMES, kg.Matern(0.4**2, 1, 1)).draw(random, runs)
    errors = kg.RandomField(TIMES, ERROR).draw(random, runs)
    tables = []
    for rough, error in zip(covariates.T, errors.T, strict=True):
        table = pd.DataFrame({"time": TIMES, "rough": rough, "noise": random.standard_normal(len(TIMES))})
        smooths = fit("noise ~ 0 + lowess(rough, 0.1) + lowess(rough, 0.2)", table, **EXPERIMENTS[1][1]).design
        tables.append(table.assign(response=smooths.iloc[:, 0] + error, smoothed=smooths.iloc[:, 1]))
    return tables


def slopes(table: pd.DataFrame, experiment: int, model: str) -> list[float]:
    noise, options = EXPERIMENTS[experiment]
    table = table.assign(response=table["response"] + noise * table["noise"])
    fits = (fit(f"response ~ 0 + {MODELS[model]}", table[:: len(TIMES) // size], **options) for size in SIZES)
    return [each.coefficients["gls"].iloc[0] for each in fits]


@click.command(help=f"{__doc__} The exit status is 1 if Experiment 1 misses its reference values.")
@click.option("--runs", default=100, show_default=True, type=click.IntRange(2))
@click.option("--seed", default=0, show_default=True)
def main(runs: int, seed: int) -> None:
    tables, rows, missed = simulate(runs, seed), [], []
    for (experiment, model), printed in PRINTED.items():
        found = np.array([slopes(table, experiment, model) for table in tables])
        means, deviations = found.mean(axis=0), found.std(axis=0, ddof=1)
        cells = (
            f"{mean:.3f} ± {deviation / np.sqrt(runs):.3f} ({theirs:.3f})"
            for mean, deviation, theirs in zip(means, deviations, printed, strict=True)
        )
        gap = np.abs((printed - means) / (deviations * np.sqrt(1 / 10 + 1 / runs))).max()
        rows.append([experiment, model, *cells, f"{gap:.1f}"])
        if experiment == 1:
            expected, spread = map(np.array, REFERENCE[model])
            halves = model == "Model 2" or np.allclose(means[1:] / means[:-1], 0.5, atol=0.1)
            if not halves or (np.abs(means - expected) > 4 * spread / np.sqrt(runs)).any():
                missed.append(model)
    print_table(["Experiment", "", *(f"n = {size}" for size in SIZES), "Largest gap"], rows)
    correlation = np.mean([table["rough"].corr(table["response"]) for table in tables])
    click.echo(f"Mean correlation of covariate and response: {correlation:.3f} (printed: 0.951)")
    if missed:
        raise click.ClickException(f"Experiment 1 misses its reference values for {' and '.join(missed)}.")


if __name__ == "__main__":
    main()
