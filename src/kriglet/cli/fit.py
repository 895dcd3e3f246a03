"""`kriglet fit` and `kriglet example`."""

import json
from functools import reduce
from importlib import resources
from operator import add
from pathlib import Path
from typing import Any

import click

import kriglet as kg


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


def _choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


@click.command(cls=_WithCoordinates)
@click.argument("data")
@click.argument("formula")
@click.option("--coords", multiple=True, metavar="X [Y [Z]]", help="The coordinate columns.")
@click.option("--domain", type=_choice("plane", "sphere"), help="Default: the sphere for columns named lon and lat.")
@click.option("--replicate", metavar="COLUMN", help="Labels of replicates, such as years.")
@click.option("--time", metavar="COLUMN", help="Numbers or dates, for a covariance in space and time.")
@click.option("--persistent/--no-persistent", default=None, help="A part that replicates share. Default: tried.")
@click.option("--error-variance", metavar="COLUMN", help="Known measurement variances.")
@click.option(
    "--components", type=click.IntRange(1, 6), help="Fit this many Matérn components. Default: chosen by BIC."
)
@click.option("--anisotropic", is_flag=True, help="Let the range vary with direction.")
@click.option("--variance-by", multiple=True, metavar="COLUMN", help="Let the variance depend on a column.")
@click.option("--range-by", multiple=True, metavar="COLUMN", help="Let the range depend on a column.")
@click.option("--variance", type=float, help="Fix the field's variance.")
@click.option("--range", type=float, help="Fix the Matérn range.")
@click.option("--smoothness", type=float, help="Fix the Matérn smoothness; 0.5 is the exponential.")
@click.option("--nugget", type=float, help="Fix the variance of the independent noise.")
@click.option("--method", type=_choice("reml", "ml"), default="reml", show_default=True)
@click.option("--solver", type=_choice("exact", "vecchia"), help="Default: chosen by size.")
@click.option("--neighbors", type=int, help="Use Vecchia's approximation with this many neighbours.")
@click.option("--check-scales/--no-check-scales", default=True, help="Check each slope across scales.")
@click.option("--effect", type=_choice("broad", "fine"), help="The scale that you hold to carry the effects.")
@click.option("--save", metavar="MODEL", help="Write the model, for `kriglet predict`.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def fit(data: str, formula: str, coords: tuple[str, ...], save: str | None, as_json: bool, **options: Any) -> None:
    """Fit FORMULA to the table DATA, and print the coefficients.

    \b
    Examples:
      kriglet fit meuse.csv "log(zinc) ~ sqrt(dist) + C(ffreq)" --coords x y --save zinc.kriglet
      kriglet fit summers.csv "tmax ~ precip" --coords lon lat --replicate year
    """
    from kriglet.data.writing import check_writable

    if save:
        check_writable(save)
        refuse_to_overwrite(save, data)
    covariance = _covariance(options)
    solver = _solver(options.pop("solver"), options.pop("neighbors"))
    result = kg.fit(formula, data, coords=coords or None, covariance=covariance, solver=solver, **options)
    click.echo(_json(result) if as_json else result)
    if save:
        result.save(save)


@click.command()
def example() -> None:
    """Analyse a bundled, simulated data set on which ordinary GLS goes wrong."""
    click.echo("Simulated data: growth follows the rainfall of its surroundings, with a true effect of 1.\n")
    with resources.as_file(resources.files("kriglet") / "simulated_example.csv") as path:
        click.echo(kg.fit("growth ~ rainfall", path, coords=("x", "y")))


def refuse_to_overwrite(output: str, *inputs: str) -> None:
    target = Path(output).expanduser()
    for source in (Path(each).expanduser() for each in inputs):
        if target.is_file() and source.exists() and target.samefile(source):
            raise kg.InputError(f"{output} is an input of this command. Choose another name for the output.")


def _covariance(options: dict[str, Any]) -> Any:
    """Take out the options that describe a covariance. With none of them, it is chosen from the data."""
    fixed = {name: value for name in ("variance", "range", "smoothness") if (value := options.pop(name)) is not None}
    structure = {name: value for name in ("anisotropic", "variance_by", "range_by") if (value := options.pop(name))}
    count = options.pop("components")
    if not (fixed or structure or count):
        return None
    if count and count > 1 and fixed.keys() - {"smoothness"}:
        raise kg.InputError("--variance and --range fix a single component; in Python each can be given its own.")
    return reduce(add, [kg.Matern(**fixed, **structure)] * (count or 1))


def _solver(name: str | None, neighbors: int | None) -> Any:
    if neighbors is None:
        return name and {"exact": kg.Exact, "vecchia": kg.Vecchia}[name]()
    if name == "exact":
        raise kg.InputError("--neighbors belongs to the Vecchia solver, not the exact one.")
    return kg.Vecchia(neighbors)


def _json(result: "kg.Fit") -> str:
    document: dict[str, Any] = {"n": result.n, "loglik": result.loglik, "converged": result.converged}
    for name in ("coefficients", "parameters", "tests"):
        document[name] = getattr(result, name).to_dict("index")
    # JSON has no NaN or infinity.
    return json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=2)
