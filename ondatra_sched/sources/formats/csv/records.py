"""Splits a CSV file into records with Python's own reader: the first few, or all for a repaired copy."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.formats.text_file import TextFile

LONGEST_LINE = 2_000_000  # DuckDB's limit
_HEAD_LINES = 32
_MOST_REMARKS = 10_000
_UNIT_SEPARATOR = "\x1f"
is_prose = re.compile(r'#(?:[^"]|(?<=\w)")*, ').match  # a comma and a space, outside quotes


class Dialect(NamedTuple):
    delim: str
    quote: str
    escape: str


class Record(NamedTuple):
    cells: list[str]  # without the spaces around them
    text: str  # as the file has it, with its line end

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def records(lines: Iterable[str], dialect: Dialect) -> Iterator[Record]:
    taken: list[str] = []
    delim = dialect.delim if len(dialect.delim) == 1 else _UNIT_SEPARATOR

    def remembering() -> Iterator[str]:
        is_at_top = True
        for line in lines:
            taken.append(line)
            is_at_top = is_at_top and line.startswith(("#", "\r", "\n"))
            is_comment = is_at_top and (is_prose(line) or line.count('"') % 2)  # a comment has no values
            yield (
                (line.replace('"', "") if is_comment else line)
                .removeprefix("\ufeff")
                .replace(dialect.delim, delim)
            )

    csv.field_size_limit(2**31 - 1)
    for cells in csv.reader(
        remembering(),
        delimiter=delim,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape if dialect.escape not in ("", dialect.quote) else None,
        skipinitialspace=delim != " ",
    ):
        yield Record([cell.strip() for cell in cells], "".join(taken))
        taken.clear()


def head_lines(file: TextFile, skip: int) -> list[str]:
    """Return the first lines. Blank lines and comments do not count towards their number."""
    lines: list[str] = []
    wanted = skip + _HEAD_LINES
    with file.open(errors="strict") as text:
        while len(lines) < min(wanted, skip + _MOST_REMARKS) and (line := text.readline(4 * LONGEST_LINE)):
            lines.append(line if lines else line.removeprefix("\ufeff"))
            wanted += line.startswith(("#", "\r", "\n"))
    if lines and "\0" in lines[0]:
        raise file.wrong_encoding()
    if lines and len(lines[0]) > LONGEST_LINE:
        raise OndatraError(f"{file.place(1)}: it is over the limit of 2 MB.", "Check that the file is CSV.")
    return lines


def repaired(file: TextFile, dialect: Dialect, skip: int, width: int) -> Iterator[bytes]:
    """Yield a blank heading and the records after `skip`, each ending in LF, less lines of bare spaces."""
    yield b"_\n"
    with file.open(errors="surrogateescape") as text:
        for record in islice(records(text, dialect), skip, None):
            is_row = record.filled or len(record.cells) > 1 or width == 1
            yield (record.text.rstrip("\r\n") if is_row else "").encode("utf-8", "surrogateescape") + b"\n"
