"""Tapers and Wendland covariances at work: the tables and pictures of docs/sparse.md.

The theorems are those of Furrer's lecture "Interpolation for huge spatial datasets" (2019). The part "precipitation"
reads usprecip_1948/usprecip.csv (Johns, Nychka, Kittel and Daly 2003) from the folder KRIGLET_DATA.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from paper.common import print_table
from scipy import linalg, stats

import kriglet as kg
from kriglet import theory

IMAGES = Path(__file__).parent.parent / "docs" / "images"
TRUTH = kg.Matern(variance=1, range=0.05, smoothness=1.5)
LIKELIHOODS = ("one-taper", "two-taper")


def panels(count):
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    return figure, figure.subplots(1, count)


def show(table: pd.DataFrame) -> None:
    print_table(["", *table.columns], ([name, *(f"{each:.3g}" for each in row)] for name, row in table.iterrows()))


def kriging() -> Figure:
    """Kriging midway between ever denser sites on the unit interval, with a wrong covariance."""
    equivalent = theory.equivalent_wendland(TRUTH)
    wrong = {
        "taper, smoothness 2.5": {"taper": kg.Wendland(support=0.15, smoothness=2.5, mu=4)},
        "taper, smoothness 1.5": {"taper": kg.Wendland(support=0.15, smoothness=1.5, mu=3)},
        "taper, smoothness 0.5": {"taper": kg.Wendland(support=0.15, smoothness=0.5, mu=2)},
        "equivalent Wendland": {"assumed": equivalent},
        "Wendland, half that support": {"assumed": replace(equivalent, support=equivalent.support / 2)},
    }
    sizes, (figure, axes), last = 2 ** np.arange(4, 11), panels(2), {}
    for name, model in wrong.items():
        errors = pd.concat([theory.prediction_error(np.linspace(0, 1, n), [0.5], truth=TRUTH, **model) for n in sizes])
        ratios = {
            "true / optimal error": errors["true"] / errors["optimal"],
            "presumed / true error": errors["presumed"] / errors["true"],
        }
        for ax, (title, ratio) in zip(axes, ratios.items(), strict=True):
            ax.plot(sizes, ratio, "o-", label=name, markersize=3)
            ax.set(title=title, xlabel="sites", xscale="log", yscale="log")
        last[name] = {title: ratio.iloc[-1] for title, ratio in ratios.items()}
    axes[0].legend(fontsize="small", frameon=False)
    show(pd.DataFrame(last).T)
    return figure


def microergodic(runs: int = 2000) -> Figure:
    """The estimate in units of its asymptotic standard error, with the range or support held fixed."""
    equivalent = theory.equivalent_wendland(TRUTH)
    assumed = {
        "true range": (TRUTH, TRUTH),
        "twice the range": (replace(TRUTH, range=2 * TRUTH.range), TRUTH),
        "Wendland": (equivalent, equivalent),
    }
    (figure, axes), rows, grid = panels(3), {}, np.linspace(-4, 4, 41)
    for ax, n in zip(axes, (30, 150, 750), strict=True):
        distances = linalg.toeplitz(np.linspace(0, 1, n))
        fields = np.linalg.cholesky(TRUTH(distances)) @ np.random.default_rng(n).standard_normal((n, runs))
        for name, (model, limit) in assumed.items():
            # theory.estimate_microergodic, for all runs at once
            white = linalg.solve_triangular(np.linalg.cholesky(model(distances)), fields, lower=True)
            ratio = np.mean(white**2, axis=0) * theory.microergodic(model) / theory.microergodic(limit)
            standardised = (ratio - 1) * np.sqrt(n / 2)
            ax.hist(standardised, grid, weights=np.full(runs, 5 / runs), histtype="step", label=name)
            rows.setdefault(name, {}).update({f"mean, {n}": standardised.mean(), f"sd, {n}": standardised.std()})
        ax.plot(grid, stats.norm.pdf(grid), "k", linewidth=1)
        ax.set(title=f"{n} sites", xlabel="standardised error")
    axes[0].legend(fontsize="small", frameon=False)
    show(pd.DataFrame(rows).T)
    return figure


def bias(runs: int = 100) -> Figure:
    """Whole fits of a trend and an exponential field with a nugget, at 1,100 random sites; 100 more are predicted."""
    truth, nugget, rng = kg.Matern(1, 0.1, 0.5), 0.05, np.random.default_rng(0)
    sites = pd.DataFrame(rng.random((1200, 2)), columns=["x", "y"])
    root = np.linalg.cholesky(
        truth(np.linalg.norm(sites.values[:, None] - sites.values, axis=2)) + nugget * np.eye(1200)
    )
    solvers = {each: kg.Tapered(likelihood=each) for each in LIKELIHOODS} | {"Vecchia": kg.Vecchia()}
    model = {"coords": ("x", "y"), "covariance": kg.Matern(smoothness=0.5), "check_scales": False}
    records, target = [], theory.microergodic(truth)
    for _ in range(runs):
        table = sites.assign(z=root @ rng.standard_normal(1200))
        for name, solver in solvers.items():
            fit = kg.fit("z ~ x", table[:1100], solver=solver, **model)
            found, predicted = fit.parameters.loc["microergodic"], fit.predict(table[1100:])
            covers = (fit.coefficients["lower"] < 0) & (fit.coefficients["upper"] > 0)
            records.append(
                {
                    "solver": name,
                    "microergodic / truth": found["estimate"] / target,
                    "its coverage": found["lower"] < target < found["upper"],
                    "intercept's coverage": covers["Intercept"],
                    "trend's coverage": covers["x"],
                    "trend's margin": fit.coefficients.loc["x", "upper"] - fit.coefficients.loc["x", "estimate"],
                    "predictions' coverage": table["z"][1100:].between(predicted["lower"], predicted["upper"]).mean(),
                }
            )
    by_solver = pd.DataFrame(records).groupby("solver", sort=False)
    show(by_solver.mean().assign(**{"trend's margin": by_solver["trend's margin"].median()}))
    figure, ax = panels(1)
    for name, each in by_solver["microergodic / truth"]:
        ax.hist(each, np.linspace(0, 1.6, 49), histtype="step", label=name)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xlabel="estimated microergodic parameter / truth", ylabel="runs")
    ax.legend(frameon=False)
    return figure


def precipitation() -> Figure:
    """Fit to nine tenths of the stations of April 1948, on the sphere, and predict the rest."""
    table = pd.read_csv(Path(os.environ["KRIGLET_DATA"]) / "usprecip_1948" / "usprecip.csv").query("infill == 1")
    held = np.random.default_rng(0).random(len(table)) < 0.1
    matern, test = kg.Matern(smoothness=0.5), table[held]
    families = {
        "exact": {"": (matern, kg.Exact())},
        "Vecchia": {f"{m} neighbours": (matern, kg.Vecchia(m)) for m in (10, 30)},
        **{
            each: {f"{m} entries": (matern, kg.Tapered(likelihood=each, entries=m)) for m in (20, 50, 150)}
            for each in LIKELIHOODS
        },
        "Wendland": {f"{km} km": (kg.Wendland(None, km, 0.5, mu=2), kg.Tapered()) for km in (80, 140, 250)},
    }
    (figure, axes), rows = panels(2), {}
    for family, models in families.items():
        for setting, (covariance, solver) in models.items():
            for data in table[~held][::4], table[~held]:  # the first loads the compiled code
                start = time.process_time()
                fit = kg.fit("anomaly ~ 1", data, coords=("lon", "lat"), covariance=covariance, solver=solver)
                predicted, seconds = fit.predict(test), time.process_time() - start
            rows[f"{family} {setting}"] = {
                "CPU seconds": seconds,
                "RMSE": np.sqrt(np.mean((predicted["mean"] - test["anomaly"]) ** 2)),
                "log score": -stats.norm.logpdf(test["anomaly"], predicted["mean"], predicted["se"]).mean(),
                "coverage": test["anomaly"].between(predicted["lower"], predicted["upper"]).mean(),
            }
        own = pd.DataFrame([rows[f"{family} {setting}"] for setting in models])
        for ax, score in zip(axes, ("RMSE", "log score"), strict=True):
            ax.plot(own["CPU seconds"], own[score], "o-", label=family)
            ax.set(xscale="log", xlabel="CPU seconds to fit and predict", title=f"{score} (lower is better)")
    axes[0].legend(fontsize="small", frameon=False)
    show(pd.DataFrame(rows).T)
    return figure


PARTS = {part.__name__: part for part in (kriging, microergodic, bias, precipitation)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    for name in parts or PARTS:
        PARTS[name]().savefig(IMAGES / f"sparse_{name}.png", dpi=90)


if __name__ == "__main__":
    main()
