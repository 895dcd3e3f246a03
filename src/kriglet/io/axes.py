"""What the names of coordinate columns say about them, and how longitudes are written."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from kriglet.arrays import Floats
from kriglet.errors import InputError

# These are searched for among a name's words, in small letters and without accents.
_LONGITUDE = re.compile(
    r"longitud(?!inal)|\b(decimal|dec|gps|intpt|x)?(lon|long|lng)(s|dd|deg|dec|num|wgs)?\b"
    r"|lae?ngengrad|lengtegraad|lengdegrad|pituusaste|boylam|bujur|долгота|довгота|经度|經度|経度|경도"
)
_LATITUDE = re.compile(
    r"latitud(?!inal)|\b(decimal|dec|gps|intpt|y|x)?lat(s|dd|deg|dec|num|wgs)?\b"
    r"|breitengrad|breedtegraad|breddegrad|leveysaste|enlem|lintang|широта|纬度|緯度|위도"
)
_EASTING = re.compile(r"(.*[\W_])?(x|east|easting)([\W_].*)?", re.IGNORECASE)
_NORTHING = re.compile(r"(.*[\W_])?(y|north|northing)([\W_].*)?", re.IGNORECASE)


def names_degrees(names: Sequence[str]) -> bool:
    return all(any(pattern.search(_words(name)) for name in names) for pattern in (_LONGITUDE, _LATITUDE))


def east_and_north(names: Sequence[str]) -> tuple[str, str]:
    """Two coordinates in the order given, unless their names show that north comes first."""
    if len(names) != 2:
        raise InputError(f"A raster needs two coordinates, east and north; got {', '.join(names)}.")
    first, second = names
    if _LATITUDE.search(_words(first)) or _LONGITUDE.search(_words(second)):
        return second, first
    return (second, first) if _NORTHING.fullmatch(first) and _EASTING.fullmatch(second) else (first, second)


def _words(name: str) -> str:
    """'startLon2' as 'start lon'."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", letters)).casefold()


def wrapped(longitudes: Floats, west: float, turn: float = 360) -> Floats:
    """The same meridians, within one turn east of `west`. Those already there keep every digit."""
    return longitudes - turn * np.floor((longitudes - west) / turn)
