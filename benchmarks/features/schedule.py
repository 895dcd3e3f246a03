"""Which cells are measured, and in what order. A run that is cut short should already have the most telling ones."""

from typing import NamedTuple

from features.catalogue import Feature

INTERFACES = ("python", "command")


class Cell(NamedTuple):
    feature: Feature
    interface: str
    layout: str
    covariates: int
    rows: int

    @property
    def key(self):
        return self.feature.name, *self[1:]

    def at(self, rows):
        return self._replace(rows=rows)


def cells(features, interfaces, variants_of, seconds):
    """Each feature gets all its variants at the smaller sizes, and only the slowest of them at the largest.

    A command does the same computing as the call, so it gets the first variant alone, at the two larger sizes.
    `seconds` gives the time of a cell that has been yielded.
    """
    first, others, commands = [], [], []
    for feature in features:
        smaller, (base, *rest) = feature.sizes[:-1], variants_of(feature)
        if "python" in interfaces:
            first += [Cell(feature, "python", *base, rows) for rows in smaller]
            others += [Cell(feature, "python", *variant, rows) for variant in rest for rows in smaller]
        if "command" in interfaces and feature.command:
            commands.append(Cell(feature, "command", *base, smaller[-1]))
    # The smallest come first, and load the kernels. Fits come before the features that start from them.
    yield from sorted(first, key=lambda cell: cell.rows)
    yield from sorted(others, key=lambda cell: cell.rows)
    yield from commands

    slowest = {cell.feature: cell for cell in sorted([*first, *others], key=lambda cell: (cell.rows, seconds(cell)))}
    for group in ([slowest[each] for each in features if each in slowest], commands):
        largest = [cell.at(cell.feature.sizes[-1]) for cell in group]
        yield from sorted(largest, key=lambda cell: cell.rows)
