"""Adding a sheet to a workbook, or replacing one.

A workbook is a zip file with a part for each sheet, chart and picture. Libraries that load and save it drop the parts
that they do not know. Here every part is copied as it is, except the few that list the sheets and styles.
"""

import io
import posixpath
import re
import shutil
import zipfile
from itertools import count
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.tables.workbook_writing import workbook_bytes

_BOOK, _LINKS, _TYPES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "[Content_Types].xml"
_SPREADSHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_SHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")
_DAY_FORMAT, _MOMENT_FORMAT = "14", "22"  # Every spreadsheet has these built in.


def put_sheet(frame: pd.DataFrame, name: str, target: Path, draft: Path) -> None:
    """Make `draft` a copy of the workbook `target`, with this sheet added or replaced."""
    try:
        with zipfile.ZipFile(target) as archive:
            book = _Workbook(archive)
            book.put(frame, name)
            book.save(draft)
    except InputError as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    except (KeyError, IndexError, ExpatError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot write {target}: it is damaged or unusually built. Choose another file.") from error


class _Workbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._edited: dict[str, Any] = {}
        self._dropped: set[str] = set()
        if self._root(_BOOK).namespaceURI != _SPREADSHEET:
            raise InputError("it is in the Strict format. Save it as an ordinary workbook, or choose another file.")
        if any(name.startswith("_xmlsignatures/") for name in archive.namelist()):
            raise InputError("a new sheet would void its digital signature. Choose another file.")

    def put(self, frame: pd.DataFrame, name: str) -> None:
        listed = [each for each in self._all(_BOOK, "sheet") if each.getAttribute("name") == name]
        part = self._clear_sheet(listed[0]) if listed else self._list_sheet(name)
        from_1904 = any(each.getAttribute("date1904") in ("1", "true") for each in self._all(_BOOK, "workbookPr"))
        self._edited[part] = self._adopt_sheet(workbook_bytes(frame, name, from_1904))

    def save(self, draft: Path) -> None:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as copy:
            for name in dict.fromkeys([*self._archive.namelist(), *self._edited]):
                if (part := self._edited.get(name)) is not None:
                    copy.writestr(name, part if isinstance(part, bytes) else part.toxml("UTF-8"))
                elif name not in self._dropped:
                    is_large = self._archive.getinfo(name).file_size > zipfile.ZIP64_LIMIT // 2
                    with self._archive.open(name) as old, copy.open(name, "w", force_zip64=is_large) as new:
                        shutil.copyfileobj(old, new)

    def _list_sheet(self, name: str) -> str:
        """Enter a new sheet in the three lists, and return the name of its part."""
        parts = {each.lower() for each in self._archive.namelist()}
        part = next(each for k in count(1) if (each := f"xl/worksheets/sheet{k}.xml") not in parts)
        links = {each.getAttribute("Id") for each in self._all(_LINKS, "Relationship")}
        link = next(each for k in count(1) if (each := f"rId{k}") not in links)
        number = 1 + max(int(each.getAttribute("sheetId")) for each in self._all(_BOOK, "sheet"))
        _append(self._root(_TYPES), "Override", {"PartName": f"/{part}", "ContentType": _SHEET_TYPE})
        relationship = {"Id": link, "Type": f"{_RELATIONS}/worksheet", "Target": part.removeprefix("xl/")}
        _append(self._root(_LINKS), "Relationship", relationship)
        entry = {"xmlns:r": _RELATIONS, "name": name, "sheetId": str(number), "r:id": link}
        _append(self._all(_BOOK, "sheets")[0], "sheet", entry)
        return part

    def _clear_sheet(self, entry: Any) -> str:
        """Remove what describes the sheet's old cells, and return the name of its part."""
        links = {link.getAttribute("Id"): link for link in self._links("worksheet")}
        if (link := links.get(entry.getAttributeNS(_RELATIONS, "id"))) is None:
            raise InputError(f"{entry.getAttribute('name')!r} is not a sheet of cells. Choose another name for it.")
        folder, file = posixpath.split(part := _part_of(link))
        if (own_links := f"{folder}/_rels/{file}.rels") in self._archive.namelist():
            if re.search(rb"relationships/(table|pivotTable)\b", self._archive.read(own_links)):
                raise InputError(
                    f"the sheet {entry.getAttribute('name')!r} has a table or pivot table, on which others may depend. "
                    "Choose another name for the sheet."
                )
            self._dropped.add(own_links)
        self._recalculate_on_opening()
        return part

    def _recalculate_on_opening(self) -> None:
        """Other sheets keep the results of their formulas, which may have come from the old cells."""
        for link in self._links("calcChain"):
            self._dropped.add(part := _part_of(link))
            for each in [link, *(e for e in self._all(_TYPES, "Override") if e.getAttribute("PartName") == f"/{part}")]:
                each.parentNode.removeChild(each)
        if not self._all(_BOOK, "calcPr"):
            last = [each for tag in _BEFORE_CALCULATION for each in self._all(_BOOK, tag)][-1]
            following = last.nextSibling
            self._root(_BOOK).insertBefore(_append(self._root(_BOOK), "calcPr", {}), following)
        self._all(_BOOK, "calcPr")[0].setAttribute("fullCalcOnLoad", "1")

    def _adopt_sheet(self, workbook: bytes) -> bytes:
        """The sheet of XlsxWriter's workbook, with its text in its cells and its styles among this workbook's."""
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            sheet, styles = archive.read("xl/worksheets/sheet1.xml"), archive.read("xl/styles.xml")
            texts = re.findall(rb"(?s)<si>(.*?)</si>", archive.read("xl/sharedStrings.xml"))
        sheet = re.sub(rb' t="s"><v>(\d+)</v>', lambda cell: b' t="inlineStr"><is>%s</is>' % texts[int(cell[1])], sheet)
        codes = re.findall(rb'formatCode="(.*?)"', styles)
        own = [self._style(_MOMENT_FORMAT if b"hh" in code else _DAY_FORMAT) for code in codes]
        sheet = re.sub(rb'(<c r="\w+" s=")(\d+)', lambda cell: b"%s%d" % (cell[1], own[int(cell[2]) - 1]), sheet)
        # With two sheets selected, whatever is typed into one would overwrite the other's cells too.
        return sheet.replace(b' tabSelected="1"', b"", 1)

    def _style(self, number_format: str) -> int:
        """The number of a plain style with this format, which is added if there is none."""
        styles = self._all(_part_of(self._links("styles")[0]), "cellXfs")[0]
        wanted = {"numFmtId": number_format, "fontId": "0", "fillId": "0", "borderId": "0", "applyNumberFormat": "1"}
        present = [dict(each.attributes.items()) for each in styles.getElementsByTagNameNS("*", "xf")]
        if wanted in present:
            return present.index(wanted)
        _append(styles, "xf", wanted)
        styles.setAttribute("count", str(len(present) + 1))
        return len(present)

    def _links(self, kind: str) -> list[Any]:
        return [link for link in self._all(_LINKS, "Relationship") if link.getAttribute("Type").endswith(f"/{kind}")]

    def _all(self, part: str, tag: str) -> list[Any]:
        return (root := self._root(part)).getElementsByTagNameNS(root.namespaceURI, tag)

    def _root(self, part: str) -> Any:
        """minidom keeps the prefixes of namespaces, on which Excel relies."""
        if part not in self._edited:
            self._edited[part] = minidom.parseString(self._archive.read(part))
        return self._edited[part].documentElement


def _append(parent: Any, tag: str, attributes: dict[str, str]) -> Any:
    child = parent.ownerDocument.createElementNS(
        parent.namespaceURI, f"{parent.prefix}:{tag}" if parent.prefix else tag
    )
    for name, value in attributes.items():
        child.setAttribute(name, value)
    return parent.appendChild(child)


def _part_of(link: Any) -> str:
    return posixpath.normpath(posixpath.join("/xl", link.getAttribute("Target"))).lstrip("/")
