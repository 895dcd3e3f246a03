"""Options that several commands share, so that each means the same everywhere."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Any], Any]


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user set, so that Python's defaults hold for the rest."""
    return {
        name: value
        for name, value in options.items()
        if not (value is None or (isinstance(value, tuple) and not value))
    }


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Take these options out, and return those that the user set."""
    return {name: value for name in names if (value := options.pop(name)) is not None}


def _read_column(_context: click.Context, _option: click.Parameter, source: tuple[str, str] | None) -> Any:
    if source is None:
        return None
    from kriglet.io.naming import plain_index
    from kriglet.io.sources import as_table

    column = as_table(source[0], [source[1]], labels=[source[1]]).iloc[:, 0]
    return column.set_axis(plain_index(column.index))


def output_option(meaning: str, required: bool = True) -> Decorator:
    return click.option("-o", "--output", required=required, metavar="FILE", help=meaning)


def _named_values(_context: click.Context, _option: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    pairs = {name: value for name, _, value in (each.partition("=") for each in words)}
    if len(pairs) < len(words) or not all([*pairs, *pairs.values()]):
        raise click.BadParameter("write NAME=VALUE, and give each name once.")
    return pairs


def _constants(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> dict[str, Any]:
    """A name that is given several times has a list of values."""
    values: dict[str, list[str]] = {}
    for word in words:
        [(name, value)] = _named_values(context, option, (word,)).items()
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def _codes(_context: click.Context, _option: click.Parameter, words: tuple[str, ...]) -> dict[str, list[str]] | None:
    """The codes by column. Those without a column's name hold for all the others."""
    codes: dict[str, list[str]] = {}
    for column, _, code in (word.rpartition("=") for word in words):
        codes.setdefault(column, []).append(code)
    return codes or None


def _bins(text: str) -> int | list[float]:
    return [float(edge) for edge in text.split(",")] if "," in text else int(text)


def _note_response(context: click.Context, _option: click.Parameter, name: str | None) -> None:
    """It is for `load_model`, so no command need pass it on."""
    context.meta["response"] = name


response_option = click.option(
    "--response",
    metavar="NAME",
    expose_value=False,
    callback=_note_response,
    help="Only this one of several responses.",
)
missing_option = click.option(
    "--missing",
    multiple=True,
    callback=_codes,
    metavar="[COLUMN=]CODE",
    help="A code for a missing value, such as -9999. Repeat it for several; give '' for none.",
)
reading_options = together(
    missing_option,
    click.option("--encoding", metavar="NAME", help="That of a text file, such as cp1250."),
)
raster_options = together(
    click.option(
        "--covariate",
        "covariates",
        multiple=True,
        callback=_named_values,
        metavar="NAME=RASTER",
        help="Take a column from a raster. FILE:NAME chooses a band or variable.",
    ),
    click.option("--crs", help="The reference system of the data's coordinates, such as EPSG:28992."),
)
constant_option = click.option(
    "--constant",
    "constants",
    multiple=True,
    callback=_constants,
    metavar="NAME=VALUE",
    help="Such as year=1995. Repeat a name for a map with several layers.",
)
scale_option = click.option(
    "--scale",
    type=choice("model", "original", "link"),
    default="model",
    show_default=True,
    help="The original scale undoes a transform of the response. The link scale is the linear predictor.",
)
prediction_options = together(
    response_option,
    reading_options,
    raster_options,
    constant_option,
    click.option(
        "--target",
        type=choice("observation", "mean", "field"),
        default="observation",
        show_default=True,
        help="The mean is the expected value, such as a risk or a density. The field also leaves out the nugget.",
    ),
    scale_option,
)


def number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _client(context: click.Context, _option: click.Parameter, address: str | None) -> Any:
    """It stays connected until the command ends."""
    if address is None:
        return None
    from kriglet.runtime.cluster import connected

    return context.with_resource(connected(address))


threshold_option = click.option("--threshold", type=float, help="Add `exceedance`, the probability of a higher value.")
scheduler_option = click.option(
    "--scheduler", "client", metavar="ADDRESS", callback=_client, help="Work on the Dask cluster of this scheduler."
)
seed_option = click.option("--seed", type=int, help="Decides what is random.")
fold_options = together(
    click.option("--folds", type=int, help="How many. Default: one for each row, or 10 of stations or blocks."),
    click.option("--hold-out", type=choice("rows", "stations", "blocks"), help="What stays together in a fold."),
    click.option("--block-size", type=float, help="The side of a block."),
    click.option(
        "--refit/--no-refit", default=None, help="Estimate the covariance in each fold. Default: on small data."
    ),
)
table_options = together(
    response_option,
    click.option("--term", help="Only this term."),
    click.option("--bins", type=_bins, metavar="N|EDGES", help="variogram: the number of lags, or edges as 0,50,200."),
    click.option("--directions", type=int, help="variogram: the number of bearings."),
    click.option("--along", type=choice("space", "vertical", "hole", "time"), help="variogram: the kind of lag."),
    click.option("--time-lags", type=int, help="variogram: also pair rows up to so many occasions apart."),
    click.option(
        "--holes",
        nargs=2,
        metavar="DATA COLUMN",
        callback=_read_column,
        help="variogram: the fitted file, and its column with each row's hole.",
    ),
    click.option("--robust", is_flag=True, default=None, help="variogram: the estimator of Cressie and Hawkins."),
    click.option("--size", "sizes", type=int, multiple=True, help="infill-path: a number of sites. Repeat it."),
    click.option("--holdout", type=int, help="infill-path: how many sites to predict."),
    seed_option,
)
