"""`kriglet predict`."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.effects import show_effects
from kriglet.cli.files import check_output, load_model, read_sites
from kriglet.cli.options import number_or_name, output_option, prediction_options, scheduler_option, threshold_option


@click.command()
@click.argument("model")
@click.argument("new_sites", required=False)
@output_option("A table, layer or raster: mean, se, lower, upper.")
@click.option(
    "--resolution",
    type=float,
    help="Map the data's area with cells of this size, or a network's lines, instead of NEW_SITES.",
)
@click.option("--bounds", type=float, nargs=4, metavar="W S E N", help="The area to map, with --resolution.")
@click.option("--term", help="Give a term's effect instead of the response, as a map of 'varying(x)'.")
@prediction_options
@threshold_option
@click.option("--quantile", "quantiles", type=float, multiple=True, help="Add one, such as 0.9 for `q90`. Repeat it.")
@click.option(
    "--mask", type=number_or_name, metavar="POLYGONS|DISTANCE", help="Map only inside polygons, or so near the data."
)
@scheduler_option
def predict(model: str, new_sites: str | None, output: str, **options: Any) -> None:
    """Predict from a MODEL saved by `kriglet fit`, at the rows of a table or the cells of a raster, NEW_SITES.

    \b
    Examples:
      kriglet predict zinc.kriglet grid.csv --output zinc.csv --scale original --threshold 500
      kriglet predict zinc.kriglet grid.csv --output zinc.tif --quantile 0.9 --mask 50
      kriglet predict zinc.kriglet parcels.shp --output parcels.gpkg
      kriglet predict sst.kriglet pixels/ --output predicted/ --scheduler tcp://127.0.0.1:8786
      kriglet predict zinc.kriglet --resolution 40 --covariate dist=dist.tif --output zinc.tif
      kriglet predict tmax.kriglet dem.tif --covariate elev=dem.tif --constant year=1995 --output tmax.nc
      kriglet predict zinc.kriglet --term "varying(dist)" --resolution 40 --output slope.tif
    """
    from kriglet.io.gridded import names_raster
    from kriglet.io.naming import listing
    from kriglet.maps.response_names import file_for, plain_names
    from kriglet.prediction.columns import Columns

    is_map = new_sites is None or names_raster(new_sites)
    if not is_map and (options["resolution"] is not None or options["bounds"] is not None):
        raise kg.InputError(f"{new_sites} is a table. For a map, give a raster in its place, or --resolution alone.")
    fit = load_model(model, options.pop("missing"), options.pop("encoding"))
    first, *others = fit._models
    on_lines = new_sites is None and first.specification.domain.is_linear and len(first.sites.T) > 1
    if names_raster(output) or (is_map and not on_lines):
        fit.predict_raster(new_sites, output=output, **options)
        names = Columns.of(options["threshold"], options["quantiles"]).names
        plain = plain_names([each.observations.info.response_name for each in fit._models]).values()
        files = [str(file_for(output, each)) for each in plain] if others else [output]
        click.echo(f"Wrote {listing(names, len(names))} to {listing(files, len(files))}.", err=True)
        return
    length, bounds, mask, term = (options.pop(name) for name in ("resolution", "bounds", "mask", "term"))
    if bounds is not None or mask is not None:
        raise kg.InputError("--mask and --bounds are for rasters. End the output's name in .tif or .nc.")
    sites = fit.lines(length) if on_lines else new_sites
    if term is None:
        _predict_table(fit, sites, output, **options)
        return
    is_plain = (options["target"], options["scale"], options["threshold"]) == ("observation", "model", None)
    if not is_plain or options["covariates"] or options["constants"] or options["quantiles"]:
        raise kg.InputError(
            "On a table, --term takes no --target, --scale, --threshold, --quantile, --covariate or --constant."
        )
    show_effects(fit, output, term, sites, options["crs"])


def _predict_table(
    fit: "kg.Fit",
    new_sites: Any,
    output: str,
    covariates: dict,
    constants: dict,
    crs: str | None,
    **options: Any,
) -> None:
    from kriglet.io.vectors.geometry import has_polygons
    from kriglet.maps.partitions import is_folder_to_folder
    from kriglet.maps.prediction_files import write_predictions
    from kriglet.maps.response_names import flattened

    if is_folder_to_folder(new_sites, output):
        if covariates or constants or crs:
            raise kg.InputError("A folder of new sites takes no --covariate, --constant or --crs.")
        count = fit.predict(new_sites, output=output, **options)
        click.echo(f"Wrote {count:,} predictions to the folder {output}.", err=True)
        return
    check_output(output, new_sites, *covariates.values(), is_table=True)
    table = read_sites(fit, new_sites, covariates, constants, crs)
    predicted = fit.predict(table, **options)
    write_predictions(fit._models[0], table, flattened(predicted), output, crs)

    missing = int(flattened(predicted).filter(regex="mean$").isna().any(axis=1).sum())
    lacking = f" {missing:,} rows lack a needed value and are left empty." if missing else ""
    quantity = predicted.attrs["scale"] + " at the polygons' centroids" * has_polygons(table)
    click.echo(f"Wrote {len(table) - missing:,} predictions of {quantity} to {output}.{lacking}", err=True)
