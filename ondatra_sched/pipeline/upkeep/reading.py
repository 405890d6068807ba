"""The files that a target reads itself."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.pipeline.analysis.splicing import with_relations, without_filename
from ondatra_sched.pipeline.upkeep.target import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.files.fileset import FileSet, is_unchanged
from ondatra_sched.sources.files.listing import Listing
from ondatra_sched.sources.scan import Scan
from ondatra_sched.warehouse.session import QueryError

Result = TypeVar("Result")


class Reading:
    """Looks into the files only where their stamps are not the remembered ones, or their rows are wanted."""

    def __init__(
        self, workspace: Workspace, listings: dict[Scan, Listing], remembered: dict[str, Any]
    ) -> None:
        self._workspace = workspace
        self._listings = listings
        self._remembered = remembered
        self._open: dict[Scan, FileSet] = {}

    def __enter__(self) -> "Reading":
        return self

    def __exit__(self, *_: object) -> None:
        for files in self._open.values():
            files.close()

    def __contains__(self, scan: Scan) -> bool:
        return scan in self._listings

    def files(self, scan: Scan) -> FileSet:
        if scan not in self._open:
            workspace = self._workspace
            self._open[scan] = FileSet(
                workspace.session,
                scan,
                self._listings[scan],
                self._remembered.get(digest(scan)),
                workspace.watch,
                dry_run=not workspace.write,
            )
        return self._open[scan]

    def size(self, scan: Scan) -> int:
        return sum(taken[0] for _, taken in self._listings[scan])

    def changes(self) -> dict[Scan, str]:
        """Why each changed scan counts as changed."""
        return {
            scan: reason
            for scan, listing in self._listings.items()
            if not is_unchanged(listing, self._remembered.get(digest(scan)))
            and (reason := self.files(scan).reason)
        }

    @property
    def was_opened(self) -> bool:
        return bool(self._open)

    @property
    def has_scratch_files(self) -> bool:
        return any(files.has_scratch_files for files in self._open.values())

    def signatures(self) -> list[str]:
        return [self.files(scan).signature for scan in self._listings]

    def attempt(self, info: QueryInfo, work: Callable[[], Result]) -> Result:
        """Does `work`, a whole transaction that reads the files, again if they were read wrongly."""
        scans = {read.scan: None for read in info.reads if read.place and read.scan in self}
        for scan in self._listings:
            self.files(scan)
        for scan in scans:
            self.files(scan).prepare()
        while True:
            try:
                return work()
            except QueryError as error:
                if not any(self.files(scan).reconsider(error) for scan in scans):
                    raise

    def query(self, target: Target, copies: Mapping[Scan, Target]) -> str:
        """The target's query, over these files as they are to be read and over `copies` of the others."""

        def relation(scan: Scan) -> str:
            return copies[scan].table if scan in copies else self.files(scan).relation()

        padded = [
            place.alias
            for scan, place in target.info.reads
            if place and scan in self and self.files(scan).adds_filename
        ]
        return without_filename(
            self._workspace.session, with_relations(target.text, target.info, relation), padded
        )

    def confirm(self) -> None:
        for files in self._open.values():
            files.confirm()

    def remembered(self) -> dict[str, Any]:
        return {
            digest(scan): self._open[scan].remembered()
            if scan in self._open
            else self._remembered[digest(scan)]
            for scan in self._listings
        }
