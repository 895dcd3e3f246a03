"""`kriglet predict`."""

from typing import Any

import click

import kriglet as kg
from kriglet.cli.fit import refuse_to_overwrite


@click.command()
@click.argument("model")
@click.argument("new_sites")
@click.option("-o", "--output", required=True, metavar="FILE", help="NEW_SITES with mean, se, lower and upper added.")
@click.option(
    "--target",
    type=click.Choice(["observation", "field"], case_sensitive=False),
    default="observation",
    show_default=True,
    help="The field's errors leave out the nugget.",
)
@click.option(
    "--scale",
    type=click.Choice(["model", "original"], case_sensitive=False),
    default="model",
    show_default=True,
    help="The original scale undoes a logarithm of the response.",
)
def predict(model: str, new_sites: str, output: str, **options: Any) -> None:
    """Predict at the rows of the table NEW_SITES, from a MODEL saved by `kriglet fit`.

    \b
    Example:
      kriglet predict zinc.kriglet grid.csv --output zinc.csv --scale original
    """
    from kriglet.data.tables import as_table
    from kriglet.data.writing import check_table_writable, write_table

    check_table_writable(output)
    refuse_to_overwrite(output, model, new_sites)
    fit = kg.load(model)
    recipe = fit._model.observations.recipe
    table = as_table(
        new_sites, recipe.new_columns, optional=recipe.optional_columns, labels=recipe.label_columns, keep_others=True
    )
    predicted = fit.predict(table, **options)
    for name in table.columns.intersection(predicted.columns):
        free = f"{name}_input"
        while free in table:
            free += "_"
        table = table.rename(columns={name: free})
    write_table(table.assign(**predicted), output)

    missing = int(predicted["mean"].isna().sum())
    lacking = f" {missing:,} rows lack a needed value and are left empty." if missing else ""
    click.echo(
        f"Wrote {len(table) - missing:,} predictions of {predicted.attrs['scale']} to {output}.{lacking}", err=True
    )
