"""`kriglet fill`."""

import click

import kriglet as kg
from kriglet.cli.options import missing_option


@click.command()
@click.argument("raster")
@click.option("-o", "--output", required=True, metavar="FILE", help="GeoTIFF or NetCDF: values and standard errors.")
@click.option("--mask", metavar="RASTER", help="Leave the gaps where this is zero or has no data, such as at sea.")
@click.option("--independent", is_flag=True, help="Fill each band on its own, because the bands are not times.")
@missing_option
def fill(raster: str, output: str, mask: str | None, independent: bool, missing: dict[str, list[str]] | None) -> None:
    """Fill the gaps in an image, or in a stack of images in time.

    RASTER is a GeoTIFF or NetCDF file; FILE:NAME chooses a band or variable. Observed pixels stay as they are.

    \b
    Examples:
      kriglet fill cloudy.tif --output filled.tif
      kriglet fill august.nc:temperature --mask land.tif --output filled.nc
    """
    result = kg.fill(raster, output, mask=mask, independent=independent, missing=missing)
    empty = int(result["filled"].isnull().sum())
    left = f" {empty:,} masked pixels are left empty." if empty else ""
    click.echo(f"{result['filled'].attrs['comment']}\nWrote values and standard errors to {output}.{left}", err=True)
