"""Guesses where the table stands in a CSV file: its dialect, the rows above it, and its header.

DuckDB's sniffer picks whatever parses, and so can take half a damaged file for a title. Here only the
top of the file decides, and the rest has to agree. Where two layouts are both likely, the user is asked.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ondatra_sched.sources.formats.csv.margins import refuse_margins
from ondatra_sched.sources.formats.csv.records import Dialect, Record, head_lines, is_prose, records
from ondatra_sched.sources.formats.csv.table import Table, cells_of, holds_values, is_value, words_over
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sources.formats.text_file import TextFile

_is_amount = re.compile(r"[-+]?\d+([.,]\d+)?").fullmatch
_is_period = re.compile(r"\d{1,4}([-/:]\d{1,4}){1,2}|\d\d?\.\d\d?\.\d{4}").fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch
# A quote that opens a value but does not close it at the next tab.
_STRAY_QUOTE = re.compile(r'"(?<![^\t\n]")(?!(?:[^"\t\n]|"")*+"(?![^\t\r\n]))')


class Layout(NamedTuple):
    delim: str
    quote: str
    escape: str
    skip: int
    comments: int  # among the rows to skip; DuckDB does not count them
    has_header: bool | None  # None if the file alone cannot tell
    names: Sequence[str]  # the first row
    is_spaced: bool  # a space follows each delimiter
    has_values: bool  # so a row that repeats the header is no row
    needs_repair: bool  # DuckDB would misread the top, and then find no rows

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.delim, self.quote, self.escape)

    @property
    def labels(self) -> list[str]:
        return [*filter(None, self.names)] or [f"{len(self.names)} columns"]


def guess_layout(file: TextFile, options: Options, quoted_bytes: int = 0) -> Layout | None:
    """Return the layout, or None for an empty file. The first `quoted_bytes` have no stray quote."""
    lines = head_lines(file, int(options.get("skip", 0)))
    tables = [table for one in _dialects(file.name, lines, options) if (table := _table(lines, one, options))]
    if not tables:
        return None
    table = max(tables, key=Table.merit)
    if table.dialect == ("\t", '"', '"') and "quote" not in options:
        bare = _table(lines, Dialect("\t", "", ""), options)
        table = bare if bare and _has_stray_quote(file, quoted_bytes, len(bare.top.cells)) else table
    has_header = options.flag("header")
    if has_header is None:
        has_header = options.flag("auto_detect") is not False and _is_header(table)
    refuse_margins(file, table, bool(has_header), options)
    top, below, above, delim = table.top, table.below, table.rows[: table.skip], table.dialect.delim
    width = max(len(row.cells) for row in [top, *(below if options.flag("null_padding") else ())])
    endings = set(re.findall(r"\r\n|\r|\n", "".join(row.text for row in [*above, top])))
    return Layout(
        *table.dialect,
        table.skip,
        comments=sum(not row.cells and bool(row.text.strip()) for row in above),
        has_header=has_header,
        names=top.cells + [""] * (width - len(top.cells)),
        is_spaced="delim" not in options and 0 < top.text.count(delim) == top.text.count(f"{delim} "),
        # A bare header most likely has the layout of its siblings, with which it is then read in one call.
        has_values=not below or any(holds_values(at, below) for at in range(width)),
        needs_repair=len(endings) > 1 or any(re.match('#.*"', row.text) for row in above),
    )


def _dialects(name: str, lines: list[str], options: Options) -> list[Dialect]:
    text = "".join(lines)
    delimiters = [delim for delim in ",;\t|" if delim in text or delim == ","]
    if "delim" in options or options.flag("auto_detect") is False:
        delimiters = [options.get("delim", ",").replace("\\t", "\t")]
    elif named := re.match(r"(?i)sep=(.)[\r\n]", text):
        delimiters = [named[1]]
    elif ".tsv" in name.lower()[-8:] and "\t" in text:
        delimiters = ["\t"]
    quote = options.get("quote", "'" if re.match(r"'[^'\n]*'[,;\t|] ?'", text) else '"')
    # A backslash before a quote that does not close its value.
    is_escaped = quote and re.search(rf"\\{re.escape(quote)}[^,;\t|\r\n{re.escape(quote)}]", text)
    return [Dialect(one, quote, options.get("escape", "\\" if is_escaped else quote)) for one in delimiters]


def _has_stray_quote(file: TextFile, start: int, width: int) -> bool:
    """Tell whether a TSV file's quotes are only text: one is left open, yet its lines are whole rows."""
    with file.open(start) as text:
        while block := text.read(1 << 20) + text.readline():
            if width > 1 and '"' in block and _STRAY_QUOTE.search(block):
                are_whole = (line.count("\t") + 1 == width for line in block.split("\n") if line.strip("\r"))
                if any(are_whole) and all(are_whole):  # from the first whole row on
                    return not start or _has_stray_quote(file, 0, width)
    return False


def _table(lines: list[str], dialect: Dialect, options: Options) -> Table | None:
    rows = list(records(lines, dialect))
    if comment := options.get("comment"):
        rows = [Record([], row.text) if row.text.startswith(comment) else row for row in rows]
    filled = [at for at, row in enumerate(rows) if row.filled and at >= int(options.get("skip", 0))]
    if not filled or "skip" in options or options.flag("auto_detect") is False:
        return Table(dialect, rows, filled[0]) if filled else None
    last = rows[filled[-1]]
    table = Table(dialect, rows, next((at for at in filled if not _is_remark(rows[at], last)), filled[0]))
    others = (at for at in filled if at >= table.skip and not _is_title(rows[at], last))
    titled = table._replace(skip=next(others, table.skip))
    titles, width = rows[table.skip : titled.skip], len(titled.top.cells)
    is_padded = len(table.top.cells) == width
    is_table = is_padded or (titled.below and all(len(row.cells) == width for row in titled.below[:2]))
    if not (titles and is_table and _is_header(titled) is not False) or options.flag("header") is False:
        return table
    are_phrases = not any(re.fullmatch(r"#?\w*", row.cells[0]) for row in titles if row.filled)
    words = words_over(titled.top, titled.below)
    is_apart, is_proved = not titles[-1].filled, bool(words)
    is_claimed = is_padded and not are_phrases and options.flag("header")  # as the header, by the user
    if (is_apart and is_proved) or ((is_apart or is_proved) and not is_claimed):
        # A word above numbers proves little if it is the only one, or if its row has values of those below.
        is_like_rows = any(cell in cells_of(at, titled.below) for at, cell in enumerate(titled.top.cells))
        is_weak = (len(words) == 1 and not are_phrases) or (is_like_rows and "header" not in options)
        return titled._replace(may_be_title=is_padded and not is_apart and is_weak)
    # Above columns of text, with no gap between, the first row may as well be the header itself.
    if is_padded:
        return titled._replace(may_be_title=True) if are_phrases and "header" not in options else table
    is_plain = dialect.delim == "," and (width > 2 or are_phrases) and ", " not in titled.top.text
    return titled._replace(may_be_title=not is_plain and "delim" not in options)


def _is_remark(row: Record, usual: Record) -> bool:
    is_comment = row.text.startswith("#") and len(row.cells) != len(usual.cells)
    is_comment |= bool(is_prose(row.text)) and ", " not in usual.text
    return is_comment or row.text[:4].lower() == "sep="


def _is_title(row: Record, usual: Record) -> bool:
    return row.text.startswith("#") or (row.filled == 1 < len(usual.cells) and bool(row.cells[0]))


def _is_header(table: Table) -> bool | None:
    """Tell whether the first row is the header. As for DuckDB, it is unless it is like the rows below."""
    top, below = table.top.cells, table.below
    under = {at: cells_of(at, below) for at, cell in enumerate(top) if is_value(cell)}
    typed = [at for at in range(len(top)) if holds_values(at, below)]
    if not under or any(top[at] and at not in under for at in typed) or (any(under.values()) and not typed):
        return True
    if any(_is_period(top[at]) and cells and all(map(_is_amount, cells)) for at, cells in under.items()):
        return True  # as in `shop,2024-01,2024-02`
    if not all(_is_amount(top[at]) for at in under):
        return False
    steps = [after - one for one, after in pairwise(float(top[at].replace(",", ".")) for at in under)]
    if steps and all(_is_year(top[at]) for at in under):
        has_years = [any(map(_is_year, cells)) for cells in under.values()]
        return None if any(has_years) and not all(has_years) else not any(has_years)
    # Numbers after a label may name their columns, as in `store,1,2,3`.
    is_series = steps == [1] or (len(steps) > 1 and min(steps) > 0)
    is_unlike = all(top[at].isdigit() and len(top[at]) not in map(len, cells) for at, cells in under.items())
    is_above_text = any(cells and not any(map(is_value, cells)) for cells in under.values())
    return None if 0 not in under and (is_series or is_unlike or is_above_text) else False
