"""Writes small workbooks in each format: by openpyxl, by xlwt, and as OpenDocument's XML."""

import io
from datetime import date, datetime, time
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)
_CALC = 'xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'


def xlsx(from_1904=False, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return _saved(book)


def xls(from_1904=False, **sheets):
    book = xlwt.Workbook()
    book.dates_1904 = from_1904
    formats = {date: "YYYY-MM-DD", datetime: "YYYY-MM-DD hh:mm:ss", time: "hh:mm:ss"}
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for at, row in enumerate(rows):
            for column, cell in enumerate(row):
                if cell == "#DIV/0!":
                    sheet.row(at).set_cell_error(column, cell)
                elif cell is not None:
                    sheet.write(
                        at, column, cell, xlwt.easyxf(num_format_str=formats.get(type(cell), "General"))
                    )
    return _saved(book)


def ods(from_1904=False, **sheets):
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            f"<table:table-row>{''.join(map(_ods_cell, row or [None]))}</table:table-row>" for row in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {_NAMESPACES} {_CALC}>{body}</office:document-content>",
        }
    )


def zipped(parts):
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as package:
        for name, part in parts.items():
            package.writestr(name, part)
    return content.getvalue()


def edited(workbook, name, old, new):
    with ZipFile(io.BytesIO(workbook)) as package:
        parts = {one: package.read(one) for one in package.namelist()}
    assert old in parts[name]
    return zipped(parts | {name: parts[name].replace(old, new)})


def _ods_cell(cell):
    match cell:
        case None:
            return "<table:table-cell/>"
        case "#DIV/0!":  # as LibreOffice saves it
            value = 'string" office:string-value="" table:formula="of:=1/0" calcext:value-type="error'
        case str() if cell.startswith("="):
            return f'<table:table-cell table:formula="of:{cell}"/>'
        case bool():
            value = f'boolean" office:boolean-value="{str(cell).lower()}'
        case int() | float():
            value = f'float" office:value="{cell}'
        case date():
            value = f'date" office:date-value="{cell.isoformat()}'
        case time():
            value = f'time" office:time-value="{cell:PT%HH%MM%SS}'
        case _:
            value = "string"
    text = f"<text:p>{escape(str(cell))}</text:p>"
    return f'<table:table-cell office:value-type="{value}">{text}</table:table-cell>'


def _saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
