"""`kriglet sample`, and the options by which commands take covariates from rasters."""

from typing import Any

import click

import kriglet as kg


def named_values(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = {name: value for name, _, value in (each.partition("=") for each in given)}
    if len(pairs) < len(given) or not all([*pairs, *pairs.values()]):
        raise click.BadParameter("write NAME=VALUE, and give each name once.")
    return pairs


covariate_option = click.option(
    "--covariate",
    "covariates",
    multiple=True,
    callback=named_values,
    metavar="NAME=RASTER",
    help="Take a column from a GeoTIFF or NetCDF file. FILE:NAME chooses a band or variable.",
)
crs_option = click.option("--crs", help="The reference system of the data's coordinates, such as EPSG:28992.")


@click.command()
@click.argument("sites")
@click.option("--coords", nargs=2, required=True, metavar="X Y", help="The coordinate columns.")
@covariate_option
@crs_option
@click.option("-o", "--output", required=True, metavar="FILE", help="SITES with a column added for each raster.")
def sample(sites: str, covariates: dict[str, str], output: str, **options: Any) -> None:
    """Add the values of rasters to the table SITES, for `kriglet fit`.

    \b
    Example:
      kriglet sample stations.csv --coords lon lat --covariate elev=dem.tif --output with_elev.csv
    """
    from kriglet.data.writing import check_table_writable, refuse_to_overwrite, write_table

    if not covariates:
        raise kg.InputError("Name a raster to sample, as in --covariate elev=dem.tif.")
    check_table_writable(output)
    refuse_to_overwrite(output, sites)
    write_table(kg.sample_rasters(sites, covariates, **options), output)
