"""How parameters are named. A process is described wholly by its parameters' names and values.

- `variance`, `range`, `smoothness`, `time_range`: of a component, with the suffix `_1`, `_2`, ... in a sum. A Wendland
  has a `support` in place of the `range`, and a `mu` if one was given.
  An autoregression has a `variance` and, unless it is intrinsic, a `car_dependence` or a `sar_dependence`.
- `stretch_axes`, `stretch_diagonals`, `stretch_vertical`: the anisotropy that all components share.
- `variance_by:COLUMN`, `range_by:COLUMN`: the factor for one standard deviation of a covariate.
- `nugget`.
- The prefix `persistent_` marks those of the part that all replicates or times share.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeVar

Value = TypeVar("Value")

PERSISTENT = "persistent_"
DEPENDENCES = {"car_dependence": "CAR", "sar_dependence": "SAR"}
OF_COMPONENT = ("variance", *DEPENDENCES, "range", "support", "smoothness", "mu", "time_range")
_NAME = re.compile(rf"(?:{PERSISTENT})?(stretch|[a-z_]*?[a-z])(?:_axes|_diagonals|_vertical|_\d+|:.*)?", re.DOTALL)


def kind_of(name: str) -> str:
    """'range' for 'range_2' and 'persistent_range'; 'variance_by' for 'variance_by:elevation'."""
    match = _NAME.fullmatch(name)
    return match[1] if match else ""


def suffixes(names: Iterable[str]) -> list[str]:
    """Each component's suffix, not counting the persistent part."""
    return [name.removeprefix("variance") for name in names if re.fullmatch(r"variance(_\d+)?", name)]


def numbered(count: int) -> list[str]:
    return [""] if count == 1 else [f"_{k + 1}" for k in range(count)]


def persistent_part(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name.removeprefix(PERSISTENT): value for name, value in values.items() if name.startswith(PERSISTENT)}


def own_part(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if not name.startswith(PERSISTENT)}


def describe(names: Iterable[str]) -> str:
    """The structure in words, as in '2 Matérn components, anisotropic'."""
    names = list(names)
    families = Counter(_family(names, suffix) for suffix in suffixes(names))
    counted = [f"{count} {family} components" if count > 1 else f"one {family}" for family, count in families.items()]
    words = {
        " and ".join(counted): True,
        "anisotropic": "stretch_axes" in names,
        "with a vertical ratio": "stretch_vertical" in names and "stretch_axes" not in names,
        "non-stationary": any(":" in name for name in names),
        "with a persistent part": any(name.startswith(PERSISTENT) for name in names),
    }
    return ", ".join(word for word, applies in words.items() if applies)


def _family(names: list[str], suffix: str) -> str:
    marks = {"range": "Matérn", "support": "Wendland", **DEPENDENCES}
    return next((family for mark, family in marks.items() if mark + suffix in names), "intrinsic CAR")
