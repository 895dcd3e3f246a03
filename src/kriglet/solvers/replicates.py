"""A solver applied to all rows: independent replicates, of which those at the same sites share the work."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.linalg.rows import put_rows, take_rows
from kriglet.model.effect_sum import Covariance, EffectSum
from kriglet.model.effects import Effect, Setting
from kriglet.model.sampling import Sampling
from kriglet.runtime.threads import spans
from kriglet.runtime.workers import HERE, Result, current_workers, using
from kriglet.solvers.blocks import Blocks
from kriglet.solvers.interface import Detail, Kriged, Kriging, SiteGaussian, SitePlan, Solver, Sums, directions_for
from kriglet.solvers.repeats import plan_with_repeats

_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class ReplicatePlan:
    solver: Solver
    effects: Sequence[Effect]
    sampling: Sampling  # by the field's replicates
    blocks: Sampling  # the same, unless another effect ties the replicates together
    plans: list[SitePlan]  # for each layout of the blocks
    cheaper: Callable[[], Any] | None = None  # what makes the rough plan, if the solver's own will not do

    @classmethod
    def of(
        cls,
        solver: Solver,
        effects: Sequence[Effect],
        sampling: Sampling,
        blocks: Sampling,
        metric: Floats | None,
        reduce_repeats: bool = False,
    ) -> "ReplicatePlan":
        """With `reduce_repeats`, the solver sees only the mean of the rows at each point."""
        plan = cls.site_planner(solver, effects, blocks, metric)
        plans = [
            plan_with_repeats(plan, each.points) if reduce_repeats else plan(each.points) for each in blocks.layouts
        ]
        return cls(solver, effects, sampling, blocks, plans)

    @staticmethod
    def site_planner(
        solver: Solver, effects: Sequence[Effect], blocks: Sampling, metric: Floats | None
    ) -> Callable[[Floats], SitePlan]:
        further = effects if len(effects) > 1 else [each.on_sites for each in effects if each.responses]
        return partial((solver.on_nodes(blocks) if blocks.nodes else solver).plan, metric=metric, effects=further)

    def starting_on(self, cheaper: Callable[[], Any]) -> Self:
        return replace(self, cheaper=cheaper)

    @cached_property
    def rough(self) -> Self | None:
        if self.cheaper:
            return (plan := self.cheaper()) and (plan.rough or plan)
        plans = [plan.rough() for plan in self.plans]
        return replace(self, plans=plans) if any(a is not b for a, b in zip(plans, self.plans, strict=True)) else None

    def arrange(self, columns: Floats) -> list[Floats]:
        return [columns[layout.rows] for layout in self.blocks.layouts]

    def at(self, setting: Setting, noise: Floats | None = None) -> "ReplicateGaussian":
        return ReplicateGaussian(self, setting, noise)

    def shares(self, noise: Floats | None) -> list["Share"]:
        if noise is None:
            return self._whole_layouts
        return HERE.remember(lambda: self._by_noise(noise), self, noise)

    @cached_property
    def _whole_layouts(self) -> list["Share"]:
        return [Share(k, slice(None), each.rows, self.plans[k], None) for k, each in enumerate(self.blocks.layouts)]

    def _by_noise(self, noise: Floats) -> list["Share"]:
        shares = []
        for whole in self._whole_layouts:
            alike: dict[bytes, list[int]] = {}
            for replicate, rows in enumerate(whole.rows.T):
                alike.setdefault(noise[rows].tobytes(), []).append(replicate)
            for some in alike.values():
                rows = whole.rows[:, some]
                shares.append(
                    whole._replace(which=some if len(alike) > 1 else slice(None), rows=rows, noise=noise[rows[:, 0]])
                )
        return shares


class Share(NamedTuple):
    """Replicates that share one factorisation, since they have the same sites and the same noise."""

    layout: int
    which: Any  # of the layout's replicates
    rows: Integers  # as (sites, replicates)
    plan: SitePlan
    noise: Floats | None


class ReplicateGaussian:
    def __init__(self, plan: ReplicatePlan, setting: Setting, noise: Floats | None) -> None:
        self._plan, self._shares = plan, plan.shares(noise)
        self.parts = tuple(effect.at(setting, plan.sampling.nodes) for effect in plan.effects)
        self.covariance: Covariance = EffectSum(self.parts) if len(self.parts) > 1 else self.parts[0].process
        self.free = tuple(each for each in setting.free if each in self.covariance.free)
        self.chain = self.covariance.chain[[self.covariance.free.index(each) for each in self.free]]

    @cached_property
    def _gaussians(self) -> list[SiteGaussian]:
        """They keep their factors. The sums of a search do without them, so as to hold only one at a time."""
        return [share.plan.at(self.covariance, share.noise) for share in self._shares]

    def with_noise(self, noise: Floats) -> Self:
        later = copy.copy(self)
        for name in ("_gaussians", "_order"):
            vars(later).pop(name, None)
        later._shares = self._plan.shares(noise)
        return later

    def sums(self, columns: list[Floats], detail: Detail, leading: sparse.csr_array | None = None) -> Sums:
        if leading is None or not leading.shape[1]:
            return self._dense_sums(columns, detail)
        with using(HERE):  # The products are too large to send.
            plain, products = self._dense_sums(columns, detail), self._sparse_products(leading, columns, detail)
        if detail == Detail.VALUE or plain.gram_derivatives is None:
            return Sums(plain.log_det, _bordered(products[0], plain.gram))
        derivatives = _bordered(np.tensordot(self.chain, products[1:], 1), plain.gram_derivatives)
        information = plain.information if detail == Detail.INFORMATION else None  # With so many columns it is dear.
        return Sums(
            plain.log_det, _bordered(products[0], plain.gram), plain.log_det_derivatives, derivatives, information
        )

    def _dense_sums(self, columns: list[Floats], detail: Detail) -> Sums:
        if any(each.adds_noise_exactly for each in vars(self).get("_gaussians", ())):  # Their factors are at hand.
            pairs = zip(self._gaussians, self._shares, strict=True)
            parts = [gaussian.sums(_own(share, columns[share.layout]), detail) for gaussian, share in pairs]
            return reduce(add, parts).along(self.chain)
        parts = self._for_each_share(partial(_sums, covariance=self.covariance, detail=detail), columns)
        return reduce(add, parts).along(self.chain)

    def meat(self, columns: Floats, with_scores: bool = False) -> Sums | None:
        arranged = self._plan.arrange(columns)
        parts = self._for_each_share(partial(_meat, covariance=self.covariance, with_scores=with_scores), arranged)
        if not any(parts):
            return None
        detail = Detail.VALUE if all(part is None or part.information is None for part in parts) else Detail.INFORMATION
        for k, share in enumerate(self._shares):
            if parts[k] is None:
                plain = _sums(share, arranged[share.layout], self.covariance, detail)
                parts[k] = Sums(0.0, plain.gram, information=plain.information)
        return reduce(add, filter(None, parts)).along(self.chain)

    def _sparse_products(self, projector: sparse.csr_array, columns: list[Floats], detail: Detail) -> Floats:
        """Z' V^-1 [Z, columns], then its derivative along each direction."""
        count, (rows, _) = projector.shape[1], projector.shape
        products = np.zeros((1 + directions_for(self.covariance, detail), count, count + columns[0].shape[2]))
        places, entries = projector.indices.reshape(rows, -1), projector.data.reshape(rows, -1)
        for share in self._shares:
            gaussian, own = share.plan.at(self.covariance, share.noise), columns[share.layout][:, share.which]
            if not any(np.ptp(each[share.rows], axis=1).any() for each in (places, entries)):
                # Z is the same in each replicate, so it need meet only their mean.
                gaussian.add_sparse_products(projector[share.rows[:, 0]], own.mean(axis=1), own.shape[1], products)
                continue
            for replicate, some in enumerate(share.rows.T):
                gaussian.add_sparse_products(projector[some], own[:, replicate], 1, products)
        return products

    def whiten(self, columns: Floats) -> Floats:
        return self._by_share(columns, lambda gaussian, some: gaussian.factor.whiten(some))

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        """A root of V, or its transpose, times the columns. Both have the observations' order."""
        return self.in_row_order(self._by_share(columns, lambda each, some: each.factor.colour(some, transposed)))

    def solve(self, columns: Floats) -> Floats:
        return self.in_row_order(self._by_share(columns, lambda gaussian, some: gaussian.factor.solve(some)))

    def inverse_diagonal(self) -> Floats:
        diagonal = np.empty(len(self._order))
        for share, gaussian in zip(self._shares, self._gaussians, strict=True):
            diagonal[share.rows] = gaussian.factor.inverse_diagonal()[:, None]
        return diagonal

    def inflation(self, white: Floats) -> Floats:
        blocks = spans(white.shape[1], max(4, _VALUES_AT_ONCE // len(white)))
        return np.concatenate([self._inflation(white[:, some]) for some in blocks])

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        return self.kriging_by_rows(columns.__getitem__, columns.shape[1], effect, for_draws)

    def kriging_by_rows(
        self, columns_of: Callable[[Integers], Floats], count: int, effect: str | None, for_draws: bool
    ) -> Kriging:
        """As `kriging`, for columns that are made only for the replicates in which there are targets."""
        blocks, wanted = Blocks(self._plan.effects), [each for each in self.parts if effect in (None, each.effect.name)]
        sources = {
            label: (k, rows)
            for k, share in enumerate(self._shares)
            for rows, label in zip(
                share.rows.T, self._plan.blocks.layouts[share.layout].replicates[share.which], strict=True
            )
        }
        latest: dict[int, Kriging] = {}  # tile after tile of a map has the same replicate

        def krige(targets: Floats) -> Kriged:
            means, variances = np.zeros((len(targets), count)), np.zeros(len(targets))
            labels = blocks.labels(targets)
            labels = np.zeros(len(targets), dtype=np.intp) if labels is None else labels.clip(-1)
            order = np.argsort(labels, kind="stable")
            for some in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if wanted else ():
                if (label := labels[some[0]]) not in sources:
                    variances[some] = sum(part.variance_at(targets[some]) for part in wanted)
                    continue
                if label not in latest:
                    latest.clear()
                    share, rows = self._shares[sources[label][0]], sources[label][1]
                    gaussian = (
                        self._gaussians[0] if len(self._shares) == 1 else share.plan.at(self.covariance, share.noise)
                    )
                    latest[label] = gaussian.kriging(columns_of(rows), effect, for_draws)
                means[some], variances[some] = latest[label](blocks.points(targets[some]))
            return Kriged(means, variances)

        return krige

    def _for_each_share(self, work: Callable[[Share, Floats], Result], columns: list[Floats]) -> list[Result]:
        """A cluster gets whole shares, unless one has most of the rows: its solver then divides the sites."""
        shares, sizes = self._shares, [share.rows.size for share in self._shares]
        own = [columns[share.layout] for share in shares]
        if (workers := current_workers()) is HERE or self._plan.sampling.nodes or 2 * max(sizes) > sum(sizes):
            return _apply(work, shares, own)
        batches = spans(len(shares), -(-len(shares) // workers.tasks))
        owners = self._plan, *(share.noise for share in shares[:1] if share.noise is not None)
        held = workers.remember(lambda: workers.send([shares[some] for some in batches]), *owners)
        sent = workers.remember(lambda: workers.send([own[some] for some in batches]), columns[0], *owners[1:])
        return list(chain.from_iterable(workers.run(partial(_apply, work), held, sent)))

    @cached_property
    def _order(self) -> Integers:
        return np.concatenate([share.rows.ravel() for share in self._shares])

    def _inflation(self, white: Floats) -> Floats:
        parts = np.split(white, np.cumsum([share.rows.size for share in self._shares[:-1]], dtype=int))
        variances = np.zeros(white.shape[1])
        for share, gaussian, part in zip(self._shares, self._gaussians, parts, strict=True):
            root = gaussian.error_root(part.reshape(len(share.rows), -1)).reshape(-1, white.shape[1])
            variances += np.einsum("ij,ij->j", root, root)
        return variances / np.einsum("ij,ij->j", white, white).clip(1e-300)

    def in_row_order(self, columns: Floats) -> Floats:
        reordered = np.empty(columns.shape)
        put_rows(reordered, self._order, columns)
        return reordered

    def _by_share(self, columns: Floats, apply: Callable[[SiteGaussian, Floats], Floats]) -> Floats:
        """Replicates in which the columns are zero need no factor."""
        parts = []
        for share, gaussian in zip(self._shares, self._gaussians, strict=True):
            some = take_rows(columns, share.rows).reshape(len(share.rows), -1)
            parts.append((apply(gaussian, some) if some.any() else some).reshape(share.rows.size, -1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _apply(work: Callable[[Share, Floats], Result], shares: list[Share], columns: list[Floats]) -> list[Result]:
    return list(map(work, shares, columns))


def _bordered(top: Floats, corner: Floats) -> Floats:
    """Symmetric matrices, from their leading rows and the corner that those leave."""
    return np.block([[top], [top[..., top.shape[-2] :].mT, corner]])


def _own(share: Share, columns: Floats) -> Floats:
    """The very same array where it can be, since a cluster knows it by its identity."""
    return columns if share.rows.shape[1] == columns.shape[1] else columns[:, share.which]


def _sums(share: Share, columns: Floats, covariance: Covariance, detail: Detail) -> Sums:
    return share.plan.at(covariance, share.noise).sums(_own(share, columns), detail)


def _meat(share: Share, columns: Floats, covariance: Covariance, with_scores: bool) -> Sums | None:
    return share.plan.at(covariance, share.noise).meat(_own(share, columns), with_scores)
