"""Looks into the zipped XML of a workbook for what calamine does not report, or would not survive."""

import posixpath
import re
from collections.abc import Iterator
from itertools import product
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from ondatra_sched.errors import OndatraError

LARGEST_UNPACKED_BYTES = 1 << 30
MOST_CELLS = 50_000_000  # calamine makes room for every cell between the first and the last
NO_VALUE = "a formula with no saved value"

Faults = dict[tuple[int, int], str]  # by row and column, counted from 0

_MANIFEST = "META-INF/manifest.xml"
_ROW = re.compile(rb'row r="(\d+)"')
_FAR_CELL = re.compile(rb' r="([A-Z]{2,}|[A-Z](?=\d{7}))(\d+)"')
_BARE_FORMULA = re.compile(rb"<(?:/(?:\w+:)?f|(?:\w+:)?f [^>]*/)>\s*(?:</|(<(?:\w+:)?v ?(?:/>|></)))")
_CELL = re.compile(rb"<(?:\w+:)?c\b[^>]*>")
_TABLE, _OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))


def column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters))) - 1


def column_letters(number: int) -> str:
    return (column_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def encrypted(path: str) -> OndatraError:
    return OndatraError(f"{path} is encrypted.", "Save a copy of it without the password.")


def check_package(path: str, package: ZipFile) -> None:
    size = sum(part.file_size for part in package.infolist())
    if size > LARGEST_UNPACKED_BYTES:
        raise OndatraError(f"{path} unpacks to {size >> 20:,} MB, over the limit of 1 GB.", "Save it as CSV.")
    if _MANIFEST in package.namelist() and b":encryption-data" in package.read(_MANIFEST):
        raise encrypted(path)
    if damaged := package.testzip():  # which also holds each part to the size that it claims
        raise BadZipFile(f"{damaged} fails its checksum")


def faulty_cells(path: str, package: ZipFile, sheet: str) -> Faults:
    """Return the cells that calamine would give as empty, though they are not."""
    if "content.xml" in package.namelist():
        return _of_open_document(package, sheet)
    faults, rows, columns = {}, 0, 26
    for block in _whole_rows(package, _part_of(package, sheet)):
        far = _FAR_CELL.findall(block)
        rows = max([rows, *map(int, _ROW.findall(block)), *(int(row) for _, row in far)])
        columns = max(
            [columns, *(column_number(letters.decode()) + 1 for letters in {one for one, _ in far})]
        )
        for formula in _BARE_FORMULA.finditer(block) if b"f>" in block or b"f " in block else ():
            start = formula.start()
            while not (tag := _CELL.match(block, start)) and start > 0:
                start = block.rfind(b"<", 0, start)
            cell = tag[0] if tag else b""
            if not (formula[1] and b't="str"' in cell):  # which is a saved result of ""
                place = re.search(rb' r="([A-Z]+)(\d+)"', cell)
                faults[(int(place[2]) - 1, column_number(place[1].decode())) if place else (0, 0)] = NO_VALUE
    if rows * columns > MOST_CELLS:
        raise OndatraError(
            f"{path}: sheet {sheet} reaches {column_letters(columns - 1)}{rows}, "
            f"over the limit of {MOST_CELLS:,} cells.",
            "Delete the stray cells beyond the table, or save it as CSV.",
        )
    return faults


def _part_of(package: ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(package.read("xl/workbook.xml"))
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    entry = {one.get("name"): one for one in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    (link,) = (value for name, value in entry.items() if name.endswith("}id"))
    target = {one.get("Id"): one.attrib["Target"] for one in links}[link]
    wanted = posixpath.normpath(posixpath.join("/xl", target))[1:]
    return {name.lower(): name for name in package.namelist()}[wanted.lower()]


def _whole_rows(package: ZipFile, name: str) -> Iterator[bytes]:
    rest = b""
    with package.open(name) as part:
        while block := part.read(1 << 20):
            done, end, after = block.rpartition(b"row>")
            yield rest + done + end if end else b""
            rest = after if end else rest[-65_536:] + after


def _of_open_document(package: ZipFile, sheet: str) -> Faults:
    faults: Faults = {}
    if not any(b":formula=" in block for block in _whole_rows(package, "content.xml")):
        return faults
    row, name = 0, None
    with package.open("content.xml") as part:
        for event, element in ElementTree.iterparse(part, ("start", "end")):
            if element.tag == f"{_TABLE}table" and event == "start":
                name = element.get(f"{_TABLE}name")
            elif element.tag == f"{_TABLE}table-row" and event == "end":
                height, column = int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
                for cell in element if name == sheet else ():
                    width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                    if fault := _fault_of(cell):
                        faults |= dict.fromkeys(
                            product(range(row, row + height), range(column, column + width)), fault
                        )
                    column += width
                row += height if name == sheet else 0
                element.clear()
    return faults


def _fault_of(cell: ElementTree.Element) -> str:
    if any(name.endswith("}value-type") and value == "error" for name, value in cell.items()):
        return "".join(cell.itertext()).strip() or "#ERROR"
    has_value = f"{_OFFICE}value-type" in cell.attrib or len(cell)
    return NO_VALUE if f"{_TABLE}formula" in cell.attrib and not has_value else ""
