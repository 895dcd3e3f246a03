"""Areas, and which of them are neighbours."""

import os
import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from kriglet.arguments import check_choice, check_number
from kriglet.arrays import Floats, Integers
from kriglet.domains.finite_elements.element_domain import reading_state
from kriglet.domains.finite_elements.elements import DescribeRows
from kriglet.domains.geometry.features import read_features, saved_system
from kriglet.domains.geometry.polylines import as_points
from kriglet.domains.lattice.areas import Areas
from kriglet.domains.lattice.contiguity import Rule, touching, usual_tolerance
from kriglet.domains.lattice.neighbour_files import names_neighbour_file, read_neighbours
from kriglet.errors import InputError
from kriglet.io.axes import east_and_north, names_degrees
from kriglet.io.inputs import Inputs, inputs_of
from kriglet.io.naming import describe_rows, folded, listing
from kriglet.io.sources import as_table
from kriglet.io.tables.cells import is_number
from kriglet.io.tables.levels import level_codes
from kriglet.io.tables.reading import Reading

Id = int | float | str

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d*)(\.0*)?")


class Lattice:
    """Areas with neighbours. `pairs` is two columns of ids, as an array, a frame or the path of a table.
    It may also be a GAL or GWT file.

    A pair may be listed once or in both directions. `ids` lists every area, and is needed when some have no neighbour.
    `positions` has two coordinates for each of `ids`, which maps and blocks for cross-validation need.
    """

    positions: Floats | None = None
    polygons: Areas | None = None
    geographic = False
    """Whether the positions are longitude and latitude."""
    crs: str | None = None
    """That of the polygons, if their source stated one."""
    inputs: Inputs = ()
    """The files that it was read from."""

    def __init__(self, pairs: Any, ids: Any = None, *, positions: Any = None, encoding: str | None = None) -> None:
        if positions is not None and ids is None:
            raise InputError("positions needs ids, to say which area each row is.")
        self.inputs, stated, reading = inputs_of(pairs), None, Reading.of(None, encoding)
        if names_neighbour_file(pairs):
            table, in_file, stated = read_neighbours(pairs, reading)
            ids = in_file if ids is None else ids
        else:
            table = _pair_table(pairs, reading)
        if (blank := table.isna().any(axis=1).to_numpy()).any():
            raise InputError(f"The pairs lack an id in {describe_rows(table.index, blank)}.")
        listed = pd.Series(table.to_numpy(dtype=object).ravel())
        if ids is None:
            ids = sorted(set(map(_plain_id, listed.unique())), key=lambda id: (isinstance(id, str), id))
            if stated is not None and stated != len(ids):
                hint = " Give all with ids (--ids), including those without neighbours." * (stated > len(ids))
                raise InputError(f"{pairs} states {stated:,} areas, but its pairs name {len(ids):,}.{hint}")
        self.ids = _checked_ids(ids)
        if positions is not None:
            self.positions, self.geographic = _checked_positions(positions, len(self.ids))
        ends = self.index_of(listed, lambda some: f"{describe_rows(table.index, np.unique(some // 2))} of the pairs")
        self.adjacency, self.repairs = _adjacency(ends.reshape(-1, 2), self.ids)

    @classmethod
    def from_polygons(
        cls, source: Any, id: str | None = None, rule: Rule = "queen", tolerance: float | None = None
    ) -> Self:
        """Neighbours share a point ("queen") or a stretch of border ("rook").

        `id` names the property that holds the ids. By default it is "id", or else the features count from 0.
        `tolerance` is the widest gap that counts as a sliver, in the units of the polygons' coordinates.
        """
        check_choice("rule", rule, Rule)
        if tolerance is not None:
            check_number("tolerance", tolerance, 0)
        features = read_features(source)
        areas = Areas.of(features.polygons())
        if id is None and not ("id" in features.properties and features.properties["id"].notna().any()):
            ids: Any = range(len(features.geometries))
        else:
            try:
                ids = as_table(features.properties, [id or "id"], labels=[id or "id"]).iloc[:, 0]
            except InputError as error:
                raise InputError(f"The polygons need a property with the areas' ids. {error}") from error
        tolerance = usual_tolerance(features.geometries) if tolerance is None else tolerance
        pairs, had_gap = touching(features.geometries, rule, tolerance)
        lattice = cls._of(ids, pairs, features.centroids())
        if had_gap.any():
            named = listing(f"({lattice.ids[i]}, {lattice.ids[j]})" for i, j in pairs[had_gap])
            lattice.repairs += (f"Gaps of up to {tolerance:.2g} between polygons were taken for slivers: {named}.",)
        lattice.inputs, lattice.crs = inputs_of(source), features.crs
        lattice.polygons, lattice.geographic = areas, bool(features.geographic)
        return lattice

    def __repr__(self) -> str:
        return f"<Lattice: {self.describe()}>"

    def index_of(self, ids: Any, describe: DescribeRows) -> Integers:
        """Each id's position in `self.ids`."""
        column = pd.Series(np.asarray(ids, dtype=object).ravel())
        index = level_codes(column, self.ids)
        if (unknown := index < 0).any():
            raise InputError(
                f"The lattice has no area {listing(repr(_plain_id(id)) for id in column[unknown].unique())}, named in "
                f"{describe(np.flatnonzero(unknown))}. Lattice(pairs, ids), or --ids, takes the list of all areas, "
                "including those without neighbours."
            )
        return index

    def describe(self) -> str:
        alone = np.count_nonzero(np.diff(self.adjacency.indptr) == 0)
        islands = f", {alone:,} without neighbours" if alone else ""
        return f"a lattice of {len(self.ids):,} areas with {self.adjacency.nnz // 2:,} pairs of neighbours{islands}"

    def to_state(self) -> dict[str, Any]:
        """A flat mapping of JSON values and arrays."""
        pairs = np.column_stack(sparse.triu(self.adjacency).nonzero())
        state = {"ids": list(self.ids), "pairs": pairs, "positions": self.positions, "repairs": list(self.repairs)}
        state |= {"geographic": self.geographic} | ({"crs": self.crs} if self.crs else {})
        return state | (self.polygons.to_state() if self.polygons else {})

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        with reading_state():
            pairs, positions = np.asarray(state["pairs"]).astype(np.intp, casting="safe"), state["positions"]
            if positions is not None:
                positions = as_points(positions, "The positions", (2,)).reshape(len(state["ids"]), 2)
            lattice = cls._of(state["ids"], pairs, positions)
            lattice.repairs = tuple(map(str, state["repairs"]))
            lattice.geographic, lattice.crs = bool(state.get("geographic")), saved_system(state)
            lattice.polygons = Areas.from_state(state, len(lattice.ids)) if "points" in state else None
            return lattice

    @classmethod
    def _of(cls, ids: Any, pairs: Integers, positions: Floats | None) -> Self:
        """From pairs of positions among the ids."""
        lattice = cls.__new__(cls)
        lattice.ids, lattice.positions = _checked_ids(ids), positions
        lattice.adjacency, lattice.repairs = _adjacency(pairs, lattice.ids)
        return lattice


def _plain_id(value: Any) -> Id:
    """1 for 1, 1.0 and "1". Codes such as "01001" keep their spelling."""
    text = str(value).strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    return float(value) if isinstance(value, float) else text


def _checked_positions(positions: Any, count: int) -> tuple[Floats, bool]:
    """East and north, and whether a frame names them as degrees."""
    points = as_points(positions, "The positions", (2,))
    if len(points) != count:
        raise InputError(f"There are {count:,} ids, but {len(points):,} positions.")
    names = list(map(str, getattr(positions, "columns", "xy")))
    return points if east_and_north(names)[0] == names[0] else points[:, ::-1], names_degrees(names)


def _checked_ids(ids: Any) -> tuple[Id, ...]:
    if hasattr(ids, "columns") or (isinstance(ids, np.ndarray) and ids.ndim > 1):
        if ids.shape[1:] != (1,):
            raise InputError(f"ids must be one column, such as table['id']; got the shape {ids.shape}.")
        ids = np.asarray(ids, dtype=object).ravel()
    if not pd.api.types.is_list_like(ids) or not len(given := pd.Series(list(ids), dtype=object)):
        raise InputError("A lattice needs areas: pairs of neighbours, and optionally a list of all ids.")
    if (missing := given.isna().to_numpy()).any():
        raise InputError(f"The id of area {listing(np.flatnonzero(missing))} (counting from 0) is missing.")
    plain = pd.Index(list(map(_plain_id, given)), dtype=object)
    if plain.has_duplicates:
        raise InputError(f"More than one area has the id {listing(map(repr, plain[plain.duplicated()].unique()))}.")
    return tuple(plain)


def _pair_table(pairs: Any, reading: Reading) -> pd.DataFrame:
    if isinstance(pairs, str | os.PathLike):
        table = as_table(pairs, [], optional=["from", "to"], keep_others=True, reading=reading).replace("", None)
        if all(map(is_number, table.columns)):
            raise InputError(f"{pairs} needs a first line that names its columns, such as from,to.")
    elif isinstance(pairs, Mapping) or hasattr(pairs, "columns"):
        table = as_table(pairs, [], keep_others=True)
    elif sparse.issparse(pairs):
        raise InputError("For an adjacency matrix W, pass Lattice(np.transpose(W.nonzero()), range(W.shape[0])).")
    elif pd.api.types.is_list_like(pairs):
        is_table = isinstance(pairs, np.ndarray) and pairs.ndim == 2
        rows = pairs if is_table else [list(row) if pd.api.types.is_list_like(row) else [row] for row in pairs]
        if not is_table and len({len(row) for row in rows}) > 1:
            uneven = [k for k, row in enumerate(rows) if len(row) != 2]
            raise InputError(f"A pair is two ids, unlike those in {describe_rows(pd.RangeIndex(len(rows)), uneven)}.")
        table = pd.DataFrame(rows, dtype=object) if len(rows) else pd.DataFrame(columns=["from", "to"])
    else:
        raise InputError(f"The pairs must be an array, a frame or a path, not {type(pairs).__name__}.")
    named = [name for name in table.columns if folded(name) in ("from", "to")]
    if len(named) != 2 and table.shape[1] != 2:
        raise InputError(f"The pairs need two columns of ids, or columns 'from' and 'to'; got {table.shape[1]}.")
    return table[named] if len(named) == 2 else table


def _adjacency(pairs: Integers, ids: tuple[Id, ...]) -> tuple[sparse.csr_array, tuple[str, ...]]:
    def named(matrix: sparse.csr_array) -> str:
        return listing(f"({ids[i]}, {ids[j]})" for i, j in zip(*matrix.nonzero(), strict=True))

    own = pairs[:, 0] == pairs[:, 1]
    counts = sparse.csr_array((np.ones(np.count_nonzero(~own)), tuple(pairs[~own].T)), shape=(len(ids),) * 2)
    listed = counts > 0
    one_sided = listed > listed.T
    repairs = []
    if own.any():
        repairs.append(f"An area is not its own neighbour: {listing(ids[i] for i in np.unique(pairs[own]))}.")
    if (repeated := counts > 1).nnz:
        repairs.append(f"Repeated pairs count once: {named(repeated)}.")
    if 0 < one_sided.nnz < listed.nnz:
        repairs.append(f"Pairs listed in one direction only, unlike the others, were made mutual: {named(one_sided)}.")
    return sparse.csr_array(listed + listed.T, dtype=float), tuple(repairs)
