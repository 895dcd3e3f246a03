"""A folder of Parquet files as one table in parts, such as Dask, Spark, polars or DuckDB write.

Each file is read by itself. Arrow would force the first file's types on the rest, and refuses a key that is missing
or that the files hold too.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.io.vectors.layers import check_size_of_parquet, read_parquet, require_libraries

_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True)
class Partition:
    folder: Path
    name: Path  # within the folder
    keys: Mapping[str, pd.Categorical]  # the one value of each column that its path spells, as in year=1995/0.parquet

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def with_keys(self, stored: pd.DataFrame) -> pd.DataFrame:
        """A column that the file holds is better than its spelling in the path."""
        return stored.assign(**{name: key.repeat(len(stored)) for name, key in self.keys.items() if name not in stored})


def list_partitions(folder: Path) -> list[Partition]:
    require_libraries(".parquet")
    import pyarrow as pa
    from pyarrow import dataset

    root = folder.expanduser().resolve()
    names = [Path(file).relative_to(root) for file in dataset.dataset(root, pa.schema([]), "parquet").files]
    if not names:
        raise InputError("The folder has no Parquet files.")
    spelled = [_spelled_keys(name) for name in names]
    keys = {key: _categories([each.get(key) for each in spelled]) for key in dict.fromkeys(chain(*spelled))}
    return [Partition(root, name, {key: values[[k]] for key, values in keys.items()}) for k, name in enumerate(names)]


def read_folder(folder: Path) -> pd.DataFrame:
    partitions = list_partitions(folder)
    check_size_of_parquet({f"Its file {each.name}": each.path for each in partitions})
    tables = [each.with_keys(read_parquet(each.path)) for each in partitions]
    try:  # The types of a file without rows mean nothing.
        return pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)
    except ValueError as error:  # such as geometries in different reference systems
        raise InputError(f"Its files do not make one table ({error}).") from error


def _spelled_keys(name: Path) -> dict[str, str]:
    parts = (part.partition("=") for part in name.parent.parts)
    return {unquote(key): unquote(value) for key, sign, value in parts if sign}


def _categories(spellings: list[str | None]) -> pd.Categorical:
    texts = [None if text == _MISSING_KEY else text for text in spellings]
    if all(text is None or _WHOLE_NUMBER.fullmatch(text) for text in texts):
        return pd.Categorical(np.array([None if text is None else int(text) for text in texts], dtype=object))
    return pd.Categorical(texts)
