"""`kriglet fit` and `kriglet example`."""

from importlib import resources
from pathlib import Path
from typing import Any

import click

import kriglet as kg
from kriglet.cli.covariance import take_covariance, take_solver
from kriglet.cli.domain import take_domain
from kriglet.cli.files import show_table
from kriglet.cli.options import choice, output_option, reading_options, scheduler_option
from kriglet.cli.results import check_outputs, deliver, result_options

# The families' own module needs SciPy, for which `--help` must not wait.
_FAMILIES = (
    *("gaussian", "poisson", "negative_binomial", "binomial", "gamma"),
    *("tweedie", "beta", "student", "delta_gamma", "delta_lognormal"),
)
_LINKS = ("identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt")
_FAMILY_HELP = f"The response's distribution: {', '.join(_FAMILIES)}."


class _WithCoordinates(click.Command):
    """Lets `--coords` take one to three names; click gives an option a fixed number of values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        after_name = False
        for position, word in enumerate(args):
            # DATA and FORMULA may follow the names: the formula has a "~", and the data comes just before it.
            is_argument = any("~" in each and not each.startswith("-") for each in args[position : position + 2])
            if after_name and not word.startswith("-") and not (is_argument and ("~" in word or Path(word).exists())):
                expanded.append("--coords")
            after_name = expanded[-1:] == ["--coords"]
            expanded.append(word)
        return super().parse_args(ctx, expanded)


def _nugget(text: str) -> float | str:
    return text if text == "estimate" else float(text)


@click.command(cls=_WithCoordinates)
@click.argument("data")
@click.argument("formulas", nargs=-1, required=True, metavar="FORMULA...")
@click.option("--coords", multiple=True, metavar="X [Y [Z]]", help="The coordinate columns. Default: the geometry.")
@click.option("--domain", type=choice("plane", "sphere"), help="Default: the sphere for columns named lon and lat.")
@click.option(
    "--family",
    type=choice(*_FAMILIES),
    multiple=True,
    default=["gaussian"],
    show_default=True,
    metavar="NAME",
    help=_FAMILY_HELP,
)
@click.option("--link", type=choice(*_LINKS), multiple=True, help="Default: the family's usual one.")
@click.option("--mesh", metavar="FILE", help="The domain is the triangles in this mesh file.")
@click.option("--polygon", metavar="FILE", help="The domain is the inside of these polygons.")
@click.option("--interval", type=float, nargs=2, metavar="A B", help="The domain is the line from A to B.")
@click.option("--globe", is_flag=True, default=None, help="The domain is a mesh of the whole globe.")
@click.option("--network", metavar="FILE", help="The domain is these lines.")
@click.option(
    "--lattice", metavar="FILE", help="The areas' neighbours (pairs, GAL, GWT) or polygons. --coords names the ids."
)
@click.option("--ids", metavar="FILE", help="A table with the ids of all areas, if some are in no pair of --lattice.")
@click.option("--positions", nargs=2, metavar="X Y", help="The areas' coordinates in the table --ids, for maps.")
@click.option("--rule", type=choice("queen", "rook"), help="Polygons that share a point (default), or a border.")
@click.option("--resolution", type=float, help="The distance between nodes. Default: follows the fitted range.")
@click.option("--boundary", type=choice("neumann", "dirichlet"), help="Reflect the field (default), or hold it at 0.")
@click.option("--tolerance", type=float, help="How far off the domain a site may lie, or a lattice's widest sliver.")
@click.option("--geographic/--no-geographic", default=None, help="Whether the domain is in longitude and latitude.")
@click.option(
    "--autoregression", type=choice("car", "sar", "intrinsic", "bym2"), help="On a lattice. Default: chosen by BIC."
)
@click.option("--mixing", type=float, help="Fix the share of BYM2's variance that neighbours have in common.")
@click.option("--level-variance", type=float, help="Fix the variance among the levels of a lattice's pieces.")
@click.option("--replicate", metavar="COLUMN", help="Labels of replicates, such as years.")
@click.option("--time", metavar="COLUMN", help="Numbers or dates, for a covariance in space and time.")
@click.option("--persistent/--no-persistent", default=None, help="A part that replicates share. Default: tried.")
@click.option("--error-variance", multiple=True, metavar="COLUMN", help="Known measurement variances.")
@click.option(
    "--components", type=click.IntRange(1, 6), help="Fit this many Matérn components. Default: chosen by BIC."
)
@click.option("--anisotropic", is_flag=True, help="Let the range vary with direction.")
@click.option("--variance-by", multiple=True, metavar="COLUMN", help="Let the variance depend on a column.")
@click.option("--range-by", multiple=True, metavar="COLUMN", help="Let the range depend on a column.")
@click.option("--variance", type=float, help="Fix the field's variance.")
@click.option("--range", type=float, help="Fix the Matérn range.")
@click.option("--support", type=float, help="Use a Wendland covariance, which is zero from this distance on.")
@click.option("--smoothness", type=float, help="Fix the smoothness; a Matérn of 0.5 is the exponential.")
@click.option("--nugget", type=_nugget, metavar="FLOAT|estimate", help="The variance of the independent noise.")
@click.option("--method", type=choice("reml", "ml"), default="reml", show_default=True)
@click.option("--solver", type=choice("exact", "vecchia", "tapered", "markov"), help="Default: chosen by size.")
@click.option("--neighbors", type=int, help="Use Vecchia's approximation with this many neighbours.")
@click.option("--taper", type=float, metavar="SUPPORT", help="Taper the covariance to zero at this distance.")
@click.option("--entries", type=float, help="Taper it to this many entries in a mean row. Default: 50.")
@click.option("--likelihood", type=choice("two-taper", "one-taper"), help="That of tapering. Default: two-taper.")
@click.option("--check-scales/--no-check-scales", default=True, help="Check each slope across scales.")
@click.option("--effect", type=choice("broad", "fine"), help="The scale that you hold to carry the effects.")
@reading_options
@scheduler_option
@result_options
def fit(
    data: str,
    formulas: tuple[str, ...],
    coords: tuple[str, ...],
    save: str | None,
    report: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit FORMULA to the table DATA, and print the coefficients.

    DATA is CSV, xlsx, Parquet (a file or a folder), GeoJSON, GeoPackage or a shapefile.
    FILE:NAME chooses a sheet or layer. Several formulas are fitted together, for cokriging; --family, --link and
    --error-variance may then be repeated, once for each.

    \b
    Examples:
      kriglet fit meuse.csv "log(zinc) ~ sqrt(dist) + C(ffreq)" --coords x y --save zinc.kriglet
      kriglet fit summers.csv "tmax ~ precip" --coords lon lat --replicate year --report tmax.html
      kriglet fit villages.csv "cbind(infected, tested - infected) ~ elev" --coords lon lat --family binomial
      kriglet fit meuse.csv "log(zinc) ~ 1" "log(lead) ~ sqrt(dist)" --coords x y --save metals.kriglet
      kriglet fit survey.gpkg:wells "nitrate ~ depth"
      kriglet fit areas.csv "crime ~ inc" --coords id --lattice adjacency.csv --autoregression sar
    """
    check_outputs(save, report, data, *(options[name] for name in ("mesh", "polygon", "network", "lattice", "ids")))
    options["domain"] = take_domain(options, coords)
    covariance = take_covariance(options)
    solver = take_solver(options)
    for name in ("family", "link", "error_variance"):  # Each is given once for all responses, or once for each.
        values = [each or None for each in options[name]]
        options[name] = values if len(values) > 1 else next(iter(values), None)
    result = kg.fit(formulas, data, coords=coords or None, covariance=covariance, solver=solver, **options)
    deliver(result, as_json, save, report)


@click.command()
@output_option("Write the data set instead of analysing it.", required=False)
def example(output: str | None) -> None:
    """Analyse a bundled, simulated data set on which ordinary GLS goes wrong.

    \b
    Examples:
      kriglet example
      kriglet example --output example.csv
    """
    with resources.as_file(resources.files("kriglet") / "simulated_example.csv") as path:
        if output is not None:
            import pandas as pd

            show_table(pd.read_csv(path), output)
            return
        click.echo("Simulated data: growth follows the rainfall of its surroundings, with a true effect of 1.\n")
        click.echo(kg.fit("growth ~ rainfall", path, coords=("x", "y")))
