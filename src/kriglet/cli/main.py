"""The `kriglet` command. Commands import what they need when they run, so that `--help` is quick."""

import sys
import warnings
from typing import Any

import click

import kriglet
from kriglet.cli.comparison import compare_models
from kriglet.cli.fill import fill
from kriglet.cli.fit import example, fit
from kriglet.cli.pictures import plot, report
from kriglet.cli.predict import predict
from kriglet.cli.results import refit, summary
from kriglet.cli.sample import sample
from kriglet.cli.sums import average, simulate, total
from kriglet.cli.surveys import blocks, suggest_sites
from kriglet.cli.tables import contrast, table, validate


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of the work, not of the alphabet."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", kriglet.KrigletWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(ctx)
            except kriglet.InputError as error:
                click.echo(f"Error: {error}", err=True)
                sys.exit(2)
            except KeyboardInterrupt:
                click.echo("\nStopped.", err=True)
                sys.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        example,
        fit,
        refit,
        summary,
        table,
        contrast,
        validate,
        compare_models,
        report,
        plot,
        predict,
        simulate,
        average,
        total,
        blocks,
        suggest_sites,
        sample,
        fill,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(kriglet.__version__, prog_name="kriglet")
def main() -> None:
    """Spatial regression and kriging. Start with `kriglet example`.

    \b
    Example:
      kriglet fit meuse.csv "log(zinc) ~ sqrt(dist)" --coords x y --save zinc.kriglet --report zinc.html
      kriglet predict zinc.kriglet grid.csv --output zinc.csv
    """
