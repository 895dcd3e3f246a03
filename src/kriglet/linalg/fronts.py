"""The tree of dense blocks behind a sparse factor, and passes up and down it (Duff and Reid 1983; Liu 1992).

A front is the lower triangle of a symmetric block, on some columns that are eliminated together and on their
border: the later rows that they touch. It is held in two arrays, a panel and a corner.

    columns  [ panel         ]
    border   [ panel  corner ]
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map

_TASKS = 16  # a subtree with at most one part in so many of the work stays on one thread,
_SMALL_WORK = 1e8  # as does one with fewer operations than this


@dataclass(eq=False)
class Front:
    columns: slice  # these and the border count in the order of elimination
    border: Integers
    entries: Integers  # which of the matrix's values lie in the panel,
    places: Integers  # and where
    children: Sequence[tuple["Front", Integers]] = field(repr=False)  # each with its border's rows in this front

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start

    @property
    def height(self) -> int:
        return self.width + len(self.border)

    @property
    def operations(self) -> float:
        return (self.height**3 - len(self.border) ** 3) / 3


Panels = dict[Front, Floats]


class FrontTree:
    """The fronts that eliminate `groups` in turn, from a matrix with entries at `(rows, columns)`."""

    def __init__(self, groups: Sequence[Integers], rows: Integers, columns: Integers) -> None:
        self.order = np.concatenate(groups)
        self.entry_count = len(rows)
        position = np.argsort(self.order).astype(np.int32)
        rows, columns = position[rows], position[columns]
        self.fronts = _fronts([len(group) for group in groups], np.maximum(rows, columns), np.minimum(rows, columns))
        self._stages = _stages(self.fronts)

    def peak_corner_size(self) -> int:
        """The most numbers that corners hold at once, in a pass up the tree on one thread."""
        held = peak = 0
        for front in (front for stage in self._stages for task in stage for front in task):
            held += len(front.border) ** 2
            peak = max(peak, held)
            held -= sum(len(child.border) ** 2 for child, _ in front.children)
        return peak

    def upward(self, values: Floats, eliminate: Callable[[Front, Floats, Floats], None]) -> Panels:
        """Sum each front from `values` and its children's corners, and let `eliminate` change its panel and corner."""
        if values.shape != (self.entry_count,):
            raise ValueError(f"the pattern has {self.entry_count} entries, but the values have shape {values.shape}")
        panels, corners = Panels(), dict[Front, Floats]()

        def run(task: list[Front]) -> None:
            for front in task:
                panel, corner = np.zeros((front.height, front.width)), np.zeros((len(front.border),) * 2)
                np.add.at(panel.ravel(), front.places, values[front.entries])
                for child, rows in front.children:
                    _add_child(panel, corner, rows, corners.pop(child))
                eliminate(front, panel, corner)
                panels[front], corners[front] = panel, corner

        for stage in self._stages:
            parallel_map(run, stage)
        return panels

    def downward(self, layers: int, complete: Callable[[Front, Floats, Floats], None]) -> Floats:
        """Build symmetric matrices from the last front to the first, and return a row of entries for each.

        `complete` gets stacks of `layers` panels and corners. The corners are known, and it fills in the panels.
        """
        values, known = np.empty((layers, self.entry_count)), dict[Front, Floats]()

        def run(task: list[Front]) -> None:
            for front in reversed(task):
                panels, corners = (
                    np.zeros((layers, front.height, front.width)),
                    known.pop(front, np.empty((layers, 0, 0))),
                )
                complete(front, panels, corners)
                values[:, front.entries] = panels.reshape(layers, -1)[:, front.places]
                for child, rows in front.children:
                    known[child] = np.empty((layers, len(rows), len(rows)))
                    for panel, corner, part in zip(panels, corners, known[child], strict=True):
                        _copy_to_child(panel, corner, rows, part)

        for stage in reversed(self._stages):
            parallel_map(run, stage)
        return values


def _fronts(widths: list[int], rows: Integers, columns: Integers) -> list[Front]:
    owner = np.repeat(np.arange(len(widths), dtype=np.min_scalar_type(len(widths))), widths)
    by_owner = np.argsort(owner[columns], kind="stable")
    shares = np.split(by_owner, np.cumsum(np.bincount(owner[columns], minlength=len(widths)))[:-1])
    children: list[list[Front]] = [[] for _ in widths]
    local = np.empty(len(owner), dtype=np.int64)
    fronts, start = [], 0
    for width, entries, below in zip(widths, shares, children, strict=True):
        own_rows, stop = rows[entries], start + width
        touched = np.concatenate([own_rows, *(child.border for child in below)])
        touched = np.sort(touched[touched >= stop])
        border = touched[np.diff(touched, prepend=-1) > 0]
        local[start:stop], local[border] = np.arange(width), np.arange(width, width + len(border))
        places = local[own_rows] * width + (columns[entries] - start)
        links = [(child, local[child.border]) for child in below]
        fronts.append(Front(slice(start, stop), border, entries, places, links))
        if len(border):
            children[owner[border[0]]].append(fronts[-1])
        start = stop
    return fronts


def _stages(fronts: list[Front]) -> list[list[list[Front]]]:
    """Stages of tasks that can run side by side: first whole subtrees, then single fronts by their height."""
    limit = max(sum(front.operations for front in fronts) / _TASKS, _SMALL_WORK)
    work, stage_of = dict[Front, float](), dict[Front, int]()
    for front in fronts:
        work[front] = front.operations + sum(work[child] for child, _ in front.children)
        latest = max((stage_of[child] for child, _ in front.children), default=0)
        stage_of[front] = latest + 1 if work[front] > limit else 0

    stages: list[list[list[Front]]] = [[] for _ in range(max(stage_of.values()) + 1)]
    task_of: dict[Front, list[Front]] = {}
    for front in reversed(fronts):
        if front not in task_of:
            task_of[front] = []
            stages[stage_of[front]].append(task_of[front])
        task_of[front].append(front)
        if not stage_of[front]:
            task_of.update((child, task_of[front]) for child, _ in front.children)
    return [[task[::-1] for task in stage] for stage in stages]


@compiled
def _add_child(panel: Floats, corner: Floats, rows: Integers, child: Floats) -> None:
    width = panel.shape[1]
    for i, row in enumerate(rows):
        for j in range(i + 1):
            if rows[j] < width:
                panel[row, np.uint64(rows[j])] += child[i, j]
            else:
                corner[np.uint64(row - width), np.uint64(rows[j] - width)] += child[i, j]


@compiled
def _copy_to_child(panel: Floats, corner: Floats, rows: Integers, child: Floats) -> None:
    width = panel.shape[1]
    for i, row in enumerate(rows):
        for j in range(i + 1):
            if rows[j] < width:
                child[i, j] = panel[row, np.uint64(rows[j])]
            else:
                child[i, j] = corner[np.uint64(row - width), np.uint64(rows[j] - width)]
