"""Reads what the schedulers hold for one project."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.lock import Lock
from ondatra_sched.schedule.argv import FORMAT, WATCHER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.backends import NATIVE, Backends
from ondatra_sched.schedule.identity import holds, new_id, read_id
from ondatra_sched.schedule.memory import inode_of
from ondatra_sched.schedule.unit import Entry, Unit

_TIMEOUT_SECONDS = 120


class Installed:
    def __init__(self, layout: Layout, backends: Backends | None = None, project_id: str = "") -> None:
        self.layout = layout
        self.backends = backends or Backends(layout=layout)
        self.inode = inode_of(layout.root) or 0
        known_id = project_id or read_id(layout)
        self.entries = self.backends.read(known_id or "")
        if not known_id:  # the project is read-only, or its id file was deleted
            ours = (entry.unit.project_id for entry in self.entries if self._is_of_this_folder(entry.unit))
            known_id = next(ours, None) or new_id(layout)
            self.entries = [entry for entry in self.entries if entry.unit.project_id == known_id]
        self.project_id = known_id

    @property
    def jobs(self) -> dict[str, Entry]:
        return {entry.unit.job: entry for entry in self.entries if entry.unit.job != WATCHER}

    def find(self, job: str) -> Entry | None:
        """Return the job's unit or None. Raise if a scheduler that may hold it could not be read."""
        if not self.entries and self.backends.read_errors:
            raise self.backends.read_errors[0]
        return self.jobs.get(job)

    def other_home(self) -> str | None:
        """Return the folder of another clone, if the units point at one."""
        homes = {(entry.unit.root, entry.unit.inode) for entry in self.entries if entry.unit.root}
        others = (
            root for root, inode in homes if self._is_elsewhere(root) and holds(root, self.project_id, inode)
        )
        return next(others, None)

    def claim(self, force: bool) -> None:
        """Refuse units that are not this folder's, or this version's, to change."""
        self.backends.require_all_read()
        if force:
            return
        if home := self.other_home():
            raise OndatraError(
                f"This project is already scheduled from another clone, {home}.",
                "Run the command there, or add --force to act from here. "
                "To schedule both, delete .ondatra/project-id in this one.",
            )
        if any(entry.unit.format > FORMAT for entry in self.entries):
            raise OndatraError(
                "This project's schedule was installed by a newer ondatra-sched.",
                "Upgrade ondatra-sched, or add --force to replace it.",
            )

    def backend_name(self, asked: str | None = None) -> str:
        """Return the backend that an install would use, even if it is not here, as for a dry run."""
        if asked or self.entries:
            return asked or self.entries[0].backend
        try:
            return self.backends.choose().name
        except OndatraError:
            return NATIVE

    def ready_backend(self, asked: str | None = None) -> Backend:
        """Return the prepared backend. A project stays with the one it has until another is asked for."""
        backend = self.backends[self.backend_name(asked)] if asked or self.entries else self.backends.choose()
        backend.prepare()
        if backend.traits.is_remote and all(entry.backend != backend.name for entry in self.entries):
            self.entries += backend.read(self.project_id)  # only now is it known where to look
        return backend

    def unit_for(
        self,
        job: str,
        cron: str,
        backend: Backend,
        timezone: str = "",
        *,
        pinned: bool = False,
        suspended: bool = False,
    ) -> Unit:
        """Return a unit for this folder. Its slots count from now, unless they are those of the old one."""
        old = self.jobs.get(job)
        since = int(self.backends.now)
        is_same = old and (old.unit.cron, old.unit.timezone) == (cron, timezone)
        if (
            old
            and is_same
            and self.carries_on(old, backend)
            and (old.unit.suspended if suspended else old.active)
        ):
            since = old.unit.since
        unit = Unit(
            self.project_id, job, self.layout.root, self.inode, backend.program(), cron, suspended, since
        )
        zone = old.unit.zone if old and old.backend == backend.name else ""  # a remote scheduler keeps it
        return unit._replace(zone=zone, timezone=timezone, pinned=pinned)

    def carries_on(self, old: Entry, backend: Backend) -> bool:
        """Return whether a new unit's ticks will know which slots `old` has served. A clone's will not."""
        is_this_folder = old.unit.root == self.layout.root or old.unit.inode == self.inode
        return old.backend == backend.name and (is_this_folder or backend.traits.is_remote)

    def unit_like(self, old: Unit, backend: Backend, *, suspended: bool) -> Unit:
        """Return a unit for this folder, with the cron and the zone of `old`."""
        return self.unit_for(old.job, old.cron, backend, old.timezone, pinned=old.pinned, suspended=suspended)

    def is_outdated(self, entry: Entry) -> bool:
        """Return whether the unit must be written anew. One that was edited is left for the user to mend."""
        return bool(
            entry.unit.root and not entry.edited and self.backends[entry.backend].why_outdated(entry.unit)
        )

    def _is_elsewhere(self, root: str) -> bool:
        """Return whether `root` is another folder, and not just a link left where the project was."""
        return os.path.realpath(root) != self.layout.root

    def _is_of_this_folder(self, unit: Unit) -> bool:
        return unit.root == self.layout.root and holds(unit.root, unit.project_id, unit.inode)


@contextmanager
def changing(layout: Layout, project_id: str = "") -> Iterator[Installed]:
    """Hold the lock under which commands, ticks and the watcher change a project's units."""
    with Lock(layout, "schedule") as lock:
        if not lock.acquire(_TIMEOUT_SECONDS):
            raise OndatraError("Another command is still changing this project's schedules.", "Try again.")
        try:
            yield Installed(layout, project_id=project_id)
        except OSError as error:
            raise file_error(error) from error


def file_error(error: OSError) -> OndatraError:
    return OndatraError(
        f"Cannot change {error.filename or 'the schedule'}: {error.strerror}.",
        "Check that its disk has room, and that this user may write there.",
    )
