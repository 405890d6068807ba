"""A CSV file's records by Python's own reader: the first few, or all with their line ends mended."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files import content

LONGEST_LINE = 2_000_000  # DuckDB's limit
_HEAD_BYTES = 16_384
_HEAD_LINES = 32
_UNIT_SEPARATOR = "\x1f"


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
        for line in lines:
            taken.append(line)
            yield line.removeprefix("\ufeff").replace(dialect.delim, delim)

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


def head_lines(path: str, size: int, encoding: str, *, unzip: bool, skip: int) -> list[str]:
    """The first complete lines."""
    for length in (_HEAD_BYTES, 4 * LONGEST_LINE):
        with content.opened(path, unzip=unzip) as file:
            head = file.read(length if unzip else min(length, size))
        try:
            text = codecs.getincrementaldecoder(_codec(encoding))().decode(head)
        except UnicodeError as error:
            raise wrong_encoding(
                path, head.count(b"\n", 0, getattr(error, "start", 0)) + 1, encoding
            ) from None
        lines = list(islice(io.StringIO(text, newline=""), _HEAD_LINES + skip + 1))
        if lines and "\0" in lines[0]:
            raise wrong_encoding(path, 1, encoding)
        if lines and len(lines[0]) > LONGEST_LINE:
            raise OndatraError(
                f"{path}, line 1: it is over the limit of 2 MB.", "Check that the file is CSV."
            )
        if len(head) < length:
            return lines
        if len(lines) > skip + 8:
            break
    return lines[:-1] or lines


def last_line(path: str, size: int) -> str:
    """The last line that has more than delimiters; nothing if it is too long to be a footer."""
    start = max(size - _HEAD_BYTES, 0)
    lines = content.bytes_at(path, start, size - start).splitlines()[1:]
    return next((line for line in reversed(lines) if line.strip(b' \t,;|"')), b"").decode(errors="replace")


def mended(source: str, dialect: Dialect, encoding: str, *, unzip: bool, skip: int) -> Iterator[bytes]:
    """A blank heading and the records after `skip`, each ending in LF, less the lines of bare spaces."""
    encode = codecs.getincrementalencoder(encoding)("surrogateescape").encode
    yield encode("_\n")
    with content.opened(source, unzip=unzip) as file:
        lines = io.TextIOWrapper(file, _codec(encoding), "surrogateescape", newline="")
        for record in islice(records(lines, dialect), skip, None):
            text = record.text.rstrip("\r\n")
            yield encode(f"{text}\n" if record.filled or len(record.cells) > 1 else "\n")


def _codec(encoding: str) -> str:
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise OndatraError(
            f"The encoding {encoding!r} is unknown.", "Use utf-8, utf-16 or latin-1."
        ) from None


def wrong_encoding(path: str, line: int | None, encoding: str) -> OndatraError:
    return OndatraError(
        f"{content.place(path, line)}: the text is not {encoding.upper()}.",
        "Save the file as UTF-8, or give read_csv its encoding: encoding = 'latin-1' or encoding = 'utf-16'.",
    )
