"""Compares each file of a scan with what the model read last time."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ondatra_sched.project.stamps import Stamp, is_trusted, stamp
from ondatra_sched.sources.files.content import checksums, end_of_last_line, is_line_boundary, still_writing
from ondatra_sched.sources.files.listing import Listing


class Status(Enum):
    """The values are the words of a reason."""

    SAME = "is the same"
    NEW = "is new"
    GROWN = "grew"
    REWRITTEN = "changed"
    RENAMED = "was renamed"


@dataclass
class Version:
    path: str
    stamp: Stamp | None  # None if an equal stamp would not prove that there is nothing more to read
    size: int
    checksum: str = ""
    schema: str = ""  # the reader's JSON for the file's columns
    rejected: dict[str, int] = field(default_factory=dict)  # by column, a bit for each candidate ruled out


@dataclass(kw_only=True)
class File(Version):
    index: int
    seen: Stamp
    is_growing: bool = False  # `size` is then the end of its last complete line
    is_sum_late: bool = False  # the file had changed by the time of its checksum
    salt: str = ""  # what counts as content besides the bytes
    status: Status = Status.NEW
    was: int | None = None  # its place among the remembered files
    start: int = 0  # where the new lines of a grown file begin

    def checksums(self, *sizes: int) -> list[str]:
        found = checksums(self.path, *sizes) if self.size else ["empty"]
        return [checksum + self.salt for checksum in found]

    def sum_up(self) -> str:
        if not self.checksum:
            checksum = self.checksums(self.size)[0]
            self.is_sum_late, self.checksum = stamp(self.path) != self.seen, checksum
        return self.checksum

    def follow(self, old: Version, status: Status) -> None:
        self.status = status
        if status is not Status.REWRITTEN:
            self.schema, self.rejected = old.schema, dict(old.rejected)


def compare(
    listing: Listing,
    growing: set[str],
    before: list[Version],
    is_by_line: Callable[[str], bool],
    *,
    shows_time: bool,
) -> list[File]:
    """Return the files, each with its status.

    A new file is not checksummed yet, unless it may be an old one under a new name.
    With `shows_time`, the reader gives each file's mtime as a column.
    """
    now_ns = time.time_ns()
    places = defaultdict(list)  # a list of paths may name a file twice
    for place, old in enumerate(before):
        places[old.path].append(place)
    files = []
    for index, (path, seen) in enumerate(listing):
        file = File(path, seen if is_trusted(seen, now_ns) else None, seen[0], index=index, seen=seen)
        file.salt = str(seen[1]) if shows_time else ""
        if path in growing:
            file.stamp, file.is_growing = None, True
            file.size = end_of_last_line(path, file.size) if is_by_line(path) else 0
        if places.get(path):
            file.was = places[path].pop(0)
            _classify(file, before[file.was], is_by_line)
        # A file that is being written over from the top grows too, but has lost rows for the moment.
        if file.is_growing and (file.status is Status.REWRITTEN or not file.size):
            raise still_writing(path)
        files.append(file)
    _find_renames(files, before, [place for left in places.values() for place in left])
    return files


def _classify(file: File, old: Version, is_by_line: Callable[[str], bool]) -> None:
    status = Status.REWRITTEN
    if file.seen == old.stamp:
        file.checksum, status = old.checksum, Status.SAME
    elif file.size == old.size:
        status = Status.SAME if file.sum_up() == old.checksum else status
    elif old.size == 0:
        file.status = Status.GROWN
        return
    elif file.size > old.size and is_by_line(file.path):
        opening, file.checksum = file.checksums(old.size, file.size)
        if opening == old.checksum and is_line_boundary(file.path, old.size):
            file.start, status = old.size, Status.GROWN
    file.follow(old, status)


def _find_renames(files: list[File], before: list[Version], gone: list[int]) -> None:
    sizes = {before[place].size for place in gone}
    by_content = {(before[place].size, before[place].checksum): place for place in gone}
    for file in files:
        if file.status is Status.NEW and file.size in sizes:
            file.was = by_content.pop((file.size, file.sum_up()), None)
            if file.was is not None:
                file.follow(before[file.was], Status.RENAMED)


def pack(files: list[File]) -> dict[str, Any]:
    """Return the files as they are stored. Those that are alike share what was inferred of them."""
    inferred: dict[str, int] = {}
    rows = []
    for file in files:
        shared = inferred.setdefault(json.dumps([file.schema, file.rejected]), len(inferred))
        rows.append([file.path, file.stamp and list(file.stamp), file.size, file.sum_up(), shared])
    return {"files": rows, "evidence": list(inferred)}


def unpack(remembered: dict[str, Any]) -> list[Version]:
    inferred = [json.loads(shared) for shared in remembered["evidence"]]
    return [
        Version(path, seen and tuple(seen), size, checksum, *inferred[shared])
        for path, seen, size, checksum, shared in remembered["files"]
    ]
