"""One term's effects as a table, for `kriglet table` and `kriglet predict`."""

import click

import kriglet as kg
from kriglet.cli.files import check_output, show_table


def show_effects(
    fit: "kg.Fit", output: str | None, term: str | None = None, new: str | None = None, crs: str | None = None
) -> None:
    """With new sites, the effects go beside their columns and geometry."""
    import pandas as pd

    from kriglet.confounding.smoothing.terms import smoothers
    from kriglet.maps.prediction_files import write_predictions
    from kriglet.prediction.terms.term_effects import part_of_term, term_number

    check_output(output, new, is_table=True)
    model, data = fit._model, fit._model.observations
    number = term_number(model, part_of_term(fit._analysis, term)[1])
    needed = data.info.term_columns(number, smoothers(model.specification.domain))
    if new is not None:
        sites = data.info.whole_table(new, supplied=set(data.info.new_columns) - set(needed))
    elif data.info.random[number].kind == "varying":
        sites = data.table[list(needed)]
    else:
        show_table(fit.effects(term), output)
        return
    effects = fit.effects(term, None if new is None else sites)
    if output is None:
        own = sites[[name for name in needed if name in sites]]
        show_table(pd.concat([each.reset_index(drop=True) for each in (own, effects)], axis=1), None)
    else:
        write_predictions(model, sites, effects, output, crs)
        click.echo(f"Wrote {data.info.random[number].name} at {len(effects):,} rows to {output}.", err=True)
