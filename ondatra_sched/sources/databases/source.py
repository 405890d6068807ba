"""Makes a table of a connection a source, of which the warehouse keeps a copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases import copying
from ondatra_sched.sources.databases.connection_fetch import ConnectionFetch
from ondatra_sched.sources.databases.fetching import Fetched, Wanted
from ondatra_sched.sources.databases.verifying import differences
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import NEVER, Context, Need, RowWiseQuery, ScanSource, with_slack
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import Change, Unsupported
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.write_result import WriteResult


class DatabaseSource(ScanSource):
    is_outside = True
    must_be_copied = True

    def __init__(self, scan: Scan, context: Context, need: Need) -> None:
        super().__init__(scan, context, need)
        self._name = ".".join(scan.patterns)
        self._index = identifier(*f"{need.key} index".split(".", 1))
        reads = sorted(
            {read for read in context.table_reads if (read.connection, *read.path) == scan.patterns}
        )
        connections = {name.lower(): found for name, found in context.settings.connections.items()}
        self._connection = connections[scan.patterns[0].lower()]
        self._wanted = Wanted(reads, {} if need.wants_all else need.remembered or {})
        if context.is_aside and not self._has_all_columns():
            self._wanted = Wanted(reads, {})
        self._is_due = False
        if not (context.is_aside and self._wanted.remembered):  # a plan shows what the edits alone change
            self._ask()

    def change(self) -> str:
        if self.fetch:
            return f"{self._name} changed" if self._has_news() else ""
        if not self._is_due or (self._shared.vouches_for(self._wanted) and self._shared.is_unmoved()):
            return ""
        return f"{self._name} may have changed"

    def remembered(self) -> Any:
        return self._fetched().remembered if self.fetch else self._wanted.remembered

    def relation(self) -> str:
        return f"(SELECT * EXCLUDE ({copying.BLOCK}) FROM ({copying.typed_rows(self._whole())}))"

    def load(self, session: Session, table: str, query: RowWiseQuery) -> WriteResult:
        fetched = self._whole()
        with self._naming_the_table():
            written = copying.load(session, fetched, table, self._index)
        if fetched.remembered["fields"] != (self.need.earlier or {}).get("fields"):
            written.notes = [
                f"{self._name}.{field.name} is read as text, since {field.why_text}"
                for field in fetched.fields
                if field.why_text
            ]
        return written

    def load_change(self, table: str, held: WriteResult, query: RowWiseQuery, in_order: bool) -> WriteResult:
        if self._fetched().blocks is None:
            raise Unsupported("it was fetched whole")
        with self._naming_the_table():
            return held.after(
                copying.replace_blocks(self.context.session, self._fetched(), table, self._index)
            )

    def differences(self, table: str) -> Change | str | None:
        """Returns how the copy differs from the source, leaving out the blocks that were written since.

        It returns None if they agree, and the reason if they cannot be compared.
        """
        with self._naming_the_table():
            now = self._shared.fetch({"": Wanted(self._wanted.reads, {})})[""]
            if isinstance(now, OndatraError):
                raise now
            return differences(self.context.session, self.need.earlier or {}, now, table, self._index)

    def _ask(self) -> None:
        """Joins the connection's fetch, and tells the idle check how long this copy may be trusted."""
        context, reads = self.context, self._wanted.reads
        self._shared = self._join()
        if self._shared.is_done and self._has_lost_its_index():
            self._wanted = Wanted(reads, {})
            self._shared = self._join()
        look, every = self._shared.look, self._connection.every
        wait = with_slack(every)
        self._is_due = not (self._shared.vouches_for(self._wanted) and 0 <= context.now - look.at < wait)
        if self._shared.is_done or (self._is_due and not context.is_dry):
            self.fetch = self._shared
        self.due_at = look.at + wait if every else NEVER if look.position else 0
        if self._shared.is_done and look.position and not every:
            module, argument = look.probe
            context.watch.probe(f"{self._connection.name} {look.position}", module, argument, look.position)

    def _join(self) -> ConnectionFetch:
        """Returns the run's fetch for the connection, or a new one if that is done and does not fit."""
        make = partial(ConnectionFetch, self.context, self._connection)
        for number in count():
            shared = self.context.shared(f"connection {self._connection.name} {number}", make)
            if not shared.is_done:
                shared.wanted[self.need.key] = self._wanted
            if shared.serves(self.need.key, self._wanted):
                break
        return shared

    def _has_all_columns(self) -> bool:
        held = {column.name for column in self.need.held.columns} if self.need.held else set()
        return not any(
            read.wants(name) or (name.lower() in read.excluded and name not in held)
            for name in self._wanted.remembered.get("unread", ())
            for read in self._wanted.reads
        )

    def _has_lost_its_index(self) -> bool:
        result, held = self._shared.results.get(self.need.key), self.need.held
        if not isinstance(result, Fetched) or result.blocks is None or not self._has_news():
            return False
        if self.need.key not in self._shared.indexes:
            self._shared.indexes[self.need.key] = copying.indexed(self.context.session, self._index)
        return not held or self._shared.indexes[self.need.key] != held.fingerprint

    def _has_news(self) -> bool:
        return self._fetched().remembered != self._wanted.remembered

    def _fetched(self) -> Fetched:
        result = self._shared.results[self.need.key]
        if isinstance(result, OndatraError):
            raise OndatraError(f"{self._name}: {result.message}", result.hint)
        return result

    def _whole(self) -> Fetched:
        assert self._fetched().rows and self._fetched().blocks is None
        return self._fetched()

    @contextmanager
    def _naming_the_table(self) -> Iterator[None]:
        """It also keeps a failure from being taken for one that a rebuild could get round."""
        try:
            yield
        except OndatraError as error:
            raise OndatraError(f"{self._name}: {error.message}", error.hint) from None
