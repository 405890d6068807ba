"""Reads a file as text, whatever its compression and encoding."""

import codecs
import io
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files import content
from ondatra_sched.sources.formats.options import Options

UTF8 = "utf-8-sig"
_TAIL_BYTES = 16_384
# How a file in each encoding begins, if its first character is ASCII. These serve only as advice.
_OPENINGS = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"[^\0]\0",
    "utf-16-be": rb"\0[^\0]",
}


def text_file(path: str, size: int, options: Options) -> "TextFile":
    encoding, compression = options.get("encoding", "utf-8"), str(options.get("compression", "auto")).lower()
    if compression.startswith(("auto", "infer")):
        compression = {"gz": "gzip", "zst": "zstd"}.get(path.rpartition(".")[2].lower(), "")
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        hint = "Use a name that Python knows, such as cp1252, latin-1 or utf-16."
        raise OndatraError(f"The encoding {encoding!r} is unknown.", hint) from None
    codec = codecs.lookup(encoding).name
    compression = compression if compression in ("gzip", "zstd") else ""
    return TextFile(path, path, size, compression, UTF8 if codec == "utf-8" else codec)


def can_start_at_any_line(compression: str, codec: str) -> bool:
    return not compression and (codec == UTF8 or "\n".encode(codec) == b"\n")


@dataclass(frozen=True)
class TextFile:
    name: str  # for messages
    path: str  # of the file, or of a copy
    size: int
    compression: str = ""
    codec: str = UTF8

    @contextmanager
    def open(self, start: int = 0, errors: str = "replace") -> Iterator[TextIO]:
        with content.opened(self.path, self.compression) as file, self._decoding():
            file.seek(start)
            yield io.TextIOWrapper(file, self.codec, errors, newline="")

    def as_utf8(self, start: int) -> Iterator[bytes]:
        """Yield the lines that begin at or after `start`. Faults in UTF-8 are left for DuckDB to find."""
        errors = "surrogateescape" if self.codec == UTF8 else "strict"
        with content.opened(self.path, self.compression) as file, self._decoding():
            file.seek(max(start - 1, 0))
            if start and file.read(1) != b"\n":
                file.readline()  # the end of the last old line, which had none
            blocks = content.blocks(file, sys.maxsize if self.compression else self.size - file.tell())
            yield from (
                text.encode("utf-8", errors) for text in codecs.iterdecode(blocks, self.codec, errors)
            )

    def last_lines(self) -> list[str]:
        """Return the last few lines, but never the first."""
        if can_start_at_any_line(self.compression, self.codec):
            start = max(self.size - _TAIL_BYTES, 0)
            tail = content.bytes_at(self.path, start, self.size - start).decode(self.codec, "replace")
        else:
            with self.open() as text:
                tail = "".join(deque(iter(lambda: text.read(4 * _TAIL_BYTES), ""), 2))
        return re.split(r"[\r\n]+", tail)[1:]

    def line_with(self, value: str, *, whole: bool = False) -> int | None:
        """Return the number of the first line that holds a value, or with `whole`, that is it."""
        pattern = r"\A{}[\r\n]*\Z" if whole else r"(?a)(?<![\w./-]){}(?![\w./-])"
        is_in = re.compile(pattern.format(re.escape(value))).search
        with self.open() as text:
            return next((at for at, line in enumerate(text, 1) if value in line and is_in(line)), None)

    def place(self, line: int | None) -> str:
        return f"{self.name}, line {line}" if line else self.name

    def wrong_encoding(self) -> OndatraError:
        with content.opened(self.path, self.compression) as file:
            opening = file.read(4)
        line: int | None = 1
        advice = next((name for name, start in _OPENINGS.items() if re.match(start, opening)), "")
        if not advice:
            with content.opened(self.path, self.compression) as file:
                bad = (one for one in enumerate(file, 1) if "\ufffd" in one[1].decode(self.codec, "replace"))
                line, found = next(bad, (None, b""))
            advice = "cp1252" if "\ufffd" not in found.decode("cp1252", "replace") else "cp850"
        return OndatraError(
            f"{self.place(line)}: the text is not {self.codec.removesuffix('-sig').upper()}.",
            f"Save the file as UTF-8, or give the reader its encoding, such as encoding = '{advice}'. "
            "Any that Python knows will do: cp1250, cp1251, shift_jis, gbk and others.",
        )

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.wrong_encoding() from None
