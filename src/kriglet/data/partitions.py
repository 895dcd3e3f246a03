"""A folder of Parquet files as one table in parts, such as Dask, Spark or DuckDB write."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kriglet.data.layers import read_parquet, require_libraries
from kriglet.data.tables import reported_reading
from kriglet.errors import InputError


@dataclass(frozen=True)
class Partition:
    folder: Path
    name: Path  # within the folder
    keys: dict[str, Any]  # the columns that its path spells, as in year=1995/part.parquet

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def read(self) -> pd.DataFrame:
        with reported_reading(self.path):
            return read_parquet(self.path).assign(**self.keys)


def list_partitions(folder: str | os.PathLike[str]) -> list[Partition]:
    require_libraries(".parquet")
    import pyarrow as pa
    from pyarrow import dataset

    root = Path(folder).expanduser().resolve()
    with reported_reading(root):
        try:
            files = list(dataset.dataset(root, format="parquet", partitioning="hive").get_fragments())
        except pa.ArrowException as error:
            raise InputError(f"A file in it is damaged, or is not Parquet ({error}).") from error
        if not files:
            raise InputError("The folder has no Parquet files.")
    return [
        Partition(root, Path(file.path).relative_to(root), dataset.get_partition_keys(file.partition_expression))
        for file in files
    ]
