"""Reads a file's bytes, for their checksum and for where their lines end."""

import builtins
import gzip
import hashlib
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import IO, Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.source import StillWriting

_BLOCK = 1 << 20
_SEGMENT = 32 << 20


def still_writing(path: str) -> StillWriting:
    return StillWriting(f"{path} is still being written")


@contextmanager
def opened(path: str, compression: str = "") -> Iterator[IO[bytes]]:
    module, damaged = _unpacker(compression)
    try:
        with module.open(path, "rb") as file:
            yield file
    except (OSError, EOFError, damaged) as error:
        # Python on Windows gives a writer's lock and a lack of rights the same error.
        if isinstance(error, PermissionError) and os.name == "nt":
            raise StillWriting(f"{path} is still being written, or you may not read it") from error
        cause = getattr(error, "strerror", None) or error
        raise OndatraError(f"Cannot read {path}: {cause}.", "Check the file.") from error


def _unpacker(compression: str) -> tuple[Any, type[Exception]]:
    if compression != "zstd":
        return gzip if compression else builtins, zlib.error
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    return zstd, zstd.ZstdError


def blocks(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (block := file.read(min(size, _BLOCK))):
        size -= len(block)
        yield block


def checksums(path: str, *sizes: int) -> list[str]:
    """Return a checksum of the file's first bytes for each of the rising `sizes`, in one pass.

    It is the SHA-1 of the first megabyte, which is most files whole, and of a CRC for each segment.
    Proving that a large file only grew is most of the cost of a small change, and CRCs are much faster.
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
    """Return the CRC of the segment, as far as each size reaches into it."""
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
