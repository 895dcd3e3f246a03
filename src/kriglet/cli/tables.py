"""`kriglet table` and `kriglet validate`."""

import inspect
from typing import Any

import click

from kriglet.cli.effects import show_effects
from kriglet.cli.files import check_output, load_model, show_table
from kriglet.cli.options import choice, fold_options, given, output_option, reading_options, seed_option, table_options

_STORED = {"coefficients": "term", "parameters": "parameter", "tests": "term"}  # with what a row is
_COMPUTED = ("effects", "slope-by-scale", "infill-path", "compare", "variogram")


@click.command()
@click.argument("model")
@click.argument("kind", type=choice(*_STORED, *_COMPUTED), metavar="KIND")
@table_options
@click.option("--sites", "new", metavar="NEW_SITES", help="effects: the rows at which to give them.")
@reading_options
@output_option("Write the table, with all digits, instead of printing it.", required=False)
def table(model: str, kind: str, output: str | None, **options: Any) -> None:
    """Print or write one table of a saved MODEL.

    KIND is coefficients, parameters, tests, effects, slope-by-scale, infill-path, compare or variogram.

    \b
    Examples:
      kriglet table zinc.kriglet coefficients --output coefficients.xlsx
      kriglet table zinc.kriglet slope-by-scale --term "sqrt(dist)"
      kriglet table zinc.kriglet effects --term "(1 | soil)"
      kriglet table zinc.kriglet effects --term "varying(dist)" --sites grid.csv --output slopes.csv
      kriglet table zinc.kriglet variogram --bins 10 --directions 4
    """
    from kriglet.io.naming import check_offered

    fit = load_model(model)
    check_output(output, is_table=True)
    found, options = getattr(fit, kind.replace("-", "_")), given(options)
    check_offered(f"The table {kind!r}", options, [] if kind in _STORED else inspect.signature(found).parameters)
    if kind == "effects":
        show_effects(fit._reading(options.pop("missing", None), options.pop("encoding", None)), output, **options)
    else:
        show_table(found.rename_axis(_STORED[kind]) if kind in _STORED else found(**options), output)


@click.command()
@click.argument("model")
@fold_options
@seed_option
@output_option("Also write each row's held-out prediction.", required=False)
def validate(model: str, output: str | None, **options: Any) -> None:
    """Cross-validate a saved MODEL, and print the scores.

    \b
    Examples:
      kriglet validate zinc.kriglet
      kriglet validate zinc.kriglet --hold-out blocks --folds 5 --output held_out.csv
    """
    from kriglet.maps.prediction_files import write_predictions

    fit = load_model(model)
    check_output(output, is_table=True)
    validation = fit.cross_validate(**given(options))
    click.echo(validation)
    if output is not None:
        write_predictions(fit._model, fit._model.observations.table, validation.predictions, output)
