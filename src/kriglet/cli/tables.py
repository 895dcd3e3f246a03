"""`kriglet table`, `kriglet contrast` and `kriglet validate`."""

import inspect
from typing import TYPE_CHECKING, Any

import click

import kriglet as kg
from kriglet.cli.effects import show_effects
from kriglet.cli.files import check_output, load_model, show_table
from kriglet.cli.options import (
    choice,
    fold_options,
    given,
    output_option,
    reading_options,
    response_option,
    scheduler_option,
    seed_option,
    table_options,
)

if TYPE_CHECKING:
    import pandas as pd

# Each comes with what its rows are.
_STORED = {
    "coefficients": "term",
    "ratios": "term",
    "parameters": "parameter",
    "tests": "term",
    "coefficient-covariance": "term",
}
_COMPUTED = ("residuals", "effects", "slope-by-scale", "infill-path", "compare", "variogram", "morans-i")
_BETWEEN = ("correlations", "cross-variogram")


@click.command()
@click.argument("model")
@click.argument("name", type=choice(*_STORED, *_COMPUTED, *_BETWEEN), metavar="KIND")
@table_options
@click.option("--sites", "new", metavar="NEW_SITES", help="effects: the rows at which to give them.")
@click.option("--kind", help="residuals: response, pearson, deviance, marginal or quantile.")
@reading_options
@output_option("Write the table, with all digits, instead of printing it.", required=False)
def table(model: str, name: str, output: str | None, **options: Any) -> None:
    """Print or write one table of a saved MODEL.

    KIND is coefficients, ratios, coefficient-covariance, parameters, tests, residuals, effects, slope-by-scale,
    infill-path, compare, variogram or morans-i. Several responses also have correlations and cross-variogram.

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
    if name in _BETWEEN and len(fit._models) == 1:
        raise kg.InputError(f"The table {name!r} needs a model of several responses, and no --response.")
    if name == "correlations":
        check_offered(f"The table {name!r}", given(options), [])
        show_table(fit.correlations, output)  # type: ignore[attr-defined]
        return
    if name not in (*_STORED, *_BETWEEN) and len(fit._models) > 1:
        raise kg.InputError(f"The table {name!r} is for one response at a time. Name it with --response.")
    found, options = getattr(fit, name.replace("-", "_")), given(options)
    check_offered(f"The table {name!r}", options, [] if name in _STORED else inspect.signature(found).parameters)
    if name == "effects":
        show_effects(fit._reading(options.pop("missing", None), options.pop("encoding", None)), output, **options)
    elif name == "residuals":
        _show_residuals(fit, found(**options), output)
    else:
        show_table(found.rename_axis(_STORED[name]) if name in _STORED else found(**options), output)


def _show_residuals(fit: "kg.Fit", residuals: "pd.Series", output: str | None) -> None:
    from kriglet.maps.prediction_files import write_predictions

    rows, found = fit._model.observations.table, fit.fitted.to_frame().assign(residual=residuals.to_numpy())
    if output is None:
        show_table(found.rename_axis("row"), None)
    else:
        write_predictions(fit._model, rows, found, output)
        click.echo(f"Wrote {len(rows):,} rows to {output}.", err=True)


@click.command()
@click.argument("model")
@click.argument("contrasts", nargs=-1, required=True)
@response_option
@output_option("Write the table, with all digits, instead of printing it.", required=False)
def contrast(model: str, contrasts: tuple[str, ...], output: str | None) -> None:
    """Estimate and test linear combinations of a saved MODEL's coefficients.

    \b
    Example:
      kriglet contrast zinc.kriglet "Intercept + 0.5 * sqrt(dist)" "sqrt(dist) = -2"
    """
    fit = load_model(model)
    check_output(output, is_table=True)
    show_table(fit.contrast(*contrasts).rename_axis("contrast"), output)


@click.command()
@click.argument("model")
@response_option
@click.option("--hide", type=choice("response", "site"), help="Of several responses: one in a row, or all.")
@fold_options
@seed_option
@scheduler_option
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
    own = None if output is None else fit._model
    if options["hide"] is not None:
        fit, options["response"] = kg.load(model), click.get_current_context().meta["response"]
        if len(fit._models) == 1:
            raise kg.InputError("--hide needs a model of several responses.")
    validation = fit.cross_validate(**given(options))
    click.echo(validation)
    if own and output is not None:
        write_predictions(own, own.observations.table, validation.predictions, output)
