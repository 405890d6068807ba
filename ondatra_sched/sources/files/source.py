"""Presents local files as a source."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.fileset import FileSet
from ondatra_sched.sources.files.listing import Listing, list_files, matches
from ondatra_sched.sources.files.memory import conventions, is_unchanged, last_written
from ondatra_sched.sources.files.patterns import is_glob
from ondatra_sched.sources.scan import ROW_READERS, Scan
from ondatra_sched.sources.source import Context, Need, Result, RowWiseQuery, ScanSource
from ondatra_sched.warehouse.changes import Unsupported
from ondatra_sched.warehouse.session import QueryError, Session
from ondatra_sched.warehouse.write_result import WriteResult


class FileSource(ScanSource):
    """Looks into the files only where their stamps are not the remembered ones, or their rows are wanted."""

    names: Mapping[str, str] | None = None  # the URL of each file, where they are mirrors
    conventions = staticmethod(conventions)
    last_written = staticmethod(last_written)

    def __init__(self, scan: Scan, context: Context, need: Need) -> None:
        super().__init__(scan, context, need)
        self._listing = self._list()
        self._files: FileSet | None = None
        self.size = sum(taken[0] for _, taken in self._listing)

    def _list(self) -> Listing:
        return list_files(self.scan, self.context.watch)

    @property
    def files(self) -> FileSet:
        if not self._files:
            self._require_files()
            self._files = FileSet(self.scan, self._listing, self.context, self.need, self.names)
        return self._files

    def change(self) -> str:
        is_same = self._listing and is_unchanged(self._listing, self.need.remembered)
        return "" if is_same else self.files.reason or ""

    def remembered(self) -> Any:
        return self._files.remembered() if self._files else self.need.remembered

    def relation(self) -> str:
        self.files.provenance = None  # whoever asks does not trace rows to their files
        return self.files.relation()

    def appended(self) -> str | None:
        return self.files.appended()

    def signature(self) -> str:
        return self.context.environment.masker.digest(self.files.signature)

    def adds_filename(self) -> bool:
        return self.files.adds_filename

    def is_passing(self) -> bool:
        return self.files.has_scratch_files

    def load(self, session: Session, table: str, query: RowWiseQuery) -> WriteResult:
        from ondatra_sched.sources.files.load import load_all

        return load_all(session, table, self.files, query)

    def load_change(self, table: str, held: WriteResult, query: RowWiseQuery, in_order: bool) -> WriteResult:
        from ondatra_sched.sources.files.load import load_change

        if in_order and not self.files.grew_at_end:
            raise Unsupported("a dependant relies on the order of its rows")
        session, rows = self.context.session, held.fingerprint.rows
        change = load_change(session, table, held.columns, rows, self.files, query)
        return held.after(replace(change, is_at_end=in_order))

    def prepare(self, is_read: bool) -> None:
        files = self.files  # which waits for their writers
        if is_read and self.scan.function in ROW_READERS:
            files.prepare()

    def attempt(self, transaction: Callable[[], Result]) -> Result:
        while True:
            try:
                return transaction()
            except QueryError as error:
                if not self.files.reconsider(error):
                    raise

    def confirm(self) -> None:
        self.files.confirm()

    def close(self) -> None:
        if self._files:
            self._files.close()

    def _require_files(self) -> None:
        scan, paths = self.scan, {path for path, _ in self._listing}
        is_excused = self.names is not None or any(name == "allow_empty" for name, _ in scan.options)
        if scan.function not in ROW_READERS or is_excused or (paths and len(scan.patterns) == 1):
            return
        may_be_emptied = self.need.only_adds and (self.need.earlier or {}).get("columns")
        for pattern in scan.patterns:
            if may_be_emptied and (is_glob(pattern) or os.path.isdir(pattern)):
                continue
            if pattern not in paths and not matches(pattern, scan.function, self.context.watch):
                message = (
                    f"No file matches {pattern}." if is_glob(pattern) else f"There is no file {pattern}."
                )
                raise OndatraError(
                    message, "" if os.path.isabs(pattern) else "Paths start at the project's root."
                )
