"""`kriglet predict`."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.sample import covariate_option, crs_option, named_values


@click.command()
@click.argument("model")
@click.argument("new_sites", required=False)
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="A table, GeoTIFF or NetCDF: mean, se, lower, upper."
)
@click.option("--resolution", type=float, help="Map the data's area with cells of this size, instead of NEW_SITES.")
@click.option("--bounds", type=float, nargs=4, metavar="W S E N", help="The area to map, with --resolution.")
@covariate_option
@click.option(
    "--constant", "constants", multiple=True, callback=named_values, metavar="NAME=VALUE", help="Such as year=1995."
)
@crs_option
@click.option(
    "--target",
    type=click.Choice(["observation", "field"], case_sensitive=False),
    default="observation",
    show_default=True,
    help="The field's errors leave out the nugget.",
)
@click.option(
    "--scale",
    type=click.Choice(["model", "original"], case_sensitive=False),
    default="model",
    show_default=True,
    help="The original scale undoes a logarithm of the response.",
)
def predict(model: str, new_sites: str | None, output: str, **options: Any) -> None:
    """Predict from a MODEL saved by `kriglet fit`, at the rows of a table or the cells of a raster, NEW_SITES.

    \b
    Examples:
      kriglet predict zinc.kriglet grid.csv --output zinc.csv --scale original
      kriglet predict zinc.kriglet --resolution 40 --covariate dist=dist.tif --output zinc.tif
      kriglet predict tmax.kriglet dem.tif --covariate elev=dem.tif --constant year=1995 --output tmax.nc
    """
    from kriglet.data.gridded import names_raster

    if new_sites is None or names_raster(new_sites):
        kg.load(model).predict_raster(new_sites, output=output, **options)
        click.echo(f"Wrote mean, se, lower and upper to {output}.", err=True)
    elif any(options.pop(name) is not None for name in ("resolution", "bounds")) or names_raster(output):
        raise kg.InputError(f"{new_sites} is a table. For a map, give a raster in its place, or --resolution alone.")
    else:
        _predict_table(model, new_sites, output, **options)


def _predict_table(
    model: str, new_sites: str, output: str, covariates: dict, constants: dict, crs: str | None, **options: Any
) -> None:
    from kriglet.data.tables import as_table
    from kriglet.data.writing import check_table_writable, refuse_to_overwrite, write_table

    check_table_writable(output)
    refuse_to_overwrite(output, model, new_sites)
    fit = kg.load(model)
    recipe = fit._model.observations.recipe
    recipe.check_supplied([*covariates, *constants])
    needed = [name for name in recipe.new_columns if name not in covariates | constants]
    table = as_table(new_sites, needed, optional=recipe.optional_columns, labels=recipe.label_columns, keep_others=True)
    if clashing := [name for name in constants if name in table]:
        raise kg.InputError(f"{new_sites} has a column {clashing[0]!r}, so it cannot also be a constant.")
    if covariates:
        table = kg.sample_rasters(table, covariates, coords=recipe.coords[:2], crs=crs or recipe.crs)
    table = table.assign(**constants)
    predicted = fit.predict(table, **options)
    for name in table.columns.intersection(predicted.columns):
        free = f"{name}_input"
        while free in table:
            free += "_"
        table = table.rename(columns={name: free})
    write_table(table.assign(**predicted), output)

    missing = int(predicted["mean"].isna().sum())
    lacking = f" {missing:,} rows lack a needed value and are left empty." if missing else ""
    click.echo(
        f"Wrote {len(table) - missing:,} predictions of {predicted.attrs['scale']} to {output}.{lacking}", err=True
    )
