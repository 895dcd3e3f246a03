"""Figure 3 of Bolin and Wallin (2024): the GLS estimate against the covariate's smoothness."""

from pathlib import Path

import click
import numpy as np
from common import GRID, print_table
from matplotlib.figure import Figure
from scipy import linalg, spatial

import kriglet as kg
from kriglet import theory

ERROR_SMOOTHNESS, CASES = 2, (2, 1.5)  # each case is a smoothness of what acts on the response
SMOOTHNESSES = np.arange(0.5, 10.1, 0.25)
SIZES, TABULATED = (50, 100, 250, 620), (1, 1.5, 2, 3, 4, 5, 10)
IMAGE = Path(__file__).parents[2] / "docs" / "images" / "paper_figure_3.png"


def covariance(smoothness: float) -> np.ndarray:
    distances, places = np.unique(spatial.distance.cdist(GRID, GRID), return_inverse=True)
    return kg.Matern(1.3**2, 1 / 0.4, smoothness)(distances)[places].reshape(len(GRID), -1)


def root(smoothness: float) -> np.ndarray:
    """The symmetric one: a Cholesky factor would link the covariate to what acts in another way."""
    values, vectors = np.linalg.eigh(covariance(smoothness))
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def estimates(runs: int, seed: int) -> np.ndarray:
    """The paper's equation (2), as (cases, sizes, smoothnesses, runs). The covariance is known."""
    random = np.random.default_rng(seed)
    shared, own = random.standard_normal((2, len(GRID), runs))
    covariates = np.array([root(smoothness) @ shared for smoothness in SMOOTHNESSES])
    responses = np.array([root(acting) @ shared + root(ERROR_SMOOTHNESS) @ own for acting in CASES])
    error = covariance(ERROR_SMOOTHNESS)
    found = np.empty((len(CASES), len(SIZES), len(SMOOTHNESSES), runs))
    for run in range(runs):
        # The factor of each nested subsample is a corner of the whole one.
        order = random.permutation(len(GRID))
        factor = np.linalg.cholesky(error[np.ix_(order, order)])
        x, y = (linalg.solve_triangular(factor, each[:, order, run].T, lower=True) for each in (covariates, responses))
        for k, size in enumerate(SIZES):
            found[:, k, :, run] = y[:size].T @ x[:size] / np.square(x[:size]).sum(axis=0)
    return found


def draw(means: np.ndarray, margins: np.ndarray) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for ax, acting, case_means, case_margins in zip(figure.subplots(1, 2), CASES, means, margins, strict=True):
        for size, mean, margin in zip(SIZES, case_means, case_margins, strict=True):
            ax.plot(SMOOTHNESSES, mean, label=f"{size} sites")
            ax.fill_between(SMOOTHNESSES, mean - margin, mean + margin, alpha=0.25, lw=0)
        ax.axhline(1, color="grey", lw=0.8, ls="--")
        ax.set(xlabel="smoothness of the covariate", ylabel="mean estimate", ylim=(0, None))
        ax.set_title(f"What acts has smoothness {acting:g}")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
    return figure


@click.command(help=__doc__)
@click.option("--runs", default=400, show_default=True, type=click.IntRange(2))
@click.option("--seed", default=0, show_default=True)
@click.option("--image", default=IMAGE, type=click.Path(dir_okay=False))
def main(runs: int, seed: int, image: str) -> None:
    found = estimates(runs, seed)
    means, errors = found.mean(axis=-1), found.std(axis=-1, ddof=1) / np.sqrt(runs)
    draw(means, 1.96 * errors).savefig(image, dpi=90)
    rows = []
    for case, acting in enumerate(CASES):
        for smoothness, k in zip(TABULATED, np.searchsorted(SMOOTHNESSES, TABULATED), strict=True):
            cells = (f"{mean:.2f} ± {se:.2f}" for mean, se in zip(means[case, :, k], errors[case, :, k], strict=True))
            limit = theory.infill_limit(covariate=smoothness, acting=acting, error=ERROR_SMOOTHNESS)
            rows.append([case + 1, smoothness, *cells, limit.kind])
    print_table(["Case", "Covariate's smoothness", *(f"n = {size}" for size in SIZES), "Limit"], rows)


if __name__ == "__main__":
    main()
