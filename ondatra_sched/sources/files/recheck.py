"""Finds out whether files stayed as they were between their checksum and the end of the read."""

from collections.abc import Callable, Collection, Iterable

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import stamp
from ondatra_sched.sources.files.content import is_line_boundary, still_writing
from ondatra_sched.sources.files.versions import File
from ondatra_sched.warehouse.session import QueryError


class Overtaken(QueryError):
    """A file grew while DuckDB read it. Like any failed statement, this is rolled back and reconsidered."""

    def __init__(self, path: str) -> None:
        OndatraError.__init__(self, f"{path} grew while it was read.")
        self.kind, self.line = "IOException", None


def overtaken(
    files: Iterable[File], in_place: Collection[int], is_by_line: Callable[[str], bool]
) -> list[File]:
    """Return the files read `in_place` that have gained lines. Raise if what was read may be torn."""
    grown = []
    for file in files:
        now = stamp(file.path)
        if now == file.stamp:
            continue
        if not now or file.checksums(file.size) != [file.sum_up()]:
            raise still_writing(file.path)
        if now != file.seen and file.index in in_place and not file.is_growing:
            is_longer = now[0] > file.size > 0 and now[3] == file.seen[3] and not file.is_sum_late
            if not (is_longer and is_by_line(file.path) and is_line_boundary(file.path, file.size)):
                raise still_writing(file.path)
            grown.append(file)
    return grown
