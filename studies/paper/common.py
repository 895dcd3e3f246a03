"""What the reproductions of the paper share: their stand-in for its sites, and their output."""

from collections.abc import Iterable, Sequence

import numpy as np

# The paper's 620 sites are not published with it. These are as many, half a degree apart.
GRID = np.array([(x, y) for x in range(31) for y in range(20)]) / 2


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
