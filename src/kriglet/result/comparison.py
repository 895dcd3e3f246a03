"""Several fits of one response in one table."""

import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kriglet.arguments import Seed, seeded_generator
from kriglet.arrays import Floats, Integers
from kriglet.covariances.nodal.intrinsic_process import IntrinsicProcess
from kriglet.errors import InputError, KrigletWarning
from kriglet.inference.gls import Estimate, loglik_at
from kriglet.inference.model import Model
from kriglet.inference.procedure import fit_as_specified
from kriglet.model.families.family import Family
from kriglet.prediction.fitted_model import parts_of
from kriglet.prediction.validation.cross_validation import CrossValidation
from kriglet.prediction.validation.folds import HoldOut
from kriglet.result.fit import Fit
from kriglet.result.held import computing


class _Criteria(NamedTuple):
    method: str
    parameters: int
    loglik: float
    aic: float
    bic: float


def compare_models(
    fits: Sequence[Fit] | Mapping[str, Fit],
    *,
    folds: Any = None,
    hold_out: HoldOut = "rows",
    block_size: float | None = None,
    refit: bool | None = None,
    seed: Seed = 0,
) -> pd.DataFrame:
    """A row for each fit, with its information criteria and its scores on the same held-out rows.

    Each `_diff` is a score less that of the best fit, and `_diff_se` its paired standard error. Restricted likelihoods
    are used only if all fits have the same terms and family; otherwise each is maximised again as a plain likelihood.

    Args:
        fits: Fits of the same response in the same rows: a list, or a mapping from names.
        folds: As for `Fit.cross_validate`, like the other arguments.
    """
    named = _named(fits)
    models = [fit._model for fit in named.values()]
    _check_same_rows(list(named), models)
    has_one_measure = len(set(map(_measure, models))) == 1
    if not has_one_measure:
        warnings.warn(
            "Some of the families give probabilities where others give densities, so their likelihoods and log scores "
            "cannot be compared, and are left out. Compare crps and rmse.",
            KrigletWarning,
            stacklevel=2,
        )
    # The likelihood of one among several responses is not that which was maximised.
    has_criteria = has_one_measure and all(fit._estimate.together is None for fit in named.values())
    as_fitted = not has_criteria or all(_is_comparable(models[0], each) for each in models)
    without_level = (
        has_criteria
        and any(map(_is_centred, named.values()))
        and (not as_fitted or models[0].specification.method == "ml")
    )
    criteria = [
        _as_fitted(fit) if as_fitted and not without_level else _maximised(fit, without_level) for fit in named.values()
    ]
    table = pd.DataFrame(criteria, pd.Index(list(named), name="model"))
    table["aic_diff"], table["bic_diff"] = (table[each] - table[each].min() for each in ("aic", "bic"))

    # All fits must deal their rows to the same batches.
    options = {"refit": refit, "seed": seed if isinstance(seed, int) else int(seeded_generator(seed).integers(2**32))}
    checks = _on_same_folds(list(named.values()), folds, hold_out, block_size, options)
    are_folds_apart = hold_out == "blocks" or not isinstance(folds, numbers.Integral | None)
    units = pd.factorize(checks[0].predictions["fold"])[0] if are_folds_apart else models[0].stations.of_row
    table = table.assign(**_scores(checks, units))
    idle = ("loglik", "aic", "bic") * (not has_criteria) + ("log_score",) * (not has_one_measure)
    table[[name for name in table if name.startswith(idle)]] = np.nan
    return table


def _named(fits: Any) -> dict[str, Fit]:
    listed = list(fits.values()) if isinstance(fits, Mapping) else list(fits) if isinstance(fits, Sequence) else []
    if len(listed) < 2 or not all(isinstance(each, Fit) for each in listed):
        raise InputError("Give two or more results of kriglet.fit, as a list or as a mapping from their names.")
    if isinstance(fits, Mapping):
        return dict(fits)
    names = [fit._model.observations.info.formula for fit in listed]
    if len({fit.family for fit in listed}) > 1:
        names = [f"{name}, {fit.family}" for name, fit in zip(names, listed, strict=True)]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return dict(zip(names, listed, strict=True))


def _check_same_rows(names: Sequence[str], models: Sequence[Model]) -> None:
    first = models[0].observations
    for name, other in zip(names[1:], (each.observations for each in models[1:]), strict=True):
        pair = f"{names[0]!r} and {name!r}"
        if not (first.rows.equals(other.rows) or np.array_equal(first.coordinates, other.coordinates)):
            counts = f"{len(first.rows):,} and {len(other.rows):,} rows"
            raise InputError(
                f"{pair} were fitted to different rows, or to rows in another order ({counts}), so they cannot be "
                "compared. If a covariate has gaps, drop those rows before every fit."
            )
        same_limits = np.array_equal(first.outcomes.is_censored, other.outcomes.is_censored)
        if not (same_limits and np.allclose(first.response, other.response, rtol=1e-12, atol=0)):
            responses = dict.fromkeys(each.info.response_name for each in (first, other))
            raise InputError(
                f"{pair} have different values of the response ({' and '.join(responses)}), so they cannot be "
                "compared. Fit the same rows, and write the response in the same way."
            )


def _measure(model: Model) -> str:
    """What the likelihood gives a probability, as opposed to a density."""
    family = model.family
    if isinstance(family, Family) and family.is_discrete:
        return "counts"
    has_atom = family is not None and (family.name == "tweedie" or not isinstance(family, Family))
    return "zeros" if has_atom and (model.observations.response == 0).any() else "nothing"


def _is_comparable(one: Model, other: Model) -> bool:
    """A restricted likelihood changes even with the unit of a covariate, and a taper's is no true likelihood."""
    if one.specification.method != other.specification.method or other.pilot is not other:
        return False
    if one.specification.method == "ml":
        return True
    designs = [np.unique(each.observations.design, axis=1) for each in (one, other)]
    families = [each.family and (each.family.name, each.family.link.name) for each in (one, other)]
    return families[0] == families[1] and np.array_equal(designs[0], designs[1])


def _as_fitted(fit: Fit) -> _Criteria:
    return _Criteria(fit._model.specification.method, fit._estimated, fit.loglik, fit.aic, fit.bic)


def _is_centred(fit: Fit) -> bool:
    return any(isinstance(model.field(found.setting), IntrinsicProcess) for model, found in parts_of(fit._analysis))


@computing
def _maximised(fit: Fit, without_level: bool) -> _Criteria:
    """The plain likelihood, with the covariance's structure as it was chosen.

    A field that sums to zero leaves the data's mean almost no variance, and an intercept fits that mean exactly, so the
    plain likelihood has no bound. Integrating the level out of every model removes that, and keeps them comparable.
    """
    loglik, count = 0.0, 0
    for part in parts_of(fit._analysis):
        model, estimate = part
        if model.specification.method != "ml" or model.pilot is not model:
            with warnings.catch_warnings(action="ignore", category=KrigletWarning):  # the fit itself has given them
                fitted = fit_as_specified(model.pilot.changed(method="ml", chosen=()))
            model, estimate = fitted.model, fitted.estimate
        count += len(estimate.coefficients) + len(estimate.setting.free)
        if without_level:  # The search may have run to that bound, and the fit's own covariance then does better.
            loglik += max(_without_level(model, estimate), _without_level(part.model.pilot, part.estimate))
        else:
            loglik += estimate.loglik
    method = "ml, level integrated" if without_level else "ml"
    return _Criteria(method, count, loglik, 2 * count - 2 * loglik, math.log(fit.n) * count - 2 * loglik)


def _without_level(model: Model, estimate: Estimate) -> float:
    working, held = model.working(estimate)
    precision = working.gaussian(held.setting).solve(np.ones((len(model.observations.response), 1))).sum()
    return loglik_at(model.plan, model.regression, estimate.setting, "ml") + math.log(2 * math.pi / precision) / 2


def _on_same_folds(
    fits: Sequence[Fit], folds: Any, hold_out: HoldOut, block_size: float | None, options: Any
) -> list[CrossValidation]:
    """A fit that cannot leave out one row at a time decides the folds of all."""
    solvers = [fit._model.specification.solver for fit in fits]
    leader = next((fit for fit, each in zip(fits, solvers, strict=True) if each and not each.weighs_by_factor), fits[0])
    first = leader.cross_validate(folds, hold_out=hold_out, block_size=block_size, **options)
    labels = None if folds is None and first.folds == leader.n else first.predictions["fold"].to_numpy()
    return [first if fit is leader else fit.cross_validate(labels, **options) for fit in fits]


def _scores(checks: Sequence[CrossValidation], units: Integers) -> dict[str, Floats]:
    """On the rows that every fit can predict."""
    found: dict[str, Floats] = {}
    for name, loss in {
        "log_score": "log_score",
        "crps": "crps",
        "rmse": "squared_error",
        "coverage": "covered",
    }.items():
        losses = np.array([each.losses[loss] for each in checks], dtype=float)
        known = ~np.isnan(losses).any(axis=0)
        losses, means = losses[:, known], losses[:, known].mean(axis=1)
        found[name] = np.sqrt(means) if name == "rmse" else means
        if name != "coverage":
            best = int(np.argmin(means))
            errors = np.array([_standard_error(each - losses[best], units[known]) for each in losses])
            found[f"{name}_diff"] = found[name] - found[name][best]
            # The difference of two roots is that of their squares over their sum.
            found[f"{name}_diff_se"] = errors / (found[name] + found[name][best]) if name == "rmse" else errors
    return found


def _standard_error(differences: Floats, units: Integers) -> float:
    """Of their mean. Rows of one unit, such as a station or a block, are not taken to be independent."""
    totals = np.bincount(np.unique(units, return_inverse=True)[1], differences - differences.mean())
    return math.sqrt(totals @ totals * len(totals) / max(len(totals) - 1, 1)) / len(differences)
