"""`kriglet simulate`, `kriglet average` and `kriglet total`, which treat new sites jointly."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.files import check_output, load_model, read_sites, show_table
from kriglet.cli.options import (
    given,
    number_or_name,
    output_option,
    prediction_options,
    scheduler_option,
    seed_option,
    threshold_option,
)

_draws_option = click.option(
    "-n", "--draws", "n", type=int, help="How many, for the original scale or a family. Default: 1000."
)


@click.command()
@click.argument("model")
@click.argument("new_sites")
@click.option("-n", "--draws", "n", type=int, default=1, show_default=True, help="How many.")
@click.option("--conditional/--unconditional", default=True, help="Agree with the data, or be fresh data.")
@seed_option
@scheduler_option
@prediction_options
@output_option("NEW_SITES with the columns draw_1, draw_2, ...")
def simulate(
    model: str, new_sites: str, output: str, covariates: dict, constants: dict, crs: str | None, **options: Any
) -> None:
    """Draw from a saved MODEL at the rows of NEW_SITES.

    \b
    Example:
      kriglet simulate zinc.kriglet grid.csv --draws 100 --seed 1 --output draws.csv
    """
    from kriglet.maps.prediction_files import write_predictions
    from kriglet.maps.response_names import flattened

    fit = load_model(model, options.pop("missing"), options.pop("encoding"))
    check_output(output, new_sites, *covariates.values(), is_table=True)
    sites = read_sites(fit, new_sites, covariates, constants, crs)
    draws = fit.simulate(sites, **options)
    named = draws.rename(columns=lambda draw: f"draw_{draw + 1}", level=-1)
    write_predictions(fit._models[0], sites, flattened(named), output, crs)
    click.echo(f"Wrote {options['n']:,} draws of {draws.attrs['scale']} to {output}.", err=True)


@click.command()
@click.argument("model")
@click.argument("new_sites", required=False)
@click.option("--by", metavar="COLUMN", help="Which rows of NEW_SITES go together.")
@click.option("--over", metavar="POLYGONS", help="A layer of polygons. Without NEW_SITES they are filled with points.")
@click.option("--weights", metavar="COLUMN", help="Such as area or population.")
@threshold_option
@_draws_option
@seed_option
@scheduler_option
@prediction_options
@output_option("Write the table instead of printing it.", required=False)
def average(new_sites: str | None, **options: Any) -> None:
    """Predict averages over NEW_SITES, groups of them, or polygons.

    \b
    Examples:
      kriglet average zinc.kriglet grid.csv --by soil --scale original --threshold 500
      kriglet average zinc.kriglet grid.csv --over parcels.gpkg --output means.gpkg
    """
    if new_sites is None and (options["over"] is None or options["covariates"] or options["constants"]):
        raise kg.InputError(
            "Give NEW_SITES. Only --over can do without, if the polygons hold all that the model needs."
        )
    _show_sums("average", new_sites=new_sites, **options)


@click.command()
@click.argument("model")
@click.argument("new_sites")
@click.option("--area", type=number_or_name, metavar="NUMBER|COLUMN", help="What each row stands for.")
@click.option("--by", metavar="COLUMN", help="Which rows of NEW_SITES go together.")
@click.option("--over", metavar="POLYGONS", help="A layer of polygons, each of which gets a total.")
@click.option("--covariance", is_flag=True, help="Add the covariances between the totals.")
@threshold_option
@_draws_option
@seed_option
@scheduler_option
@prediction_options
@output_option("Write the table instead of printing it.", required=False)
def total(**options: Any) -> None:
    """Predict sums over NEW_SITES or groups of them, by default on the original scale.

    \b
    Example:
      kriglet total zinc.kriglet grid.csv --area 1600 --by soil --covariance
    """
    if click.get_current_context().get_parameter_source("scale") is click.core.ParameterSource.DEFAULT:
        options["scale"] = None
    _show_sums("total", **options)


def _show_sums(
    method: str,
    model: str,
    new_sites: str | None,
    over: str | None,
    output: str | None,
    covariates: dict,
    constants: dict,
    crs: str | None,
    **options: Any,
) -> None:
    from kriglet.io.sources import open_source
    from kriglet.io.vectors.geometry import has_geometry, in_stated_system
    from kriglet.maps.response_names import flattened

    fit = load_model(model, options.pop("missing"), options.pop("encoding"))
    check_output(output, new_sites, over, *covariates.values(), is_table=True)
    polygons = open_source(over)
    if over is not None and not has_geometry(polygons):
        raise kg.InputError(f"{over} has no polygons. Use GeoJSON, GeoPackage, GeoParquet or a shapefile.")
    sites = None if new_sites is None else read_sites(fit, new_sites, covariates, constants, crs, options["by"])
    sums = flattened(getattr(fit, method)(sites, over=in_stated_system(polygons, crs), **given(options)))
    if over is not None:
        sums = sums.reset_index(level=1) if options["by"] else sums
        sums = polygons.merge(sums, left_index=True, right_index=True, suffixes=("_input", ""))
    show_table(sums, output)
