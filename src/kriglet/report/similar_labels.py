"""Levels that were kept apart, though one may be a mistyping of the other."""

import re
import unicodedata
from collections.abc import Iterator

from kriglet.formula.design_info import DesignInfo
from kriglet.io.naming import listing

# Between digits a space or a point means something: plot "1 11" is not plot "11 1".
_SPACING = re.compile(r"(?<!\d)[\s.]|[\s.](?!\d)")


def similar_label_notes(info: DesignInfo) -> Iterator[str]:
    for name, levels in (*info.learned.levels.items(), (info.replicate, info.replicate_labels)):
        alike: dict[str, list[str]] = {}
        for level in levels:
            if isinstance(level, str):
                alike.setdefault(_SPACING.sub("", unicodedata.normalize("NFKC", level)), []).append(repr(level))
        if groups := [" beside ".join(group) for group in alike.values() if len(group) > 1]:
            yield f"{name} has {listing(groups)} as different levels. If they mean the same, spell them alike."
