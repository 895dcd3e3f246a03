"""`kriglet sample`."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.files import check_output
from kriglet.cli.options import output_option, raster_options, reading_options


@click.command()
@click.argument("sites")
@click.option("--coords", nargs=2, metavar="X Y", help="The coordinate columns. Default: the geometry.")
@raster_options
@reading_options
@output_option("SITES with a column added for each raster.")
def sample(
    sites: str, covariates: dict[str, str], output: str, missing: Any, encoding: str | None, **options: Any
) -> None:
    """Add the values of rasters to the table SITES, for `kriglet fit`.

    \b
    Example:
      kriglet sample stations.csv --coords lon lat --covariate elev=dem.tif --output with_elev.csv
    """
    from kriglet.io.exports import write_table
    from kriglet.io.rasters.sampling import sample_rasters
    from kriglet.io.sources import whole_sites
    from kriglet.io.tables.reading import Reading

    if not covariates:
        raise kg.InputError("Name a raster to sample, as in --covariate elev=dem.tif.")
    check_output(output, sites, *covariates.values(), is_table=True)
    table = whole_sites(sites, options["coords"], Reading.of(missing, encoding))
    write_table(sample_rasters(table, covariates, **options), output)
