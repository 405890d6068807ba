"""Where the table stands in a CSV file: its delimiter, the rows above it, and its header.

DuckDB's sniffer picks whatever parses, and so can take half a damaged file for a title. Here only the
top of the file decides, and the rest has to agree.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ondatra_sched.sources.files import csv_margins
from ondatra_sched.sources.files.csv_records import Dialect, Record, records
from ondatra_sched.sources.files.csv_table import Table, cells_of, holds_values, is_value
from ondatra_sched.sources.files.options import Options

_DELIMITERS = ",;\t|"
_is_amount = re.compile(r"[-+]?\d+([.,]\d+)?").fullmatch
_is_period = re.compile(r"\d{1,4}([-/:]\d{1,4}){1,2}|\d\d?\.\d\d?\.\d{4}").fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch


class Layout(NamedTuple):
    delim: str
    quote: str
    escape: str
    skip: int
    comments: int  # among the rows to skip; DuckDB does not count them
    has_header: bool
    names: Sequence[str]  # empty where a column has none
    is_spaced: bool  # a space follows each delimiter
    has_values: bool  # so a row that repeats the header is no row
    needs_mending: bool  # DuckDB would take the wrong line end from the top, and then find no rows

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.delim, self.quote, self.escape)


def find_layout(path: str, lines: list[str], last_line: str, options: Options) -> Layout | None:
    """None for a file with no text."""
    tables = [
        table for dialect in _dialects(path, lines, options) if (table := _table(lines, dialect, options))
    ]
    if not tables:
        return None
    table = max(tables, key=Table.merit)
    if "delim" not in options:
        csv_margins.refuse_doubtful_title(path, table)
    top, below = table.top, table.below
    has_header = options.flag("header")
    if has_header is None:
        has_header = options.flag("auto_detect") is not False and _is_header(top, below)
    if not options.among(("skip", "header", "ignore_errors", "null_padding", "columns")):
        csv_margins.refuse_preamble(path, table)
        if has_header and not options.among(("types", "all_varchar", "nullstr")):
            csv_margins.refuse_units(path, table)
    if not options.among(("types", "columns", "all_varchar", "ignore_errors", "null_padding", "comment")):
        csv_margins.refuse_footer(path, table, last_line)
    names = top.cells if has_header else [""] * len(top.cells)
    if options.flag("null_padding"):
        names = names + [""] * (max((len(row.cells) for row in below), default=0) - len(names))
    delim = table.dialect.delim
    is_spaced = "delim" not in options and 0 < top.text.count(delim) == top.text.count(f"{delim} ")
    endings = set(re.findall(r"\r\n|\r|\n", "".join(row.text for row in table.rows[: table.skip + 1])))
    comments = sum(not row.cells and bool(row.text.strip()) for row in table.rows[: table.skip])
    # A bare header most likely has the layout of its siblings, with which it is then read in one call.
    has_values = table.has_values or len(table.rows) == table.skip + 1
    return Layout(
        *table.dialect, table.skip, comments, has_header, names, is_spaced, has_values, len(endings) > 1
    )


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


def _table(lines: list[str], dialect: Dialect, options: Options) -> Table | None:
    rows = list(records(lines, dialect))
    if comment := options.get("comment"):
        rows = [Record([], row.text) if row.text.startswith(comment) else row for row in rows]
    filled = [at for at, row in enumerate(rows) if row.filled and at >= int(options.get("skip", 0))]
    if not filled:
        return None
    table = Table(dialect, rows, filled[0])
    if "skip" in options or False in (options.flag("header"), options.flag("auto_detect")):
        return table
    usual_width = len(rows[filled[-1]].cells)
    skip = next((at for at in filled if not _is_title(rows[at], usual_width)), filled[0])
    titled = Table(dialect, rows, skip)
    width = len(titled.top.cells)
    is_padded = len(table.top.cells) == width
    is_table = is_padded or (titled.below and all(len(row.cells) == width for row in titled.below[:2]))
    if not (is_table and _is_header(titled.top, titled.below)):
        return table
    titles = [row for row in rows[filled[0] : skip] if not _is_remark(row, usual_width)]
    if not titles or not titles[-1].filled or titled.has_values:
        return titled
    # Above columns of text, with no gap between, the first row may as well be the header itself.
    if not is_padded and dialect.delim != ",":
        return titled._replace(may_be_one_column=True)
    are_phrases = not any(re.fullmatch(r"\w+", row.cells[0]) for row in titles if row.filled)
    is_prose = not is_padded and ", " in titled.top.text
    return titled if (width > 2 or are_phrases) and not is_prose else table


def _is_remark(row: Record, usual_width: int) -> bool:
    return (row.text.startswith("#") and len(row.cells) != usual_width) or row.text[:4].lower() == "sep="


def _is_title(row: Record, usual_width: int) -> bool:
    return _is_remark(row, usual_width) or (row.filled == 1 and bool(row.cells[0]))


def _is_header(top: Record, below: list[Record]) -> bool:
    """As for DuckDB: unless it holds values, and no name of it stands above values."""
    names = [at for at, cell in enumerate(top.cells) if cell and not is_value(cell)]
    if len(names) == top.filled or any(holds_values(at, below) for at in names):
        return True
    return any(_is_date_above_amounts(top, at, below) for at in range(len(top.cells))) or _lists_years(
        top, len(names), below
    )


def _is_date_above_amounts(top: Record, column: int, below: list[Record]) -> bool:
    """As in `shop,2024-01,2024-02`."""
    cells = cells_of(column, below)
    return bool(_is_period(top.cells[column]) and cells) and all(map(_is_amount, cells))


def _lists_years(top: Record, names: int, below: list[Record]) -> bool:
    """As in `region,2023,2024`, or `region,2010,2015,2020` above other numbers."""
    places = [at for at, cell in enumerate(top.cells) if _is_year(cell)]
    steps = {int(top.cells[later]) - int(top.cells[at]) for at, later in pairwise(places)}
    if not steps or names + len(places) < top.filled:
        return False
    is_series = len(places) > 2 and (min(steps) > 0 or max(steps) < 0)
    has_years_below = any(_is_year(cell) for at in places for cell in cells_of(at, below))
    return steps in ({1}, {-1}) or (is_series and bool(below) and not has_years_below)
