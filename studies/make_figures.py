"""Draw the pictures of the README, docs/coefficients.md and docs/smoothers.md, and print the numbers they quote."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import kriglet as kg
from kriglet.plots.drawing import BLUE, GREY, ORANGE

IMAGES = Path(__file__).parent.parent / "docs" / "images"
DPI = 90
SMOOTHERS = ("blur(rain, 8)", "fractional(rain, 25, 0.5)", "covariance_power(rain, 1)", "lowess(rain, 0.1)")


def survey() -> pd.DataFrame:
    """Growth follows the rain of its surroundings, with an effect of 1: 500 plots in a 200 km square, for 6 years."""
    sites = np.random.default_rng(0).uniform(0, 200, (500, 2))
    gain = kg.FractionalGain(length=25, order=0.5)
    scenario = kg.Scenario(sites, kg.Matern(1, 25, 0.8), kg.Matern(0.4, 25, 2), gain=gain, response_noise=0.02)
    table = scenario.draw(seed=0, replicates=6)
    return table.rename(columns={"replicate": "year", "covariate": "rain", "response": "growth"})


def maps(sites: pd.DataFrame, values: pd.DataFrame, name: str) -> None:
    figure = Figure(figsize=(2.3 * values.shape[1], 2.5), layout="constrained")
    for ax, (title, column) in zip(figure.subplots(1, values.shape[1]), values.items(), strict=True):
        ax.tricontourf(
            sites["x"], sites["y"], column - column.mean(), np.linspace(-2, 2, 13), cmap="BrBG", extend="both"
        )
        ax.set_title(title, fontsize="medium")
        ax.set(aspect=1, xticks=[], yticks=[])
    figure.savefig(IMAGES / f"{name}.png", dpi=DPI)


def problem() -> None:
    """The same study on ever more sites: GLS beside kriglet's default answer.

    With 50 of these sites the covariate shows no spatial structure, so it is not checked and kriglet quotes GLS.
    """
    sizes, sites = [100, 200, 400, 800, 1600, 3200], np.random.default_rng(0).uniform(0, 200, (3200, 2))
    gain = kg.FractionalGain(length=5, order=1)
    table = kg.Scenario(sites, kg.Matern(1, 15, 0.8), kg.Matern(0.1, 15, 2), gain=gain, response_noise=0.01).draw(
        seed=0
    )
    fits = (kg.fit("response ~ covariate", table[:size], coords=("x", "y")) for size in sizes)
    path = pd.DataFrame([fit.coefficients.loc["covariate"] for fit in fits], index=sizes)
    print(path.to_string())

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    usual, ours = figure.subplots(1, 2, sharey=True)
    usual.set_title("The usual spatial regression (GLS)\ngrows sure of the wrong answer", loc="left", color=ORANGE)
    usual.vlines(sizes, path["gls_lower"], path["gls_upper"], color=ORANGE, alpha=0.45, lw=10)
    usual.plot(sizes, path["gls"], "o-", color=ORANGE, ms=4)
    usual.set_ylabel("effect, with 95% interval")
    usual.annotate("true effect", (sizes[-1], 1), (0, 4), textcoords="offset points", ha="right")

    ours.set_title(
        "kriglet finds that the slope depends on scale,\nand its interval holds the truth", loc="left", color=BLUE
    )
    ours.vlines(sizes, path["lower"], path["upper"], color=BLUE, alpha=0.2, lw=10, label="default interval")
    ours.vlines(sizes, path["broad_lower"], path["broad_upper"], color=BLUE, lw=2, label="slope over wide areas")
    ours.plot(sizes, path["estimate"], "o", color=BLUE, ms=6)
    ours.legend(frameon=False, fontsize="small", ncols=2, loc="upper right")
    for ax in (usual, ours):
        ax.axhline(1, color="black", ls="--", lw=1)
        ax.axhline(0, color=GREY, lw=0.6)
        ax.set(xscale="log", xlabel="number of sites", ylim=(-0.08, 1.8))
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(IMAGES / "problem.png", dpi=150)


def main() -> None:
    problem()
    table = survey()
    options = {"coords": ("x", "y"), "replicate": "year", "covariance": kg.Matern()}
    fit = kg.fit("growth ~ rain", table, **options)
    for kind in ("infill_path", "slope_by_scale", "compare"):
        fit.plot(kind).savefig(IMAGES / f"{kind}.png", dpi=DPI)

    first = table["year"] == table["year"].min()
    maps(table[first], table.loc[first, ["rain", "growth"]], "rain_and_growth")
    terms = kg.fit(f"growth ~ 0 + rain + {' + '.join(SMOOTHERS)}", table, **options, check_scales=False).design
    maps(table[first], terms[first], "smoothers")

    print(fit, fit.infill_path().loc["rain"], fit.compare().iloc[:, :3], fit.refit_smoothed(), sep="\n\n")
    print(f"Correlation: {table['rain'].corr(table['growth']):.2f}")


if __name__ == "__main__":
    main()
