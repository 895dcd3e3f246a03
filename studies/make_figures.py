"""Draw the pictures of docs/coefficients.md and docs/smoothers.md, and print the numbers that those pages quote."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import kriglet as kg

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


def main() -> None:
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
