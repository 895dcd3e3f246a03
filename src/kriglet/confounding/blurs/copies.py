"""The blurred copies of some fields at some targets, held whole or in little memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.threads import parallel_map, spans

_VALUES_AT_ONCE = 50_000

Longer = Callable[[int, Integers, Floats], None]
"""For one field and some of the longer times, counted from the first of them, it fills an array (targets, times)."""


@dataclass(frozen=True)
class Copies:
    """A *compact* set holds the short blurs as offsets from the first, in single precision, whose rounding is far below
    their own errors. It makes the longer blurs anew whenever they are read."""

    held: Floats  # as (fields, targets, times)
    first: Floats | None = None  # of a compact set, as (fields, targets, 1)
    longer: Longer | None = None

    @classmethod
    def of(
        cls, parts: Iterable[Floats], targets: int, is_compact: bool, longer: Longer | None = None, further: int = 0
    ) -> "Copies":
        """From the short blurs of successive targets, as (targets, times, fields), and `further` longer ones."""
        parts, start = iter(parts), 0
        _, times, fields = (head := next(parts)).shape
        first = np.empty((fields, targets, min(times, 1))) if is_compact else None
        held = np.empty((fields, targets, times + further * (not is_compact)), np.float32 if is_compact else float)

        def fill(part: Floats, start: int, some: slice) -> None:
            own, place = part[some].transpose(2, 0, 1), slice(start + some.start, start + some.stop)
            if first is not None:
                first[:, place], own = own[..., :1], own - own[..., :1]
            held[:, place, :times] = own

        for part in chain([head], parts):
            parallel_map(partial(fill, part, start), spans(len(part), 1 + _VALUES_AT_ONCE // max(times * fields, 1)))
            start += len(part)
        if is_compact or longer is None:
            return cls(held, first, longer)
        for field, own in enumerate(held):
            longer(field, np.arange(further), own[:, times:])
        return cls(held)

    def reader(self, fields: slice, times: Integers) -> Callable[[slice], Floats]:
        """For some targets, it gives these fields at these increasing times, as (fields, targets, times)."""
        held, short = self.held[fields], times[times < self.held.shape[2]]
        rest = np.empty((*held.shape[:2], len(times) - len(short)))
        for field, own in enumerate(rest, fields.start) if rest.size and self.longer else ():
            self.longer(field, times[len(short) :] - held.shape[2], own)  # type: ignore[misc]

        def read(some: slice) -> Floats:
            part = held[:, some] if len(short) == held.shape[2] else held[:, some].take(short, axis=2)
            return part if self.first is None else np.concatenate([self.first[fields, some] + part, rest[:, some]], 2)

        return read
