"""Where the table stands in a CSV file: its delimiter, the rows above it, and its header.

DuckDB's sniffer picks whatever parses, and so can take half a damaged file for a title. Here only the
top of the file decides, and the rest has to agree.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.sources.files.content import line_with, place
from ondatra_sched.pipeline.sources.files.csv_records import Dialect, Record, records
from ondatra_sched.pipeline.sources.files.options import Options

_DELIMITERS = ",;\t|"
# A number, date or time, as opposed to a name.
_is_value = re.compile(r"[-+]?[.,]?\d[\d\s.,:/TZ+-]*([eE][-+]?\d+)?|(?i:true|false)").fullmatch
_is_amount = re.compile(r"[-+]?\d+([.,]\d+)?").fullmatch
_is_period = re.compile(r"\d{1,4}([-/:]\d{1,4}){1,2}|\d\d?\.\d\d?\.\d{4}").fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch
_is_total = re.compile(r"(?i)(grand |sub-?)?(totals?|sum):?").fullmatch


class Layout(NamedTuple):
    delim: str
    quote: str
    escape: str
    skip: int
    comments: int  # among the rows to skip; DuckDB does not count them
    has_header: bool
    names: Sequence[str]  # empty where a column has none
    is_spaced: bool  # a space follows each delimiter
    needs_mending: bool  # DuckDB would take the wrong line end from the top, and then find no rows

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.delim, self.quote, self.escape)


class _Table(NamedTuple):
    dialect: Dialect
    rows: list[Record]
    skip: int

    @property
    def top(self) -> Record:
        return self.rows[self.skip]

    @property
    def below(self) -> list[Record]:
        return [row for row in self.rows[self.skip + 1 :] if row.filled]

    def merit(self) -> tuple[bool, int, float, int]:
        width, below = len(self.top.cells), self.below
        agreeing = sum(len(row.cells) == width for row in below) / len(below) if below else 1
        return width > 1, -self.skip if agreeing else -len(self.rows), agreeing, width


def find_layout(path: str, lines: list[str], last_line: str, options: Options) -> Layout | None:
    """None for a file with no text."""
    tables = [
        table for dialect in _dialects(path, lines, options) if (table := _table(lines, dialect, options))
    ]
    if not tables:
        return None
    table = max(tables, key=_Table.merit)
    top, below = table.top, table.below
    has_header = options.flag("header")
    if has_header is None:
        has_header = options.flag("auto_detect") is not False and _is_header(top, below)
    if not options.among(("skip", "header", "ignore_errors", "null_padding", "columns")):
        _refuse_preamble(path, table)
    if not options.among(("types", "columns", "all_varchar", "ignore_errors", "null_padding", "comment")):
        _refuse_footer(path, table, last_line)
    names = top.cells if has_header else [""] * len(top.cells)
    if options.flag("null_padding"):
        names = names + [""] * (max((len(row.cells) for row in below), default=0) - len(names))
    delim = table.dialect.delim
    is_spaced = "delim" not in options and 0 < top.text.count(delim) == top.text.count(f"{delim} ")
    endings = set(re.findall(r"\r\n|\r|\n", "".join(row.text for row in table.rows[: table.skip + 1])))
    comments = sum(not row.cells and bool(row.text.strip()) for row in table.rows[: table.skip])
    return Layout(*table.dialect, table.skip, comments, has_header, names, is_spaced, len(endings) > 1)


def _dialects(path: str, lines: list[str], options: Options) -> list[Dialect]:
    text = "".join(lines)
    if "delim" in options or options.flag("auto_detect") is False:
        delimiters = [options.get("delim", ",").replace("\\t", "\t")]
    elif text[:4].lower() == "sep=" and len(lines[0].rstrip("\r\n")) == len("sep=;"):
        delimiters = [text[4]]
    elif ".tsv" in path.lower()[-8:] and "\t" in text:
        delimiters = ["\t"]
    else:
        delimiters = [delim for delim in _DELIMITERS if delim in text or delim == ","]
    quote = options.get("quote", "'" if re.match(r"'[^'\n]*'[,;\t|] ?'", text) else '"')
    # A backslash before a quote that does not close its value.
    is_escaped = quote and re.search(rf"\\{re.escape(quote)}[^,;\t|\r\n{re.escape(quote)}]", text)
    return [
        Dialect(delim, quote, options.get("escape", "\\" if is_escaped else quote)) for delim in delimiters
    ]


def _table(lines: list[str], dialect: Dialect, options: Options) -> _Table | None:
    rows = list(records(lines, dialect))
    if comment := options.get("comment"):
        rows = [Record([], row.text) if row.text.startswith(comment) else row for row in rows]
    filled = [at for at, row in enumerate(rows) if row.filled and at >= int(options.get("skip", 0))]
    if not filled:
        return None
    table = _Table(dialect, rows, filled[0])
    if "skip" in options or False in (options.flag("header"), options.flag("auto_detect")):
        return table
    usual_width = len(rows[filled[-1]].cells)
    skip = next((at for at in filled if not _is_title(rows[at], usual_width)), filled[0])
    titled = _Table(dialect, rows, skip)
    width = len(titled.top.cells)
    is_padded = len(table.top.cells) == width
    is_table = is_padded or (titled.below and all(len(row.cells) == width for row in titled.below[:2]))
    # One word above two columns of text is as likely the header itself.
    is_plainly_title = (
        width > 2
        or skip > filled[0] + 1
        or not re.fullmatch(r"\w+", table.top.cells[0])
        or any(_holds_values(column, titled.below) for column in range(width))
    )
    return titled if is_table and is_plainly_title and _is_header(titled.top, titled.below) else table


def _is_title(row: Record, usual_width: int) -> bool:
    is_comment = row.text.startswith("#") and len(row.cells) != usual_width
    return is_comment or row.text[:4].lower() == "sep=" or (row.filled == 1 and bool(row.cells[0]))


def _cells(column: int, rows: list[Record]) -> list[str]:
    return [row.cells[column] for row in rows if column < len(row.cells) and row.cells[column]]


def _holds_values(column: int, rows: list[Record]) -> bool:
    cells = _cells(column, rows)
    return bool(cells) and all(map(_is_value, cells))


def _is_header(top: Record, below: list[Record]) -> bool:
    """As for DuckDB: unless it holds values, and no name of it stands above values."""
    names = [at for at, cell in enumerate(top.cells) if cell and not _is_value(cell)]
    if len(names) == top.filled or any(_holds_values(at, below) for at in names):
        return True
    return any(_is_date_above_amounts(top, at, below) for at in range(len(top.cells))) or _lists_years(
        top, len(names), below
    )


def _is_date_above_amounts(top: Record, column: int, below: list[Record]) -> bool:
    """As in `shop,2024-01,2024-02`."""
    cells = _cells(column, below)
    return bool(_is_period(top.cells[column]) and cells) and all(map(_is_amount, cells))


def _lists_years(top: Record, names: int, below: list[Record]) -> bool:
    """As in `region,2023,2024`, or `region,2010,2015,2020` above other numbers."""
    places = [at for at, cell in enumerate(top.cells) if _is_year(cell)]
    steps = {int(top.cells[later]) - int(top.cells[at]) for at, later in pairwise(places)}
    if not steps or names + len(places) < top.filled:
        return False
    is_series = len(places) > 2 and (min(steps) > 0 or max(steps) < 0)
    has_years_below = any(_is_year(cell) for at in places for cell in _cells(at, below))
    return steps in ({1}, {-1}) or (is_series and bool(below) and not has_years_below)


def _refuse_preamble(path: str, table: _Table) -> None:
    """Export details, or a row of group names, above what looks like the real header."""
    top = table.top
    for at, row in enumerate(table.rows[table.skip + 1 :], table.skip + 1):
        if any(cell == "" for cell in row.cells) or row.filled <= top.filled + (top.cells[0] == ""):
            continue
        below = table.rows[at + 1 :]
        if not any(map(_is_value, row.cells)) and any(_holds_values(n, below) for n in range(row.filled)):
            line = 1 + sum(len(above.text.splitlines()) for above in table.rows[:at])
            raise OndatraError(
                f"{place(path, line)}: this looks like the header, but other rows stand above it.",
                f"Give read_csv skip = {at} to pass over them, or skip = 0 if the first row is the header.",
            )
        return


def _refuse_footer(path: str, table: _Table, last_line: str) -> None:
    """A spreadsheet pads a footer with delimiters, so DuckDB would take it for a row."""
    last = next(records([last_line], table.dialect))
    body = [row for row in table.below if row.cells != last.cells]
    if not body or len(last.cells) != len(table.top.cells) or not last.cells[0] or _is_value(last.cells[0]):
        return
    breaks_column = _holds_values(0, body)
    has_gaps = last.filled < min(row.filled for row in body)
    is_remark = last.filled == 1 and " " in last.cells[0] and breaks_column and has_gaps
    if is_remark or (_is_total(last.cells[0]) and last.filled > 1 and (breaks_column or has_gaps)):
        where = place(path, line_with(path, last_line, whole=True) or line_with(path, last_line))
        raise OndatraError(
            f"{where}: {last_line[:60]!r} looks like a footer or a total, not a row.",
            f"Remove the line. If it is a row, give read_csv types = {{'{table.top.cells[0]}': 'VARCHAR'}}.",
        )
