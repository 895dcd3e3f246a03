"""What a report says of cross-validation. Where stations have several rows, two scores answer two questions."""

import numpy as np
import pandas as pd
from scipy import special

from kriglet.confounding.analysis import Analysis
from kriglet.prediction.validation.cross_validation import CrossValidation
from kriglet.prediction.validation.zeros import describe_zeros
from kriglet.report.random_terms import names_of
from kriglet.wording import significant


def accuracy(analysis: Analysis, of_rows: CrossValidation, of_stations: CrossValidation | None) -> list[str]:
    """The score at a new station comes first, since a map is made of such places."""
    sentence = _under_family(of_rows) if analysis.model.family else _of_gaussian(of_rows)
    if names_of(analysis, "group"):
        sentence += " A held-out row keeps the other rows of its groups, so a new group may fare worse."
    if of_stations is None:
        return [sentence]
    place = _place(analysis)
    return [
        f"At a new {place}, {_scores(of_stations)}. That comes from holding out whole {place}s, in "
        f"{of_stations.folds} folds.",
        f"At a known {place}, a prediction also has that {place}'s other rows. {sentence}",
    ]


def score_table(analysis: Analysis, of_rows: CrossValidation, of_stations: CrossValidation | None) -> pd.DataFrame:
    rows = {holding_out(of_rows): of_rows.scores}
    if of_stations is not None:
        rows = {
            f"{kind} {_place(analysis)} ({holding_out(each)})": each.scores
            for kind, each in (("new", of_stations), ("known", of_rows))
        }
    # An interval for a 0 or a 1 is nearly always both.
    idle = ["mae", "rmse", "crps", "interval_score", "coverage"] if "auc" in of_rows.scores else []
    return pd.DataFrame(rows).T.drop(columns=idle)


def holding_out(validation: CrossValidation) -> str:
    return "leave-one-out" if validation.folds == len(validation.predictions) else f"{validation.folds}-fold"


def _of_gaussian(validation: CrossValidation) -> str:
    scores, table = validation.scores, validation.predictions.dropna()
    return (
        f"Each of {len(table):,} rows was predicted from other rows, by {holding_out(validation)} cross-validation. "
        f"The typical miss (RMSE) is {significant(scores['rmse'])}, against a standard deviation of "
        f"{significant(table['observed'].std())} in {table.attrs['scale']}, and the 95% intervals hold "
        f"{scores['coverage']:.1%} of the values. {validation.refitted}"
    )


def _under_family(validation: CrossValidation) -> str:
    zeros = (
        "" if validation.zeros is None or not validation.zeros["observed"] else f" {describe_zeros(validation.zeros)}"
    )
    return (
        f"Each of {validation.predictions['mean'].count():,} rows was predicted from other rows, by "
        f"{holding_out(validation)} cross-validation: {_scores(validation)}.{zeros} {validation.refitted}"
    )


def _scores(validation: CrossValidation) -> str:
    scores = validation.scores
    if "auc" in scores:
        share = validation.predictions["observed"].mean()
        guess = float(np.sum(special.entr([share, 1 - share])))
        return (
            f"the AUC is {scores['auc']:.2f}, and the log score is {significant(scores['log_score'])} against "
            f"{significant(guess)} for one chance everywhere"
        )
    log_score = f"the log score is {significant(scores['log_score'])}, " if "log_score" in scores else ""
    return (
        f"{log_score}the typical miss (RMSE) is {significant(scores['rmse'])}, and the 95% intervals hold "
        f"{scores['coverage']:.1%} of the values"
    )


def _place(analysis: Analysis) -> str:
    return "area" if analysis.model.observations.info.areas else "station"
