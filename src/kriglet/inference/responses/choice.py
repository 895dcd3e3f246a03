"""The default covariance of several responses: one component, and then whatever improves BIC.

The fits of each response alone suggest what to try: their anisotropy, their components, and that they may differ in
smoothness and range. Each candidate is fitted roughly, and only the winner and those in doubt on all rows.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from kriglet.covariances.coregional.loadings import entries, entries_for, is_entry
from kriglet.covariances.coregional.names import describe
from kriglet.covariances.coregional.process import Coregionalised, own_kinds
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import Kind, Values
from kriglet.inference.choice.candidates import workers_for_candidates
from kriglet.inference.responses.marginal import processes
from kriglet.inference.responses.search import Candidate, JointSearch
from kriglet.inference.responses.starts import Start, Starts, component, with_unit_variances
from kriglet.model.effects import FIELD

_MOST_COMPONENTS, _FEWEST_ROWS_EACH = 4, 30
_FEW_RESPONSES = 4  # Beyond so many, shapes of their own cost too much, and a full matrix has too many parameters.
_FIRST_SHARE, _RANGE_RATIO = 0.1, 5.0  # for a new component


def choose(search: JointSearch, starts: Starts, rest: Start) -> tuple[Values, dict[str, float]]:
    """The best values, and the BIC of each model that was fitted. `rest` is all but the field's components."""
    return _Choice(search, starts, rest).run()


class _Choice:
    def __init__(self, search: JointSearch, starts: Starts, rest: Start) -> None:
        self._search, self._starts, self._count = search, starts, len(starts.alone)
        self._tried: dict[str, float] = {}
        # What every response has alone, such as the ratio of a third axis, is there from the first.
        stretches = starts.stretches()
        common = {each: value for each, value in stretches[0].items() if all(each in own for own in stretches)}
        first = search.most_likely([each | common | rest for each in starts.simplest()])
        self._best = self._noted(search.roughly(first))

    def run(self) -> tuple[Values, dict[str, float]]:
        if self._search.model.regression.rows >= _FEWEST_ROWS_EACH * self._count:
            self._try(self._with_anisotropy)
            simplest = self._best.values
            if self._count <= _FEW_RESPONSES:
                self._try(partial(self._with_own, SMOOTHNESS))
                self._try(partial(self._with_own, RANGE))
            else:
                self._lower_ranks()
            self._try(lambda _: self._as_alone(simplest), is_gated=False)
            while self._try(self._with_component):
                pass
            if self._count > 2 and len(self._field(self._best.values).components) > 1:
                self._lower_ranks()
        return self._best.values, self._tried

    def _lower_ranks(self) -> None:
        while self._try(self._with_lower_rank, is_gated=False):
            pass

    def _try(self, extend: Callable[[Values], Iterator[Start]], is_gated: bool = True) -> bool:
        """Whether some extension of the best model was better still."""
        base, search = self._best, self._search
        work = partial(JointSearch.rival, base=base.values if is_gated else None)
        for rival in filter(None, workers_for_candidates(search.model).stream(work, search, extend(base.values))):
            self._best, _ = map(self._noted, search.ranked(self._best, rival))
        return self._best.values.keys() != base.values.keys()

    def _noted(self, candidate: Candidate) -> Candidate:
        name = describe(candidate.values, self._count)
        self._tried[name] = min(candidate.bic, self._tried.get(name, math.inf))
        return candidate

    def _field(self, values: Values) -> Coregionalised:
        return processes(self._search.model, values)[FIELD]

    def _with_anisotropy(self, values: Values) -> Iterator[Start]:
        if further := [own for own in self._starts.stretches() if set(own) - set(values)]:
            level = {each: 1.0 for own in further for each in own}
            yield self._search.most_likely([level | dict(values), *(level | dict(values) | own for own in further)])

    def _with_own(self, kind: Kind, values: Values) -> Iterator[Start]:
        """A range of its own comes with a smoothness of its own. In time, all must share their ranges."""
        if kind is SMOOTHNESS or not self._field(values).has_time:
            kinds = dict.fromkeys([SMOOTHNESS, kind])
            own = {a.of(0, str(k)): values[a.of(0)] for a in kinds for k in range(1, self._count)}
            yield own | dict(values) | (with_unit_variances(own) if kind is RANGE else {})

    def _as_alone(self, simplest: Values) -> Iterator[Start]:
        """The components of the response that has most, for all; and each response with just its own."""
        starts = self._starts
        rest = {each: value for each, value in simplest.items() if each.effect or each.component is None}
        counts = [len(starts.components(k)) for k in range(self._count)]
        if max(counts) > 1 and self._count <= _FEW_RESPONSES:
            most = [k for k in range(self._count) if counts[k] == max(counts)]
            yield self._search.most_likely([starts.like(k, starts.components(k)) | rest for k in most])
        if max(counts) > 1 or self._count > _FEW_RESPONSES or self._field(simplest).has_time:
            # These values are already near their best, so they need no search to show that they lose.
            diagonal = entries_for(np.diag(starts.nuggets), None)
            apart = starts.separate() | {a: b for a, b in rest.items() if a.effect or not is_entry(a)} | diagonal
            best, search = self._best.values, self._search
            spared = len(search.free(best)) - len(search.free(apart)) + len(diagonal) - len(starts.nugget())
            if search.rough_loglik(apart) + (spared + len(diagonal)) * search.price > search.rough_loglik(best):
                yield starts.separate() | rest

    def _with_component(self, values: Values) -> Iterator[Start]:
        field, sampling = self._field(values), self._search.model.sampling
        if (
            max(np.sum([root.any(axis=1) for k, root in field.roots.items() if k is not None], axis=0))
            >= _MOST_COMPONENTS
        ):
            return
        shortest, longest = (pick(field.components, key=lambda part: part[RANGE]) for pick in (min, max))
        total = sum(field.at_zero(k) for k in range(len(field.components)))
        noise, rank = field.at_zero(None), None if self._count <= _FEW_RESPONSES else 2
        short = shortest | {RANGE: max(shortest[RANGE] / _RANGE_RATIO, sampling.spacing / 2), SMOOTHNESS: 1.0}
        long = longest | {RANGE: min(longest[RANGE] * _RANGE_RATIO, sampling.extent / 6), SMOOTHNESS: 1.5}
        slight = _FIRST_SHARE * np.diag(np.diag(total))
        for shape, matrix in ((short, _FIRST_SHARE * (noise + slight / 10)), (long, _FIRST_SHARE * (total + slight))):
            yield dict(values) | component(len(field.components), shape, matrix, rank)

    def _with_lower_rank(self, values: Values) -> Iterator[Start]:
        """Each matrix with the rank that seems best before any search, which would only raise the likelihood."""
        search, found = self._search, dict(values)
        for k, root in self._field(values).roots.items():
            if k is None or own_kinds(values, k):
                continue
            directions, sizes, _ = np.linalg.svd(root, full_matrices=False)
            others = {each: value for each, value in found.items() if each.effect or each not in entries(found, k)}
            ranks = range(1, root.shape[1])
            lower = [others | entries_for((directions * sizes**2)[:, :r] @ directions[:, :r].T, k, r) for r in ranks]
            # A search wins back much of what is lost here, so the saving counts twice.
            found = max([found, *lower], key=lambda each: search.rough_loglik(each) - 2 * search.price * len(each))
        if len(found) < len(values):
            yield found
