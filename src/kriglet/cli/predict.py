"""`kriglet predict`."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.files import check_output, read_sites
from kriglet.cli.options import output_option, prediction_options, threshold_option


@click.command()
@click.argument("model")
@click.argument("new_sites", required=False)
@output_option("A table, layer or raster: mean, se, lower, upper.")
@click.option("--resolution", type=float, help="Map the data's area with cells of this size, instead of NEW_SITES.")
@click.option("--bounds", type=float, nargs=4, metavar="W S E N", help="The area to map, with --resolution.")
@prediction_options
@threshold_option
def predict(model: str, new_sites: str | None, output: str, threshold: float | None, **options: Any) -> None:
    """Predict from a MODEL saved by `kriglet fit`, at the rows of a table or the cells of a raster, NEW_SITES.

    \b
    Examples:
      kriglet predict zinc.kriglet grid.csv --output zinc.csv --scale original --threshold 500
      kriglet predict zinc.kriglet parcels.shp --output parcels.gpkg
      kriglet predict zinc.kriglet --resolution 40 --covariate dist=dist.tif --output zinc.tif
      kriglet predict tmax.kriglet dem.tif --covariate elev=dem.tif --constant year=1995 --output tmax.nc
    """
    from kriglet.data.gridded import names_raster

    if new_sites is None or names_raster(new_sites):
        if threshold is not None:
            raise kg.InputError("--threshold needs a table of new sites, not a raster.")
        kg.load(model).predict_raster(new_sites, output=output, **options)
        click.echo(f"Wrote mean, se, lower and upper to {output}.", err=True)
    elif any(options.pop(name) is not None for name in ("resolution", "bounds")) or names_raster(output):
        raise kg.InputError(f"{new_sites} is a table. For a map, give a raster in its place, or --resolution alone.")
    else:
        _predict_table(model, new_sites, output, threshold, **options)


def _predict_table(
    model: str,
    new_sites: str,
    output: str,
    threshold: float | None,
    covariates: dict,
    constants: dict,
    crs: str | None,
    **options: Any,
) -> None:
    from kriglet.data.geometry import has_polygons
    from kriglet.output.prediction_files import write_predictions

    check_output(output, model, new_sites, is_table=True)
    fit = kg.load(model)
    table = read_sites(fit, new_sites, covariates, constants, crs)
    predicted = fit.predict(table, **options)
    if threshold is not None:
        predicted["exceedance"] = fit.exceedance(table, threshold, **options).to_numpy()
    write_predictions(fit._model, table, predicted, output, crs)

    missing = int(predicted["mean"].isna().sum())
    lacking = f" {missing:,} rows lack a needed value and are left empty." if missing else ""
    quantity = predicted.attrs["scale"] + " at the polygons' centroids" * has_polygons(table)
    click.echo(f"Wrote {len(table) - missing:,} predictions of {quantity} to {output}.{lacking}", err=True)
