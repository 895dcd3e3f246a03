"""CF grid mappings as reference systems, and back. A system always has the unit of the axes that it describes."""

import math
import re
import warnings
from collections.abc import Hashable
from typing import Any

import xarray as xr
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import ProjError

from kriglet.errors import InputError
from kriglet.io.rasters.coordinates import Pair, in_degrees
from kriglet.io.rasters.crs import full_turn
from kriglet.io.rasters.decoding import source_file

GRID_MAPPING = "spatial_ref"  # This is the name that rioxarray looks for.
_AS_WKT = {"crs_wkt", "spatial_ref"}
_FALSE_ORIGIN = re.compile("easting|northing", re.IGNORECASE)
_SAME_UNIT = 1e-5  # Files say "feet" for the US survey foot too, which is 2 millionths longer.


def mappings_in(dataset: xr.Dataset) -> list[Hashable]:
    return [name for name, each in dataset.variables.items() if {*_AS_WKT, "grid_mapping_name"} & set(each.attrs)]


def mapping_name(dataset: xr.Dataset, x: Hashable) -> Hashable | None:
    """The grid mapping that a variable names for the axis `x`, or else the only one there is."""
    for variable in dataset.values():
        if named := variable.attrs.get("grid_mapping") or variable.encoding.get("grid_mapping"):
            # The long form lists several, each with its coordinates: "osgb: x y wgs84: lat lon".
            listed = re.findall(r"(\S+):([^:]*)(?!\S)", named)
            return next((name for name, axes in listed if x in axes.split()), named.partition(":")[0])
    present = mappings_in(dataset)
    return GRID_MAPPING if GRID_MAPPING in present else present[0] if len(present) == 1 else None


def mapping_parameters(dataset: xr.Dataset, x: Hashable) -> dict[Any, Any] | None:
    """The attributes of the grid mapping: empty if there is none, and None if one is named but cannot be found."""
    if (name := mapping_name(dataset, x)) is None:
        return {}
    if name in dataset.variables:
        return dataset[name].attrs
    # Taking one variable from a dataset leaves the grid mapping behind.
    with source_file(dataset[x]) as file:
        return file[name].attrs
    return None


def declared_crs(dataset: xr.Dataset, axes: Pair) -> CRS | None:
    """The system of the grid mapping, in the unit of the axes."""
    parameters = mapping_parameters(dataset, axes[0]) or {}
    if not {*_AS_WKT, "grid_mapping_name"} & set(parameters):
        return None
    try:
        crs = CRS.from_cf(parameters)
    except (KeyError, ProjError) as error:
        name = mapping_name(dataset, axes[0])
        raise InputError(f"The grid mapping {name!r} does not define a reference system: {error}") from error
    if not crs.is_projected:
        return crs
    x, y = (dataset[axis] for axis in axes)
    if in_degrees(x) and in_degrees(y) and str(x.attrs.get("units", "degree")).startswith("degree"):
        return crs.geodetic_crs
    own = crs.axis_info[0].unit_conversion_factor
    metres, across = (_metres_in_unit(axis, parameters) for axis in (x, y))
    if metres and across and metres != across:
        raise InputError(f"The axes {x.name!r} and {y.name!r} are in different units. Convert one to the other's.")
    if not (metres := metres or across) or math.isclose(metres, own, rel_tol=_SAME_UNIT):
        return crs
    name = str(x.attrs.get("units") or y.attrs["units"])
    unit = {"type": "LinearUnit", "name": name, "conversion_factor": metres}
    return CRS(CRS(_in_unit(crs.to_json_dict(), unit, is_wkt=bool(_AS_WKT & set(parameters)))).to_wkt())


def as_cf(crs: CRS) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
    """The attributes of a grid mapping, and those of its axes under "X" and "Y"."""
    axes = {each.get("axis", ""): each for each in crs.cs_to_cf()}
    if crs.geodetic_crs and full_turn(crs.geodetic_crs) != 360:
        # CF's angles are degrees, and pyproj would pass grads off as such.
        unit = {"units": crs.axis_info[0].unit_name} if crs.is_geographic else {}
        return {"crs_wkt": crs.to_wkt()}, {kind: attrs | unit for kind, attrs in axes.items()}
    with warnings.catch_warnings(action="ignore"):  # It warns of parameters that only the WKT among them can hold.
        return crs.to_cf(), axes


def _metres_in_unit(axis: xr.DataArray, parameters: dict[Any, Any]) -> float | None:
    """The length of a projected axis's unit, if it states one."""
    stated = str(axis.attrs.get("units", "")).strip()
    if stated.lower() in ("", "1", "unknown"):
        return None
    words = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?)?\s*(.*?)s?", stated.lower().replace("_", " "))
    count, name = (words[1] or 1, words[2].replace("meter", "metre").replace("feet", "foot")) if words else (1, "")
    known = {"foot u": 1200 / 3937, "international foot": 0.3048}  # These are ESRI's Foot_US, and UDUNITS's name.
    for unit in get_units_map(auth_name="EPSG", category="linear").values():
        known |= dict.fromkeys([unit.name.lower(), unit.proj_short_name or unit.name], unit.conv_factor)
    if height := parameters.get("perspective_point_height"):  # A geostationary satellite's axes are scanning angles.
        known |= {"rad": float(height), "radian": float(height), "microradian": float(height) / 1e6}
    if name not in known:
        raise InputError(f"The projected axis {axis.name!r} has the units {stated!r}, which are not a known length.")
    return float(count) * known[name]


def _in_unit(system: dict[str, Any], unit: dict[str, Any], is_wkt: bool) -> dict[str, Any]:
    """A PROJJSON system with its axes and false origin in another unit.

    WKT gives the false origin a unit of its own. CF's parameters are in that of the axes, though pyproj assumes metres.
    """
    system = {key: value for key, value in system.items() if key not in ("id", "ids")}
    if "source_crs" in system:
        return system | {"source_crs": _in_unit(system["source_crs"], unit, is_wkt)}
    if "components" in system:
        return system | {"components": [_in_unit(system["components"][0], unit, is_wkt), *system["components"][1:]]}
    for axis in system["coordinate_system"]["axis"][:2]:
        axis["unit"] = unit
    system["coordinate_system"].pop("id", None)
    system["conversion"].pop("id", None)
    for parameter in system["conversion"].get("parameters", []):
        if _FALSE_ORIGIN.search(parameter["name"]):
            if is_wkt:
                metres = 1 if parameter["unit"] == "metre" else parameter["unit"]["conversion_factor"]
                parameter["value"] *= metres / unit["conversion_factor"]
            parameter["unit"] = unit
    return system | {"name": f"{system['name']}, in {unit['name']}"}
