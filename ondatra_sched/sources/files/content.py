"""A file's bytes: their checksum, where their lines end, and where a text stands."""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from ondatra_sched.errors import OndatraError

_BLOCK = 1 << 20
_SEGMENT = 32 << 20


@contextmanager
def opened(path: str, *, unzip: bool = False) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if unzip else open(path, "rb") as file:
            yield file  # type: ignore[misc]
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise OndatraError(f"Cannot read {path}: {cause}.", "Check the file.") from error


def blocks(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (block := file.read(min(size, _BLOCK))):
        size -= len(block)
        yield block


def checksums(path: str, *sizes: int) -> list[str]:
    """Of the file's first bytes, for each of the rising `sizes`, in one pass.

    SHA-1 of the first megabyte, which is most files whole, and of a CRC for each segment. Proving that a
    large file only grew is most of the cost of a small change, and CRCs are several times faster.
    """
    starts, crcs_of = range(0, sizes[-1], _SEGMENT), partial(_segment_crcs, path, sizes)
    if len(starts) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:
            segments = list(threads.map(crcs_of, starts))
    else:
        segments = list(map(crcs_of, starts))
    head, found = bytes_at(path, 0, min(sizes[-1], _BLOCK)), []
    for at, size in enumerate(sizes):
        crcs = [segment[at] for start, segment in zip(starts, segments, strict=True) if start < size]
        found.append(hashlib.sha1(head[:size] + str(crcs).encode(), usedforsecurity=False).hexdigest()[:24])
    return found


def _segment_crcs(path: str, sizes: tuple[int, ...], start: int) -> list[int]:
    """The CRC of the segment, as far as each size reaches into it."""
    crc, crcs = 0, []
    with opened(path) as file:
        file.seek(start)
        for size in sizes:
            for block in blocks(file, min(size, start + _SEGMENT) - file.tell()):
                crc = zlib.crc32(block, crc)
            crcs.append(crc)
    return crcs


def bytes_at(path: str, start: int, length: int) -> bytes:
    with opened(path) as file:
        file.seek(start)
        return file.read(length)


def end_of_last_line(path: str, size: int) -> int:
    for end in range(size, 0, -_BLOCK):
        start = max(end - _BLOCK, 0)
        if (position := bytes_at(path, start, end - start).rfind(b"\n")) >= 0:
            return start + position + 1
    return 0


def is_line_boundary(path: str, position: int) -> bool:
    around = bytes_at(path, position - 1, 3)
    return around.startswith(b"\n") or around[1:].startswith((b"\n", b"\r\n"))


def lines_before(path: str, position: int) -> int:
    with opened(path) as file:
        return sum(block.count(b"\n") for block in blocks(file, position))


def line_with(path: str, text: str, *, whole: bool = False) -> int | None:
    """The number of the first line that has a text as a value, or with `whole`, that is it."""
    wanted = text.encode()
    form = rb"\A%b[\r\n]*\Z" if whole else rb"(?<![\w./-])%b(?![\w./-])"
    is_in = re.compile(form % re.escape(wanted)).search
    with opened(path, unzip=is_gzip(path)) as file:
        return next((at for at, line in enumerate(file, 1) if wanted in line and is_in(line)), None)


def is_gzip(path: str) -> bool:
    return path.lower().endswith(".gz")


def is_compressed(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in (".gz", ".zst")


def place(path: str, line: int | None) -> str:
    return f"{path}, line {line}" if line else path
