"""The files that a target reads itself."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ondatra_sched.pipeline.digest import digest
from ondatra_sched.pipeline.sources.files.fileset import FileSet, is_unchanged
from ondatra_sched.pipeline.sources.files.listing import Listing
from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.warehouse.session import QueryError

if TYPE_CHECKING:
    from ondatra_sched.pipeline.workspace import Workspace

Result = TypeVar("Result")


class Reading:
    """Looks into the files only where their stamps are not the remembered ones, or their rows are wanted."""

    def __init__(
        self, workspace: "Workspace", listings: dict[Scan, Listing], remembered: dict[str, Any]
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

    def signatures(self) -> list[str]:
        return [self.files(scan).signature for scan in self._listings]

    def attempt(self, scans: Sequence[Scan], work: Callable[[], Result]) -> Result:
        """Does `work`, a whole transaction that reads the rows of `scans`, again if they were read wrongly."""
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
