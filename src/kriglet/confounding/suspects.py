"""Which covariates show a mismatch of scales clearly enough that the others must be judged with it allowed for."""

from collections.abc import Mapping

import numpy as np

from kriglet.arrays import Floats
from kriglet.confounding.bands import Bands
from kriglet.confounding.one_slope import OneSlopeTest, SlopeTest
from kriglet.confounding.other_terms import Span
from kriglet.runtime.threads import map_within_memory
from kriglet.solvers.interface import Gaussian

_SUSPECT = 0.1  # for all covariates together: the p-value below which a covariate's copies join the model


def find_suspects(
    design: Span, response: Floats, bands: Mapping[int, Bands], shares: Mapping[int, Floats], error: Gaussian
) -> tuple[list[int], dict[int, SlopeTest]]:
    """The suspects, and such tests as are final. The design and the response are whitened.

    The worst mismatch is taken first: a covariate that is merely correlated with it then passes.
    """
    copies = _whitened_copies(bands, {k: len(each) for k, each in shares.items()}, error, len(response))
    terms, count, level = design, design.coordinates.shape[1], _SUSPECT / len(bands)
    suspects: dict[int, SlopeTest] = {}
    while rest := {k: (copies[k], shares[k]) for k in bands if k not in suspects}:
        tests = _clearest(OneSlopeTest(terms, response, error.inflation), rest, level)
        worst = min(tests, key=lambda k: tests[k].rank, default=None)
        if worst is None or tests[worst].p > level:
            if not suspects:
                return [], tests
            break
        if suspects and 2 * (terms.coordinates.shape[1] + len(shares[worst])) > len(response):
            break
        suspects[worst] = tests[worst]
        if len(bands) > 1:
            terms = terms.joined(copies[worst].astype(float))

    owners = np.concatenate([np.full(count, -1), *(np.full(len(shares[k]), k) for k in suspects)])
    for k in list(suspects)[:-1]:
        others = terms.within(owners != k, count)
        without = Span(terms.basis @ others, others.T @ terms.coordinates[:, owners != k])
        suspects[k] = OneSlopeTest(without, response, error.inflation)(copies[k], shares[k])
    return list(suspects), suspects


def _whitened_copies(
    bands: Mapping[int, Bands], widths: Mapping[int, int], error: Gaussian, rows: int
) -> dict[int, Floats]:
    """They share one array, because the system gets a large one back when it is freed, and many small ones seldom."""
    ends = rows * np.cumsum(list(widths.values()))
    whole = np.empty(ends[-1], np.float32 if any(each.covariate.is_compact for each in bands.values()) else float)
    copies = {k: part.reshape(rows, -1) for k, part in zip(widths, np.split(whole, ends[:-1]), strict=True)}
    values = rows * max(widths.values())
    map_within_memory(lambda k: np.copyto(copies[k], error.whiten(bands[k].copies())), list(bands), values)
    return copies


def _clearest(
    test: OneSlopeTest, candidates: Mapping[int, tuple[Floats, Floats]], level: float
) -> dict[int, SlopeTest]:
    """The tests of some candidates. If any p-value is within `level`, the clearest result is among them."""
    if len(candidates) == 1:
        return {k: test(*each) for k, each in candidates.items()}
    size = max(copies.size for copies, _ in candidates.values())
    bounds = map_within_memory(lambda each: test.at_strongest(*each), list(candidates.values()), size)
    tests: dict[int, SlopeTest] = {}
    for bound, k in sorted(zip(bounds, candidates, strict=True), key=lambda pair: pair[0].rank):
        if bound.p > level or any(each.rank <= bound.rank for each in tests.values()):
            break
        tests[k] = test(*candidates[k])
    return tests
