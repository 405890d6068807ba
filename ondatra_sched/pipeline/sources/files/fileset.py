"""The files of one scan: what changed since the model last read them, and SQL for their rows."""

import hashlib
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.sources.files.listing import Listing
from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.warehouse.quoting import literals
from ondatra_sched.warehouse.session import QueryError, Session


class StillWriting(Exception):
    """A file cannot be read whole just now. The text is the reason."""


def is_unchanged(listing: Listing, remembered: Any) -> bool:
    return bool(remembered) and [[path, *stamp] for path, stamp in listing] == remembered["stamps"]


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
        if not listing and scan.function != "glob":
            raise OndatraError(
                f"No file matches {', '.join(scan.patterns)}.", "Paths start at the project's root."
            )
        self._scan = scan
        self._listing = listing
        self._sums = {}
        for path, _ in listing:
            with open(path, "rb") as file:
                self._sums[path] = hashlib.file_digest(file, "sha1").hexdigest()
        before = remembered["sums"] if remembered else {}
        changed = [path for path in {**self._sums, **before} if before.get(path) != self._sums.get(path)]
        self.reason = f"{changed[0]} changed" if changed else None
        self.signature = hashlib.sha1(ascii(self._sums).encode()).hexdigest()
        self.adds_filename = False

    def prepare(self) -> None:
        self.adds_filename = False

    def relation(self) -> str:
        options = "".join(f", {name} = {value}" for name, value in self._scan.options)
        return f"{self._scan.function}([{literals(self._sums)}]{options})"

    def appended(self) -> str | None:
        return None

    def reconsider(self, error: QueryError) -> bool:
        return False

    def confirm(self) -> None:
        pass

    def remembered(self) -> Any:
        return {"stamps": [[path, *stamp] for path, stamp in self._listing], "sums": self._sums}

    def close(self) -> None:
        pass
