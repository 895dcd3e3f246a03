"""The scale check's slopes at each wavelength, as a table."""

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.errors import InputError
from kriglet.io.naming import listing


def slope_by_scale(analysis: Analysis, term: str | None) -> pd.DataFrame:
    findings, reasons = analysis.findings, analysis.not_checked
    if not isinstance(term, str | None):
        raise InputError(f"term must be the name of one term; got {term!r}.")
    if term is None and findings:
        return pd.concat({name: found.by_scale for name, found in findings.items()}, names=["term"])
    if term is not None and term in findings:
        return findings[term].by_scale.copy()
    if term is not None and term not in reasons:
        raise InputError(f"There is no term {term!r}. The terms are {listing(map(repr, [*findings, *reasons]), 10)}.")
    unchecked = listing((f"{name} ({reason})" for name, reason in reasons.items() if term in (None, name)), 10)
    raise InputError(f"Only a term that was checked has a slope by scale. Not checked: {unchecked or 'no term'}.")
