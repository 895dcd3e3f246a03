"""Effects with few values, integrated out exactly around any solver (Woodbury's identity).

The covariance is V = D + Z K Z'. D belongs to the other effects, and any solver supplies it; the few values u have the
covariance K, and Z takes them to the rows. With G = Z' D^-1 Z, write K = M M' so that M' G M is diagonal. The columns
of M are the *modes*, and that diagonal holds their *gains*: the data shrink a mode's variance by 1 / (1 + gain).
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg import dense
from kriglet.model.effects import Effect, EffectProcess, Setting
from kriglet.runtime.threads import spans
from kriglet.runtime.workers import HERE, using
from kriglet.solvers.interface import Detail, Kriged, Kriging, Plan, Sums
from kriglet.solvers.panel import PanelPlan
from kriglet.solvers.replicates import ReplicatePlan

FEW_VALUES = 64
"""An effect with no more values than this costs no more than so many covariates."""

_VALUES_AT_ONCE = 2_000_000


class Integrated(NamedTuple):
    effect: Effect
    keys: Floats  # of its values
    projector: sparse.csr_array  # its part of Z

    @property
    def is_few(self) -> bool:
        return bool(self.effect.spline) or len(self.keys) <= FEW_VALUES


class IntegratedPlan:
    def __init__(
        self, inner: ReplicatePlan, integrated: Sequence[Integrated], cheaper: Callable[[], Plan | None] | None = None
    ) -> None:
        """`cheaper` makes a plan that integrates less, on which a search can start."""
        self._cheaper = cheaper

        def is_dense(each: Integrated) -> bool:
            if isinstance(inner, PanelPlan) and not each.effect.spline:  # There the stations' values cost nothing.
                return each.is_few and inner.panel.by_station(each.projector) is None
            return each.is_few

        self.inner, self.integrated = inner, sorted(integrated, key=is_dense)
        self.solver, self.sampling = inner.solver, inner.sampling
        self.effects: Sequence[Effect] = (*inner.effects, *(each.effect for each in self.integrated))
        self.projector = sparse.hstack([each.projector for each in self.integrated], format="csr")
        # The leading columns of Z stay sparse. The rest go to the solver among the ordinary columns.
        many = [each.projector for each in self.integrated if not is_dense(each)]
        self.sparse_part = sparse.hstack(many, format="csr") if many else self.projector[:, :0]

    def starting_on(self, cheaper: Callable[[], Plan | None]) -> "IntegratedPlan":
        return IntegratedPlan(self.inner, self.integrated, cheaper)

    @cached_property
    def rough(self) -> Plan | None:
        if self._cheaper:
            return (plan := self._cheaper()) and (plan.rough or plan)
        return None if self.inner.rough is None else IntegratedPlan(self.inner.rough, self.integrated)

    def arrange(self, columns: Floats) -> list[Floats]:
        return self.inner.arrange(np.hstack([self.projector[:, self.sparse_part.shape[1] :].toarray(), columns]))

    def at(self, setting: Setting, noise: Floats | None = None) -> "IntegratedGaussian":
        return IntegratedGaussian(self, setting, noise)


@dataclass(frozen=True)
class _Values:
    """The values of one effect, under its prior."""

    part: EffectProcess
    keys: Floats
    columns: slice  # of Z

    def covariance(self, derivative: int | None = None) -> Floats:
        (on_keys := self.part.on_keys).expect(self.keys)
        return on_keys.covariance(self.keys, self.keys, derivative)

    @cached_property
    def root(self) -> Floats:
        """L, with L L' the covariance. A variance of zero is raised a hair, so that L has an inverse."""
        return np.tril(dense.cholesky(self.covariance() + 1e-200 * np.eye(len(self.keys))))

    def loadings(self, targets: Floats) -> tuple[Floats, Floats]:
        """The effect at targets is these loadings times L^-1 u, plus an independent rest of this variance."""
        effect = self.part.effect
        if effect.spline:
            return effect.project(targets)[1] @ self.root, np.zeros(len(targets))
        cross = self.part.on_keys.covariance(effect.keys(targets), self.keys) * effect.multipliers(targets)[:, None]
        if self.part.process.components:
            loadings = dense.solve_triangular(self.root, cross.T).T
        else:
            loadings = cross / self.root.diagonal()
        return loadings, (self.part.variance_at(targets) - np.square(loadings).sum(axis=1)).clip(0)


class _Modes(NamedTuple):
    rotation: Floats  # M = L rotation
    modes: Floats
    gains: Floats


class IntegratedGaussian:
    def __init__(self, plan: IntegratedPlan, setting: Setting, noise: Floats | None) -> None:
        self._plan, self._inner, self._projector = plan, plan.inner.at(setting, noise), plan.projector
        edges = np.cumsum([0, *(len(each.keys) for each in plan.integrated)])
        self._values = [
            _Values(each.effect.at(setting, plan.sampling.nodes), each.keys, slice(start, stop))
            for each, start, stop in zip(plan.integrated, edges, edges[1:], strict=False)
        ]
        self.free, self._count = setting.free, int(edges[-1])

    def with_noise(self, noise: Floats) -> "IntegratedGaussian":
        later = copy.copy(self)
        vars(later).pop("_modes", None)
        later._inner = self._inner.with_noise(noise)
        return later

    def sums(self, columns: list[Floats], detail: Detail, leading: sparse.csr_array | None = None) -> Sums:
        count, inner = self._count, self._inner_sums(columns, detail, leading)
        _, modes, gains = self._find_modes(inner.gram[:count, :count])
        shrunk = modes / (1 + gains)  # times M', the covariance of u given the data
        expected = shrunk @ (modes.T @ inner.gram[:count, count:])  # of u, given each column as the data
        log_det = inner.log_det + float(np.log1p(gains).sum())
        gram = inner.gram[count:, count:] - inner.gram[count:, :count] @ expected
        if detail == Detail.VALUE:
            return Sums(log_det, gram)
        assert inner.gram_derivatives is not None and inner.log_det_derivatives is not None

        # Among the modes, the derivative of D shows as M' dG M, and that of K as M^-1 dK M^-T.
        covariance = dense.product(shrunk, modes.T)
        of_gram = inner.gram_derivatives[:, :count, :count]
        remainders = np.vstack([-expected, np.eye(len(gram))])  # the columns less Z times their expected u
        traces = [*(inner.log_det_derivatives + np.einsum("kij,ij->k", of_gram, covariance))]
        grams = [*(remainders.T @ inner.gram_derivatives @ remainders)]
        image = dense.product(inner.gram[:count, :count], modes)  # G M
        precision = inner.gram[:count, :count] - dense.product(image / (1 + gains), image.T)  # Z' V^-1 Z
        weighted = inner.gram[:count] @ remainders  # Z' V^-1 columns
        changes = [(each.columns, each.covariance(k)) for each in self._values for k in each.part.derivatives.values()]
        for some, change in changes:
            traces.append(np.einsum("ij,ij", precision[some, some], change))
            grams.append(-weighted[some].T @ change @ weighted[some])
        information = None
        if detail == Detail.INFORMATION and inner.information is not None:
            information = _information(inner.information, of_gram, changes, precision, modes, gains, image)
        own = [*self._inner.free, *(each for values in self._values for each in values.part.derivatives)]
        sums = Sums(log_det, gram, np.array(traces), np.reshape(grams, (len(own), *gram.shape)), information)
        return sums.along(np.eye(len(own))[[own.index(each) for each in self.free]])

    def meat(self, columns: Floats, with_scores: bool = False) -> Sums | None:
        """V^-1 columns is D^-1 times what the effects leave of them, and the effects' own part is exact."""
        remainders = columns - self._projector @ self._expected(columns)
        if (inner := self._inner.meat(remainders, with_scores)) is None:
            return None
        of_values = self._modes.modes.T @ (self._projector.T @ self._inner.solve(remainders))
        scores = None
        if inner.information is not None:  # the approximation adds as much to the scores' covariance as without u
            own = np.eye(len(self.free))[:, [self.free.index(each) for each in self._inner.free]]
            nothing = np.empty((len(columns), 0))
            plain = self._inner.sums(self._plan.inner.arrange(nothing), Detail.INFORMATION).information
            whole = self.sums(self._plan.arrange(nothing), Detail.INFORMATION).information
            assert whole is not None and plain is not None
            scores = whole + own @ _positive_part(inner.information, plain) @ own.T
        return Sums(0.0, inner.gram + of_values.T @ of_values, information=scores)

    def solve(self, columns: Floats) -> Floats:
        return self._inner.solve(columns - self._projector @ self._expected(columns))

    def inverse_diagonal(self) -> Floats:
        diagonal, root = self._inner.inverse_diagonal(), self._error_root
        for some in spans(self._count, max(8, _VALUES_AT_ONCE // len(diagonal))):
            diagonal -= np.square(self._inner.solve(self._projector @ root[:, some])).sum(axis=1)
        return diagonal

    def whiten(self, columns: Floats) -> Floats:
        # Each mode must lose the share 1 - (1 + gain)^-1/2 of itself. That, over the gain, is the weight.
        roots = np.sqrt(1 + self._modes.gains)
        lost = (self._modes.modes / (roots * (1 + roots))) @ self._on_modes(columns)
        return self._inner.whiten(columns - self._projector @ lost)

    def in_row_order(self, columns: Floats) -> Floats:
        return self._inner.in_row_order(columns)

    def inflation(self, white: Floats) -> Floats:
        return self._inner.inflation(white)

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        """Given u, the rest is kriged from the columns less Z u. The error of u joins them as further columns."""
        (rotation, modes, gains), count = self._modes, columns.shape[1]
        normals = self._on_modes(columns) / (1 + gains[:, None])
        if not for_draws:
            normals = np.hstack([normals, np.diag((1 + gains) ** -0.5)])
        values, whitened = modes @ normals, rotation @ normals  # u, and L^-1 u

        def remainders(rows: Integers) -> Floats:
            left = -(self._projector[rows] @ values)
            left[:, :count] += columns[rows]
            return left

        rest = self._inner.kriging_by_rows(remainders, values.shape[1], effect, for_draws)
        wanted = [each for each in self._values if effect in (None, each.part.effect.name)]

        def krige(targets: Floats) -> Kriged:
            means, variances = np.empty((len(targets), count)), np.empty(len(targets))
            for some in spans(len(targets), 1 + _VALUES_AT_ONCE // values.shape[1]):
                total, variances[some] = rest(targets[some])
                for each in wanted:
                    loadings, unexplained = each.loadings(targets[some])
                    total += dense.product(loadings, whitened[each.columns])
                    variances[some] += unexplained
                means[some] = total[:, :count]
                variances[some] += np.square(total[:, count:]).sum(axis=1)
            return Kriged(means, variances)

        return krige

    @using(HERE)  # The products are too large to send.
    def _inner_sums(self, columns: list[Floats], detail: Detail, leading: sparse.csr_array | None = None) -> Sums:
        """The sums under D, for Z followed by any `leading` columns and the rest."""
        own = self._plan.sparse_part
        if leading is None:
            return self._inner.sums(columns, detail, own) if own.shape[1] else self._inner.sums(columns, detail)
        sums = self._inner.sums(columns, detail, sparse.hstack([own, leading], format="csr"))
        edges = np.cumsum([own.shape[1], leading.shape[1], self._count - own.shape[1]])
        of_sparse, of_leading, of_dense, rest = np.split(np.arange(len(sums.gram)), edges)
        order = np.r_[of_sparse, of_dense, of_leading, rest]
        derivatives = None if sums.gram_derivatives is None else sums.gram_derivatives[:, order[:, None], order]
        return replace(sums, gram=sums.gram[order[:, None], order], gram_derivatives=derivatives)

    def _find_modes(self, gram: Floats) -> _Modes:
        root = linalg.block_diag(*(each.root for each in self._values))
        gains, rotation = linalg.eigh(dense.product(root.T, dense.product(gram, root)), driver="evd")
        return _Modes(rotation, dense.product(root, rotation), gains.clip(0))

    @cached_property
    def _modes(self) -> _Modes:
        nothing = self._plan.arrange(np.empty((self._projector.shape[0], 0)))
        return self._find_modes(self._inner_sums(nothing, Detail.VALUE).gram)

    @property
    def _error_root(self) -> Floats:
        """Times its transpose, the covariance of u given the data."""
        return self._modes.modes / np.sqrt(1 + self._modes.gains)

    def _on_modes(self, columns: Floats) -> Floats:
        """M' Z' D^-1 columns."""
        return self._modes.modes.T @ (self._projector.T @ self._inner.solve(columns))

    def _expected(self, columns: Floats) -> Floats:
        """The mean of u, given each column as the data."""
        return (self._modes.modes / (1 + self._modes.gains)) @ self._on_modes(columns)


def _information(
    inner: Floats,
    of_gram: Floats,
    changes: list[tuple[slice, Floats]],
    precision: Floats,
    modes: Floats,
    gains: Floats,
    image: Floats,
) -> Floats:
    """For the parameters of D, and then those of K.

    One term needs second derivatives of G. It is replaced by dG G^-1 dG, which is exact when the replicates share
    their sites, and otherwise slightly overstates what is known of D.
    """
    count, shrinkage = len(inner), 1 / (1 + gains)
    information = np.zeros((count + len(changes), count + len(changes)))
    half_turned = [dense.product(each, modes) for each in of_gram]  # dG M
    turned = np.array([dense.product(modes.T, each) for each in half_turned]).reshape(of_gram.shape)
    weights = shrinkage[:, None] * (shrinkage / 2 - 1 / gains.clip(1e-12 * gains.max(initial=0) + 1e-300))
    information[:count, :count] = inner + np.tensordot(turned * weights, turned, ([1, 2], [1, 2]))
    # With B = I - M diag(shrinkage) M' G, the mixed entries are -tr(B' dG B dK) / 2.
    back = image * shrinkage
    for a in range(count):
        half = dense.product(half_turned[a] - dense.product(back, turned[a]) / 2, back.T)
        between = of_gram[a] - half - half.T
        mixed = [-np.einsum("ij,ij", between[some, some], change) / 2 for some, change in changes]
        information[a, count:] = information[count:, a] = mixed
    relative = [dense.product(precision[:, some], change) for some, change in changes]
    for a, b in np.ndindex(len(changes), len(changes)):
        information[count + a, count + b] = (
            np.einsum("ij,ji", relative[a][changes[b][0]], relative[b][changes[a][0]]) / 2
        )
    return information


def _positive_part(larger: Floats, smaller: Floats) -> Floats:
    """Their difference, without the directions in which it is negative."""
    unit = np.abs(smaller.diagonal()).clip(1e-300) ** 0.5
    values, vectors = np.linalg.eigh((larger - smaller) / np.outer(unit, unit))
    return (vectors * values.clip(0)) @ vectors.T * np.outer(unit, unit)
