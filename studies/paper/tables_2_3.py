"""Tables 2 and 3 of Bolin and Wallin (2024): temperature on precipitation and the reverse, raw and smoothed."""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from common import GRID, print_table

import kriglet as kg

SIZES, HELD_OUT_SHARE = (15, 50, 100, 250), 36 / 620
FORMULAS = (
    "temperature ~ precipitation",
    "precipitation ~ temperature",
    "temperature ~ covariance_power(precipitation, 3)",
    "precipitation ~ covariance_power(temperature, 0.5)",
)


def simulated(folder: Path | None) -> pd.DataFrame:
    """Temperature follows smoothed precipitation with an effect of -1. As in the paper, they correlate at -0.67."""
    gain = kg.FractionalGain(length=2.5, order=0.5)
    scenario = kg.Scenario(GRID, kg.Matern(1, 2.5, 0.8), kg.Matern(0.4, 2.5, 2), gain=gain, effect=-1)
    names = {"replicate": "year", "covariate": "precipitation", "response": "temperature"}
    return scenario.draw(seed=0, replicates=24).rename(columns=names)


def central_us(folder: Path) -> pd.DataFrame:
    months = pd.read_csv(folder / "central_us" / "monthly.csv").query("6 <= month <= 8")
    summers = months.groupby(["lon", "lat", "year"]).filter(lambda summer: len(summer) == 3)
    return residuals(summers.groupby(["lon", "lat", "year"], as_index=False)[["tmax", "tmin", "precip"]].mean(), 3)


def colorado(folder: Path) -> pd.DataFrame:
    stations, summers = (pd.read_csv(folder / "colorado" / name) for name in ("stations.csv", "summers.csv"))
    return residuals(summers.query("year >= 1974").dropna().merge(stations, on="site"), 10)


def residuals(summers: pd.DataFrame, fewest_years: int) -> pd.DataFrame:
    """Mean temperature and the cube root of precipitation, less each site's mean, standardised in each year."""
    table = summers.groupby(["lon", "lat"]).filter(lambda site: len(site) >= fewest_years)
    table = table.assign(temperature=(table["tmax"] + table["tmin"]) / 2, precipitation=np.cbrt(table["precip"]))
    for name in ("temperature", "precipitation"):
        table[name] -= table.groupby(["lon", "lat"])[name].transform("mean")
        table[name] = table.groupby("year")[name].transform(lambda year: (year - year.mean()) / year.std())
    return table


DATA_SETS = {each.__name__: each for each in (simulated, central_us, colorado)}


def interval(estimate: float, lower: float, upper: float) -> str:
    return f"{estimate:.2f} ({lower:.2f}, {upper:.2f})"


def analyse(table: pd.DataFrame) -> None:
    coords = ["lon", "lat"] if "lon" in table else ["x", "y"]
    sites = len(table[coords].drop_duplicates())
    sizes = [*(size for size in SIZES if size < sites), sites]
    correlation = table["temperature"].corr(table["precipitation"])
    click.echo(f"{sites} sites, {table['year'].nunique()} years, {len(table):,} rows, correlation {correlation:.2f}\n")

    columns, checks = [], []
    for formula in FORMULAS:
        raw = "covariance_power" not in formula
        fit = kg.fit(formula, table, coords=coords, replicate="year", covariance=kg.Matern(), check_scales=raw)
        found = fit.coefficients.iloc[1]
        path = fit.infill_path(sizes, holdout=round(HELD_OUT_SHARE * sites)).loc[found.name]
        columns.append([f"{interval(row.estimate, row.lower, row.upper)}; {row.rmse:.2f}" for row in path.itertuples()])
        if raw:
            broad = interval(*found[["broad", "broad_lower", "broad_upper"]])
            checks.append([f"`{formula}`", found["verdict"], f"{found['scale_p']:.2g}", broad])
    print_table(["Sites", "T on P", "P on T", "T on smoothed P", "P on smoothed T"], zip(sizes, *columns, strict=True))
    print_table(["Model", "Verdict", "`scale_p`", "`broad`"], checks)


@click.command(help=f"{__doc__} By default, on every data set that is at hand.")
@click.argument("names", nargs=-1, type=click.Choice(list(DATA_SETS)))
@click.option("--data", envvar="KRIGLET_DATA", type=click.Path(exists=True, path_type=Path), help="The real data.")
def main(names: tuple[str, ...], data: Path | None) -> None:
    if data is None and set(names) - {"simulated"}:
        raise click.UsageError("Name the folder of the real data with --data or KRIGLET_DATA.")
    for name in names or (DATA_SETS if data else ["simulated"]):
        click.echo(f"{name}: ", nl=False)
        analyse(DATA_SETS[name](data))


if __name__ == "__main__":
    main()
