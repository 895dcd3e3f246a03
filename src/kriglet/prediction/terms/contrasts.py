"""Linear combinations of the coefficients, with intervals and tests."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.constraints import LinearConstraints
from scipy import linalg

from kriglet.arrays import Floats
from kriglet.errors import InputError, KrigletWarning
from kriglet.inference.gls import Estimate
from kriglet.inference.intervals import coefficient_table
from kriglet.io.naming import listing, suggestion
from kriglet.prediction.fitted_model import Part


def contrast_table(parts: Sequence[Part], quoted: pd.DataFrame, given: Sequence[Any]) -> pd.DataFrame:
    names = list(quoted.index)
    if not (found := list(_contrasts(given, names))):
        raise InputError(f"Give a contrast of the coefficients {listing(map(repr, names), 10)}.")
    labels, weights, constants = (np.array(each) for each in zip(*found, strict=True))
    for label, row in zip(labels, weights, strict=True):
        if not np.isfinite(row).all() or not row.any():
            raise InputError(f"The weights of the contrast {str(label)!r} must be finite, and not all zero.")
    if (amended := (quoted["estimate"] != quoted["gls"]).to_numpy() & weights.any(axis=0)).any():
        warnings.warn(
            f"Contrasts combine the GLS coefficients, but the table quotes another value for "
            f"{listing(quoted.index[amended])}, since a slope depends on scale.",
            KrigletWarning,
            stacklevel=4,
        )
    estimate, rows = joint_estimate(parts), min(len(each.model.observations.design) for each in parts)
    combined = replace(
        estimate,
        coefficients=weights @ estimate.coefficients - constants,
        covariance_root=weights @ estimate.covariance_root,
    )
    # The degrees of freedom are capped by the rows less the model's coefficients, however many contrasts there are.
    return coefficient_table(combined, labels.tolist(), rows - len(names) // len(parts) + len(labels))


def joint_estimate(parts: Sequence[Part]) -> Estimate:
    """The coefficients of a delta model's parts as one vector. The parts are independent."""
    first, *others = estimates = [each.estimate for each in parts]
    if not others:
        return first
    size, start, derivatives = sum(len(each.coefficients) for each in estimates), 0, []
    for each in estimates:
        padding = (start, size - start - len(each.coefficients))
        derivatives.append(np.pad(each.relative_derivatives, ((0, 0), padding, padding)))
        start += len(each.coefficients)
    return replace(
        first,
        setting=replace(first.setting, free=tuple(free for each in estimates for free in each.setting.free)),
        coefficients=np.concatenate([each.coefficients for each in estimates]),
        covariance_root=linalg.block_diag(*(each.covariance_root for each in estimates)),
        relative_derivatives=np.concatenate(derivatives),
        information=linalg.block_diag(*(each.information for each in estimates)),
    )


def _contrasts(given: Any, names: list[str]) -> Iterator[tuple[str, Floats, float]]:
    """Each one's label, its weights, and the value that is taken off it."""
    for each in given:
        if isinstance(each, str):
            yield each, *_parsed(each, names)
        elif isinstance(each, pd.DataFrame):
            yield from ((str(label), _named(row, names), 0.0) for label, row in each.iterrows())
        elif isinstance(each, Mapping | pd.Series):
            yield _spelt(weights := _named(each, names), names), weights, 0.0
        elif not np.iterable(each):
            raise InputError(f"A contrast is text, a mapping from coefficients to weights, or a list; got {each!r}.")
        elif any(np.iterable(item) for item in each):
            yield from _contrasts(each, names)
        elif len(weights := _numbers(list(each))) == len(names):
            yield _spelt(weights, names), weights, 0.0
        else:
            raise InputError(f"A contrast needs {len(names)} weights, for {listing(map(repr, names), 10)}.")


def _named(weights: Mapping[str, Any] | pd.Series, names: list[str]) -> Floats:
    for name in (weights := dict(weights)):
        if name not in names:
            raise InputError(f"There is no coefficient {name!r}.{suggestion(str(name), names)}")
    return _numbers([weights.get(name, 0) for name in names])


def _numbers(weights: list[Any]) -> Floats:
    try:
        return np.array([float(each) for each in weights])
    except (TypeError, ValueError):
        raise InputError(f"The weights of a contrast must be numbers; got {weights!r}.") from None


def _parsed(text: str, names: list[str]) -> tuple[Floats, float]:
    """Names hold brackets and signs, so plain aliases stand for them while the text is read."""
    aliases, plain = {name: f"coefficient_{place}_" for place, name in enumerate(names)}, text
    for name in sorted(names, key=len, reverse=True):
        spelt = " *".join(map(re.escape, name.split()))
        plain = re.sub(rf"(?<![\w.]){spelt}(?![\w.])", aliases[name], plain)
    # The parser would read an equals sign and a minus sign as one operator.
    plain = " = ".join(f"({side})" for side in plain.split("="))
    try:
        parsed = LinearConstraints.from_spec(plain, list(aliases.values()))
        [weights], [constant] = parsed.constraint_matrix, parsed.constraint_values
    except Exception as error:  # The parser raises many kinds, and each means the same to the user.
        raise InputError(
            f"Cannot read the contrast {text!r}. Write one sum of multiples of {listing(map(repr, names), 10)}."
        ) from error
    return weights.astype(float), float(constant)


def _spelt(weights: Floats, names: list[str]) -> str:
    terms = [
        f"{'-' if weight < 0 else '+'} {f'{abs(weight):g} * ' * bool(abs(weight) != 1)}{name}"
        for weight, name in zip(weights, names, strict=True)
        if weight
    ]
    return " ".join(terms).removeprefix("+ ")
