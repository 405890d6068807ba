"""S3 objects and web addresses as a source: they are mirrored, and then read as local files."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import stamp
from ondatra_sched.sources.files.listing import Listing
from ondatra_sched.sources.files.patterns import is_glob
from ondatra_sched.sources.files.source import FileSource
from ondatra_sched.sources.remote import mirroring
from ondatra_sched.sources.remote.mirror import LeftToDuckDB, Listed, Mirror, keep_only_mirrors
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import Context, Fetch, Need, Result, RowWiseQuery, ScanSource
from ondatra_sched.sql.quoting import identifier, literals
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.write_result import WriteResult

_VERSION = "remote"  # in what a table remembers


class _MirrorFetch(Fetch):
    """Brings one mirror up to date, for all the scans that name the same addresses."""

    def __init__(self, scan: Scan, context: Context) -> None:
        self._patterns = scan.patterns
        self._environment = context.environment
        self.salt = _salt(scan, context)
        self.mirror = Mirror(context.settings.layout, self.salt)
        self.found: list[Listed] = []
        self.is_downloaded = self.is_left_to_duckdb = False

    def run(self, download: bool = True) -> bool:
        try:
            self.found = mirroring.look(self._patterns, self.mirror, self._environment, download=download)
        except LeftToDuckDB:
            self.is_left_to_duckdb = True
            self.mirror.keep_only(())
        self.is_done, self.is_downloaded = True, download
        return self.mirror.has_changed or self.is_left_to_duckdb

    def close(self) -> None:
        self.mirror.is_closed = True


class RemoteSource(FileSource):
    """A dry run has no fetches, so it asks the server itself, and downloads only if it needs the rows."""

    is_outside = True

    def __new__(cls, scan: Scan, context: Context, need: Need) -> Any:
        if _fetch_for(scan, context).is_left_to_duckdb:
            return DirectSource(scan, context, need)
        return super().__new__(cls)

    def __init__(self, scan: Scan, context: Context, need: Need) -> None:
        self._fetch = _fetch_for(scan, context)
        self.fetch = None if context.is_dry else self._fetch
        self._version = mirroring.version_of(self._fetch.found)
        super().__init__(scan, context, need)
        self.size = sum(listed.size for listed in self._fetch.found)
        if self._fetch.found:
            argument = (scan.patterns, self._fetch.salt)
            context.watch.probe(self._fetch.salt, mirroring.__name__, argument, self._version)

    def _list(self) -> Listing:
        # From the root, or a `key=value` folder above the project would become a column.
        relative, mirror = self.context.settings.layout.relative, self._fetch.mirror
        paths = [(relative(mirror.path(url)), url) for listed in self._fetch.found for url in listed.urls]
        self.names = dict(paths)
        if not self._fetch.is_downloaded:
            return []
        listing = []
        for path, url in paths:
            if not (taken := stamp(path)):
                raise OndatraError(
                    f"The copy of {url} was deleted in mid-run.", "The next run fetches it again."
                )
            self.context.watch.written(path)  # a view may read it
            listing.append((path, taken))
        return listing

    def change(self) -> str:
        if not self.context.is_dry:
            with self._naming_addresses():
                return super().change()
        is_same = (self.need.remembered or {}).get(_VERSION) == self._version
        return "" if is_same else f"{self.scan.patterns[0]} changed"

    def remembered(self) -> Any:
        return {**(super().remembered() or {}), _VERSION: self._version}

    def prepare(self, is_read: bool) -> None:
        with self._naming_addresses():
            super().prepare(is_read)

    def relation(self) -> str:
        with self._naming_addresses():
            return super().relation()

    def attempt(self, transaction: Callable[[], Result]) -> Result:
        with self._naming_addresses():
            return super().attempt(transaction)

    def load(self, session: Session, table: str, query: RowWiseQuery) -> WriteResult:
        written = super().load(session, table, query)
        return replace(written, notes=list(map(self._with_addresses, written.notes)))

    def _require_files(self) -> None:
        if not self._fetch.is_downloaded:
            self._fetch.run()
            self._listing = self._list()
        if "allow_empty" in dict(self.scan.options):
            return
        may_be_emptied = self.need.only_adds and (self.need.earlier or {}).get("columns")
        for pattern, listed in zip(self.scan.patterns, self._fetch.found, strict=True):
            if not listed.urls and not (may_be_emptied and is_glob(pattern)):
                problem = "No object matches" if is_glob(pattern) else "There is no object"
                raise OndatraError(f"{problem} {pattern}.", "Check the bucket's name and the key.")

    @contextmanager
    def _naming_addresses(self) -> Iterator[None]:
        try:
            yield
        except OndatraError as error:
            error.message, error.hint = map(self._with_addresses, (error.message, error.hint))
            raise

    def _with_addresses(self, text: str) -> str:
        for path, url in (self.names or {}).items():
            text = text.replace(path, url) if path in text else text
        return text


class DirectSource(ScanSource):
    """DuckDB reads the addresses itself, in full and on every tick."""

    due_at = 0
    size = sys.maxsize

    def change(self) -> str:
        return "reads a URL"

    def remembered(self) -> Any:
        return None

    def signature(self) -> object:
        return self.context.now

    def relation(self) -> str:
        options = "".join(f", {identifier(name)} = {value}" for name, value in self.scan.options)
        return f"{self.scan.function}([{literals(self.scan.patterns)}]{options})"


def drop_unread_mirrors(context: Context, scans: Iterable[Scan]) -> None:
    """Delete the mirrors that none of these scans reads."""
    keep_only_mirrors(context.settings.layout, [_salt(scan, context) for scan in scans])


def _fetch_for(scan: Scan, context: Context) -> _MirrorFetch:
    fetch = context.shared(f"mirror {scan.patterns}", lambda: _MirrorFetch(scan, context))
    if context.is_dry and not fetch.is_done:
        fetch.run(download=False)
    return fetch


def _salt(scan: Scan, context: Context) -> str:
    """Return what names a mirror and its files. It cannot be guessed if an address holds a secret."""
    return context.environment.masker.digest("mirror", scan.patterns)
