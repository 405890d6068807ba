"""The files of one scan: what changed since the model last read them, and SQL for their rows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from threading import Thread
from typing import Any, NamedTuple

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import stamp
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files.formats import is_by_line, reader_for
from ondatra_sched.sources.files.listing import Listing, matches
from ondatra_sched.sources.files.options import Options
from ondatra_sched.sources.files.patterns import is_glob
from ondatra_sched.sources.files.pieces import Copies, Piece
from ondatra_sched.sources.files.provenance import Provenance
from ondatra_sched.sources.files.reader import Reader
from ondatra_sched.sources.files.recheck import Overtaken, overtaken
from ondatra_sched.sources.files.settle import settle, still_writing
from ondatra_sched.sources.files.versions import File, Status, compare, pack, unpack
from ondatra_sched.sources.scan import ROW_READERS, Scan
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.session import QueryError, Session

_SUMMED_ASIDE_BYTES = 8 << 20
_ONLY_LISTED = (0, 0, 0, 0)  # the stamp of a file whose content does not matter


def is_unchanged(listing: Listing, remembered: Any) -> bool:
    if not remembered or len(listing) != len(remembered["files"]):
        return False
    return all(
        path == was[0] and list(taken) == was[1]
        for (path, taken), was in zip(listing, remembered["files"], strict=True)
    )


class Delta(NamedTuple):
    """The way from the remembered files to these. `stale` and the keys of `moved` are old indexes."""

    pieces: list[Piece]  # to be read
    stale: set[int]  # files whose rows may have gone
    moved: dict[int, int]  # the index that each file has now, unless it is gone
    bytes_before: int
    bytes_stale: int


class FileSet:
    def __init__(
        self,
        session: Session,
        scan: Scan,
        listing: Listing,
        remembered: Any,
        watch: Watch,
        dry_run: bool = False,
    ) -> None:
        self._session, self._scan, self._watch = session, scan, watch
        self._options = Options(session, scan)
        self._require_files(listing)
        self._recipe = digest(__version__, scan.function, scan.options, scan.wants_filename)
        self._memory = remembered if remembered and remembered.get("recipe") == self._recipe else {}
        self._before = unpack(self._memory) if self._memory else []
        self._is_by_line = partial(is_by_line, scan.function, self._options)
        if scan.function == "glob":
            listing = [(path, _ONLY_LISTED) for path, _ in listing]
        stamps, growing = ({}, set()) if dry_run else settle(listing, watch)
        listing = [(path, stamps.get(path, taken)) for path, taken in listing]
        shows_time = scan.function in ("read_text", "read_blob")
        self._files = compare(listing, growing, self._before, self._is_by_line, shows_time=shows_time)
        if growing:
            watch.expire()
        self._reader: Reader | None = None
        self._copies = Copies()
        self._changed: list[Piece] = []
        self._read: list[Piece] = []
        self._summing: Thread | None = None
        self.provenance_before = Provenance(*held) if (held := self._memory.get("provenance")) else None
        is_as_before = [file.was for file in self._files] == list(range(len(self._before)))
        self.provenance = self.provenance_before if is_as_before and not self.reason else None

    @cached_property
    def reason(self) -> str | None:
        changes = [
            f"{self._before[file.was].path} was renamed to {file.path}"
            if file.status is Status.RENAMED and file.was is not None
            else f"{file.path} {file.status.value}"
            for file in self._files
            if file.status is not Status.SAME
        ]
        changes += [f"{self._before[was].path} is gone" for was in sorted(self._gone())]
        if not changes:
            return None
        return changes[0] + (f" and {len(changes) - 1} more" if len(changes) > 1 else "")

    @property
    def signature(self) -> str:
        self._finish_summing()
        return digest([(file.path, file.size, file.sum_up()) for file in self._files])

    def prepare(self) -> None:
        """Chooses how to read the files. Its statements may fail, so call it outside a transaction."""
        if self._reader:
            return
        unsummed = [file for file in self._files if not file.checksum]
        if sum(file.size for file in unsummed) <= _SUMMED_ASIDE_BYTES:
            for file in unsummed:
                file.sum_up()
        elif not self._summing:
            self._summing = Thread(target=_sum_up, args=(unsummed,), daemon=True)
            self._summing.start()
        kind = reader_for(self._scan.function, self._options) if self._files else Reader
        reader = kind(self._session, self._scan, self._options, self._files, self._copies)
        is_known = "schema" in self._memory
        self._changed = [
            Piece(file, file.start if is_known else 0)
            for file in self._files
            if not is_known or file.status not in (Status.SAME, Status.RENAMED)
        ]
        with self._blaming_writers():
            reader.study(self._changed, self._memory.get("schema"))
        self._reader = reader

    @property
    def reader(self) -> Reader:
        self.prepare()
        assert self._reader
        return self._reader

    @property
    def adds_filename(self) -> bool:
        return bool(self._reader and self._reader.adds_filename)

    @property
    def has_scratch_files(self) -> bool:
        """Whether its relations name copies that `close` removes."""
        return bool(self._copies.paths)

    def relation(self, *, indexed: bool = False) -> str:
        self._read = self.reader.whole
        return self.reader.rows(self._read, indexed=indexed)

    def read(self, pieces: list[Piece], *, indexed: bool = True) -> str:
        """Like `relation`, for some pieces."""
        if self._read is not self.reader.whole:  # which takes in any piece
            self._read = pieces
        return self.reader.rows(pieces, indexed=indexed)

    def appended(self) -> str | None:
        """A relation of the new rows, if no old row has changed or gone."""
        try:
            delta = self.delta()
        except NotIncremental:
            return None
        if delta.stale:
            return None
        return self.read(delta.pieces, indexed=False) if delta.pieces else f"(FROM {self.relation()} LIMIT 0)"

    @property
    def grew_at_end(self) -> bool:
        """Whether all that changed comes, in the order of reading, after all that was there."""
        old = self._files[: len(self._before)]
        return [file.was for file in old] == list(range(len(self._before))) and all(
            file.status is Status.SAME or (file is old[-1] and file.status is Status.GROWN) for file in old
        )

    def delta(self) -> Delta:
        schema = self.reader.schema()
        if schema is None:
            raise NotIncremental(
                f"with these options or columns, {self._scan.function} reads its files whole"
            )
        if digest(schema) != self._memory.get("schema"):
            raise NotIncremental("the columns of its files, or their types, changed")
        redone = {Status.REWRITTEN, *([Status.RENAMED] if self.reader.depends_on_paths else [])}
        renamed = [
            Piece(file) for file in self._files if file.status is Status.RENAMED and file.status in redone
        ]
        stale = self._gone() | {
            file.was for file in self._files if file.was is not None and file.status in redone
        }
        return Delta(
            sorted([*self._changed, *renamed], key=lambda piece: piece.key),
            stale,
            {file.was: file.index for file in self._files if file.was is not None},
            sum(old.size for old in self._before),
            sum(self._before[was].size for was in stale),
        )

    def reconsider(self, error: QueryError) -> bool:
        """After a rollback: whether to try again. Raises if the files are at fault."""
        if grown := self._overtaken():
            for file in grown:  # from now on it is read from a copy of the lines that it had
                file.stamp, file.is_growing = None, True
            return True
        if isinstance(error, Overtaken) or not self._read:
            return False
        with self._blaming_writers():
            return self.reader.reconsider(error, self._read)

    def confirm(self) -> None:
        """Before COMMIT: raises unless what was read is what will be remembered."""
        if grown := self._overtaken():
            raise Overtaken(grown[0].path)

    def remembered(self) -> dict[str, Any]:
        self._finish_summing()
        memory = {"recipe": self._recipe, **pack(self._files)}
        if self._reader:
            memory["schema"] = digest(self._reader.schema())
        elif not self.reason and "schema" in self._memory:
            memory["schema"] = self._memory["schema"]
        if self.provenance:
            memory["provenance"] = [[list(run) for run in self.provenance.runs], self.provenance.digests]
        return memory

    def close(self) -> None:
        self._copies.close()

    def _gone(self) -> set[int]:
        return set(range(len(self._before))) - {file.was for file in self._files}

    def _require_files(self, listing: Listing) -> None:
        scan = self._scan
        if (
            scan.function not in ROW_READERS
            or "allow_empty" in self._options
            or (listing and len(scan.patterns) == 1)
        ):
            return
        paths = {path for path, _ in listing}
        for pattern in scan.patterns:
            if pattern not in paths and not matches(pattern, scan.function, self._watch):
                message = (
                    f"No file matches {pattern}." if is_glob(pattern) else f"There is no file {pattern}."
                )
                raise OndatraError(
                    message, "" if os.path.isabs(pattern) else "Paths start at the project's root."
                )

    def _overtaken(self) -> list[File]:
        if self._scan.function == "glob":
            return []
        self._finish_summing()
        in_place = {piece.file.index for piece in self._read if not piece.start}
        if self._scan.function not in ROW_READERS:
            in_place = set(range(len(self._files)))
        used = [file for file in self._files if file.index in in_place or file.status is not Status.SAME]
        for file in used:
            file.sum_up()
        return overtaken(used, in_place, self._is_by_line)

    @contextmanager
    def _blaming_writers(self) -> Iterator[None]:
        """A fault in a file that has changed since it settled is no fault of the file."""
        try:
            yield
        except OndatraError:
            for file in self._files:
                if not file.is_growing and stamp(file.path) != file.seen:
                    raise still_writing(file.path) from None
            raise

    def _finish_summing(self) -> None:
        if self._summing:
            self._summing.join()


def _sum_up(files: list[File]) -> None:
    with suppress(OndatraError):  # it is met again, and reported, by whoever needs the checksum
        for file in files:
            file.sum_up()
