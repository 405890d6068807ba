"""Finds what changed in the files of one scan since the model read them, and gives SQL for their rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from threading import Thread
from typing import Any, NamedTuple

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import Stamp, stamp
from ondatra_sched.sources.files.content import bytes_at, still_writing
from ondatra_sched.sources.files.copies import Copies, Piece
from ondatra_sched.sources.files.listing import Listing
from ondatra_sched.sources.files.memory import hints_from
from ondatra_sched.sources.files.provenance import Provenance
from ondatra_sched.sources.files.recheck import Overtaken, overtaken
from ondatra_sched.sources.files.versions import File, Status, Version, compare, pack, unpack
from ondatra_sched.sources.files.waiting import wait_for_writers
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sources.formats.reader import NoRows, Reader
from ondatra_sched.sources.formats.registry import reader_for
from ondatra_sched.sources.scan import ROW_READERS, Scan
from ondatra_sched.sources.source import Context, Need, StillWriting
from ondatra_sched.warehouse.changes import NotIncremental, Unsupported
from ondatra_sched.warehouse.session import QueryError

_RECIPE = digest(__version__, 2)  # the number is that of the stored format
_SUMMED_ASIDE_BYTES = 8 << 20
_ONLY_LISTED = (0, 0, 0, 0)  # the stamp of a file whose content does not matter


class Delta(NamedTuple):
    """Describes the way from the old files to these. `stale` and the keys of `moved` are old indexes."""

    pieces: list[Piece]  # to be read
    stale: set[int]  # files whose rows may have gone
    moved: dict[int, int]  # the index that each file has now, unless it is gone
    bytes_before: int
    bytes_stale: int


class FileSet:
    """Compares the listed files with the remembered ones. `names` has the URLs of files that are mirrors."""

    def __init__(
        self,
        scan: Scan,
        listing: Listing,
        context: Context,
        need: Need,
        names: Mapping[str, str] | None = None,
    ) -> None:
        self._session, self._scan, watch, remembered = context.session, scan, context.watch, need.remembered
        self._options = Options(self._session, scan.function, scan.options)
        hints = hints_from(need.earlier)._replace(query=need.query, names=names or {})
        self._hints = hints._replace(may_be_empty=need.only_adds and bool(hints.earlier))
        self._memory = remembered if remembered and remembered.get("recipe") == _RECIPE else {}
        self._first_read = (need.earlier or {}).get("first_read", [""])
        self._before = unpack(self._memory) if self._memory else []
        if scan.function == "glob":
            listing = [(path, _ONLY_LISTED) for path, _ in listing]
        stamps, growing = dict[str, Stamp](), set[str]()
        if not context.is_dry and names is None:
            stamps, growing = wait_for_writers(
                listing, self._unended(listing, need.earlier), watch, need.all_scans
            )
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
        def name(file: Version) -> str:
            return self._hints.names.get(file.path, file.path)

        changes = [
            f"{name(self._before[file.was])} was renamed to {name(file)}"
            if file.status is Status.RENAMED and file.was is not None
            else f"{name(file)} {file.status.value}"
            for file in self._files
            if file.status is not Status.SAME
        ]
        changes += [f"{name(self._before[was])} is gone" for was in sorted(self._gone())]
        if not changes:
            return None
        return changes[0] + (f" and {len(changes) - 1} more" if len(changes) > 1 else "")

    @property
    def signature(self) -> object:
        self._finish_summing()
        return [(file.path, file.size, file.sum_up()) for file in self._files]

    def prepare(self) -> None:
        """Choose how to read the files. Its statements may fail, so call it outside a transaction."""
        if self._reader:
            return
        unsummed = [file for file in self._files if not file.checksum]
        if sum(file.size for file in unsummed) <= _SUMMED_ASIDE_BYTES:
            for file in unsummed:
                file.sum_up()
        elif not self._summing:
            self._summing = Thread(target=_sum_up, args=(unsummed,), daemon=True)
            self._summing.start()
        parts = self._session, self._scan, self._options, self._files, self._copies
        reader = (reader_for(self._options) if self._files else Reader)(*parts, self._hints)
        is_known = "schema" in self._memory
        self._changed = [
            Piece(file, file.start if is_known else 0)
            for file in self._files
            if not is_known or file.status not in (Status.SAME, Status.RENAMED)
        ]
        with self._blaming_writers():
            reader.inspect(self._changed, self._memory.get("schema"))
            if columns := reader.stand_in(self._changed):
                reader = NoRows(*parts, self._hints._replace(earlier=columns))
                reader.inspect([], None)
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
        """Tell whether its relations name copies that `close` removes."""
        return any(piece.key in self._copies.paths for piece in self._read)

    def relation(self, *, indexed: bool = False) -> str:
        self._read = self.reader.whole
        return self.reader.rows(self._read, indexed=indexed)

    def read(self, pieces: list[Piece], *, indexed: bool = True) -> str:
        """Return a relation of the rows of some pieces."""
        if self._read is not self.reader.whole:  # which takes in any piece
            self._read = pieces
        return self.reader.rows(pieces, indexed=indexed)

    def appended(self) -> str | None:
        """Return a relation of the new rows, if no old row has changed or gone."""
        try:
            delta = self.delta()
        except NotIncremental:
            return None
        if delta.stale:
            return None
        return self.read(delta.pieces, indexed=False) if delta.pieces else f"(FROM {self.relation()} LIMIT 0)"

    @property
    def grew_at_end(self) -> bool:
        """Tell whether all that changed comes, in the order of reading, after all that was there."""
        old = self._files[: len(self._before)]
        return [file.was for file in old] == list(range(len(self._before))) and all(
            file.status is Status.SAME or (file is old[-1] and file.status is Status.GROWN) for file in old
        )

    def delta(self) -> Delta:
        schema = self.reader.schema()
        if schema is None:
            raise Unsupported(f"with these options or columns, {self._scan.function} reads its files whole")
        if digest(schema) != self._memory.get("schema"):
            raise Unsupported("the columns of its files, or their types, changed")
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
        """Tell, after a rollback, whether to try again. Raise if the files are at fault."""
        if grown := self._overtaken():
            for file in grown:  # from now on it is read from a copy of the lines that it had
                file.stamp, file.is_growing = None, True
            return True
        if isinstance(error, Overtaken) or not self._read:
            return False
        with self._blaming_writers():
            return self.reader.reconsider(error, self._read)

    def confirm(self) -> None:
        """Raise, before COMMIT, unless what was read is what will be remembered."""
        if grown := self._overtaken():
            raise Overtaken(grown[0].path)

    def remembered(self) -> dict[str, Any]:
        self._finish_summing()
        memory: dict[str, Any] = {"recipe": _RECIPE, **pack(self._files)}
        columns, fields = self._hints.earlier, self._memory.get("fields", [])
        if reader := self._reader:
            schema = reader.schema()
            memory["schema"] = digest(schema)
            if schema is not None and memory["schema"] != self._memory.get("schema"):
                columns = [
                    one for one in reader.columns() if one.name != "filename" or not reader.adds_filename
                ]
                fields = [list(field) for field in reader.fields()]
        elif not self.reason and "schema" in self._memory:
            memory["schema"] = self._memory["schema"]
        memory["adds_filename"] = (
            self.adds_filename if self._reader else self._memory.get("adds_filename", False)
        )
        memory["columns"] = [list(column) for column in columns]
        # Later deliveries leave this alone, so that they do not lift a history's refusal of a new reading.
        engine = digest(_RECIPE, self._session.value("SELECT version()"))
        newest = max((max(file.seen[1:3]) for file in self._files), default=0) / 1e9
        memory["first_read"] = self._first_read if self._first_read[0] == engine else [engine, newest]
        if fields:
            memory["fields"] = fields
        if self.provenance:
            memory["provenance"] = [[list(run) for run in self.provenance.runs], self.provenance.digests]
        return memory

    def close(self) -> None:
        self._copies.close()

    def _gone(self) -> set[int]:
        return set(range(len(self._before))) - {file.was for file in self._files}

    def _is_by_line(self, path: str) -> bool:
        return reader_for(self._options).is_by_line(self._options, path)

    def _unended(self, listing: Listing, remembered: Any) -> set[str]:
        """Return the changed files that stop in mid-line."""
        if self._scan.function not in ROW_READERS:
            return set()
        before = {path: seen for path, seen, *_ in (remembered or {}).get("files", ())}
        changed = ((path, seen[0]) for path, seen in listing if seen[0] and list(seen) != before.get(path))
        return {
            path
            for path, size in changed
            if bytes_at(path, size - 1, 1) not in b"\r\n" and self._is_by_line(path)
        }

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
        """Blame an error on a file's writer if the file is locked, or has changed since it was listed."""
        try:
            yield
        except OndatraError:
            for file in self._files:
                if not file.is_growing and stamp(file.path) != file.seen:
                    raise still_writing(file.path) from None
                bytes_at(file.path, 0, 1)
            raise

    def _finish_summing(self) -> None:
        if self._summing:
            self._summing.join()


def _sum_up(files: list[File]) -> None:
    with suppress(OndatraError, StillWriting):  # whoever needs the checksum meets it again, and reports it
        for file in files:
            file.sum_up()
