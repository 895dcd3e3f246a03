"""`kriglet blocks` and `kriglet suggest-sites`."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.files import check_output, load_model, read_sites, show_table
from kriglet.cli.options import (
    constant_option,
    output_option,
    raster_options,
    reading_options,
    response_option,
    scale_option,
    scheduler_option,
    threshold_option,
)


def _numbers(text: str) -> list[float]:
    return [float(each) for each in text.split(",")]


def _counts(text: str) -> int | list[int]:
    return [int(each) for each in text.split(",")] if "," in text else int(text)


@click.command()
@click.argument("model")
@click.argument("centres", required=False)
@click.option("--size", type=_numbers, required=True, metavar="X,Y,Z", help="The sides of a block.")
@click.option(
    "--bounds", type=_numbers, metavar="X,Y,Z,X,Y,Z", help="The lowest and highest corner. Default: the data's."
)
@click.option("--points", type=_counts, metavar="N|X,Y,Z", help="Within each block. Default: as many as needed.")
@threshold_option
@response_option
@scale_option
@constant_option
@raster_options
@reading_options
@scheduler_option
@output_option("A NetCDF file or a table.")
def blocks(model: str, centres: str | None, output: str, covariates: dict, crs: str | None, **options: Any) -> None:
    """Predict the averages over a grid of blocks, or over those whose CENTRES a table lists.

    \b
    Examples:
      kriglet blocks gold.kriglet --size 20,20,5 --scale original --threshold 1.5 --output blocks.nc
      kriglet blocks gold.kriglet centres.csv --size 20,20,5 --output blocks.csv
    """
    from kriglet.io.inputs import protecting

    fit = load_model(model, options.pop("missing"), options.pop("encoding"))
    if centres is None and covariates:
        raise kg.InputError("--covariate needs a table of the blocks' CENTRES.")
    table = None if centres is None else read_sites(fit, centres, covariates, options.pop("constants"), crs)
    with protecting(centres, *covariates.values()):
        found = fit.predict_blocks(table, output=output, **options)
    click.echo(
        f"Wrote the averages of {found.attrs['scale']} over {found['mean'].size:,} blocks to {output}.", err=True
    )


@click.command("suggest-sites")
@click.argument("model")
@click.argument("candidates")
@click.option("-n", "--count", "n", type=int, required=True, help="How many to choose.")
@click.option("--threshold", type=float, help="Reduce the doubt about where this value is exceeded.")
@response_option
@scale_option
@constant_option
@raster_options
@reading_options
@output_option("Write the chosen rows instead of printing them.", required=False)
def suggest_sites(
    model: str, candidates: str, output: str | None, covariates: dict, constants: dict, crs: str | None, **options: Any
) -> None:
    """Choose the CANDIDATES at which new samples would most improve a saved MODEL's map of them all.

    \b
    Example:
      kriglet suggest-sites zinc.kriglet grid.csv -n 10 --threshold 500 --scale original --output next.csv
    """
    fit = load_model(model, options.pop("missing"), options.pop("encoding"))
    check_output(output, candidates, *covariates.values(), is_table=True)
    chosen = fit.suggest_sites(read_sites(fit, candidates, covariates, constants, crs), output=output, **options)
    if output is None:
        show_table(chosen.reset_index(drop=True), None)
    else:
        click.echo(f"Wrote {len(chosen):,} sites to {output}.", err=True)
