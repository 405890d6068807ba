"""Reads the argv of a unit, and tells the tick what kind of start it is. On the idle path."""

import os
import sys
import time

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import ID_FILE, Layout, find_layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.project.stamps import stamp
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.argv import FORMAT, GUARD_OPTIONS, HANDOVER, WATCHER
from ondatra_sched.schedule.memory import SETTLE_SECONDS, inode_of, sync_is_due
from ondatra_sched.schedule.traits import NAMES, traits_of

if TYPE_CHECKING:
    from ondatra_sched.schedule.guard import Guard

MAX_LOG_BYTES = 1024 * 1024
_ROLE = "ONDATRA_ROLE"  # a variable: "parent" for a process that only waits, "worker" for the one it starts


def parse_firing(argv: "list[str]") -> "Firing | None":
    """Return the firing that the arguments stand for, or None unless `firing_argv` made them."""
    match argv:
        case ["run", "--timer", timer, "--project", root, "--job", job, *rest]:
            guard = dict(zip(rest[::2], rest[1::2], strict=False))
            if tuple(rest[::2]) != GUARD_OPTIONS[: len(guard)] or not guard.get("--since", "0").isdecimal():
                return None
        case ["schedule", "sync", "--timer", timer, "--project", root]:
            job, guard = WATCHER, {}
        case _:
            return None
    match timer.split(":"):
        case [version, backend, project_id, inode] if version == f"v{FORMAT}" and inode.isdecimal():
            return Firing(backend, project_id, int(inode), root, job, guard) if backend in NAMES else None
    return None


def repair_if_moved(layout: Layout) -> "str | None":
    """Point the units at a project that has moved here, before a typed run. Return a note if so."""
    root, inode = memory.recall_pair(layout, memory.HOME)
    if root is None or root == layout.root or inode != inode_of(layout.root):
        return None
    from ondatra_sched.schedule.moving import follow_move

    return follow_move(layout)


class Firing:
    """Stands for one start by the scheduler."""

    layout: Layout  # set by `find_project`

    def __init__(
        self, backend: str, project_id: str, inode: int, root: str, job: str, guard: "dict[str, str]"
    ) -> None:
        self.backend = backend
        self.traits = traits_of(backend)
        self.job = job
        self.is_watcher = job == WATCHER
        self._handover = os.environ.pop(HANDOVER, "")
        self.trigger, attempt = (self._handover or "schedule 1").split()
        self.attempt = int(attempt)
        self.is_second_look = self.is_watcher and bool(self._handover)
        self._environment = os.environ.copy()  # a source may change it
        self._role = os.environ.pop(_ROLE, "")
        self._is_exposed = False  # to being killed with its unit
        self.is_served = False  # by a run that began after its slot
        self.notes: list[str] = []
        self._project_id = project_id
        self._inode = inode
        self._root = root
        self._guard_options = guard
        self._guard: Guard | None = None
        self._started = self._began = time.time()  # the process, and its last run
        definition, self._log = self.traits.unit_files(project_id, job)
        self._written = stamp(definition)  # taken now, since a repair writes it anew

    def detach(self) -> "int | None":
        """Play this process's part, where the scheduler kills the process of a unit that is removed.

        Returns the worker's exit code in a parent, and None in a process that is to go on.
        """
        if self.is_second_look:  # detached already; by now the watcher has gone, and the OS watches again
            time.sleep(SETTLE_SECONDS)
            return None
        if sys.platform == "win32" or not self.traits.kills_on_removal:
            return None
        if self._role == "worker":
            if os.getsid(0) != os.getpid():
                os.setsid()
            return None
        self._rotate_log()
        if not self._role and not self._handover and self.job == PIPELINE:
            self._is_exposed = True  # it may well be idle, and then a second process is not worth its start
            return None
        # A new program and not a fork, in which macOS's network libraries would be unsafe.
        argv, environment = self._successor(self._handover)
        worker = os.posix_spawn(argv[0], argv, {**environment, _ROLE: "worker"})
        exit_code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        return exit_code if exit_code >= 0 else 128 - exit_code

    def detach_for_work(self, handover: str = "") -> None:
        """Start again as a parent and its worker, if the work that is due could be killed with the unit."""
        if self._is_exposed:
            argv, environment = self._successor(handover)
            os.execve(argv[0], argv, {**environment, _ROLE: "parent"})

    def find_project(self) -> Layout:
        """Find the project. After a rename in the same parent, repair the units and add to `notes`."""
        if self.traits.is_remote:
            self.layout = find_layout(self._root)
        elif inode_of(self._root) == self._inode and self._has_no_other_id():  # inodes are used again
            self.layout = Layout(self._root)
        else:
            self.detach_for_work()
            from ondatra_sched.schedule.moving import find_again, try_to_follow

            self.layout = find_again(self._root, self._project_id, self._inode)
            self.notes += try_to_follow(self.layout)
        if self._guard_options:
            self._load_guard()
        return self.layout

    def sync_is_due(self) -> bool:
        """Return whether to sync. Every tick asks, since a watcher misses a save made while it was off."""
        is_due = not self.traits.is_remote and (self.is_watcher or sync_is_due(self.layout))
        if is_due:
            self.detach_for_work()
        return is_due

    def take_trigger(self) -> str:
        """Return the trigger: manual after `schedule run`, queued for a slot that was held back."""
        if self._handover:
            return self.trigger
        if self._take_request():
            self.trigger = "manual"
            return self.trigger
        minute, is_served = memory.recall_pair(self.layout, memory.OVERRAN + self.job)
        if minute == self._started // 60 and memory.forget(self.layout, memory.OVERRAN + self.job):
            self.trigger, self.is_served = "queued", bool(is_served)
        return self.trigger

    def is_extra(self) -> bool:
        """Return whether this firing is no slot of the schedule. Ask after `take_trigger`."""
        is_manual = self.trigger == "manual"  # it serves a slot that has passed, and is never dropped
        if not self._guard or (self._handover and not is_manual):
            return False
        from ondatra_sched.schedule.guard import EARLY_SECONDS

        is_slot = self._guard.take_slot(0 if is_manual else EARLY_SECONDS)
        is_exact = "--exact" in self._guard_options and self._guard.is_in_its_zone
        return not (is_slot or is_manual or is_exact)

    def begin(self) -> None:
        """Note that the run starts now, after any wait for its turn, and so serves every trigger so far."""
        self._began = time.time()
        if not self.traits.starts_every_trigger:
            self._take_request()

    def is_owed_a_run(self) -> bool:
        """Return whether the OS dropped a trigger in mid-run, because this process was still there."""
        if self.traits.starts_every_trigger:
            return False
        try:
            is_owed = time.time() // 60 != self._started // 60 and self._is_owed_a_slot()
        except (OndatraError, OSError):  # the run is over, and the next slot will come
            is_owed = False
        if is_owed := self._take_request() or is_owed:
            self.detach_for_work("queued 1")
        return is_owed

    def start_afresh(self, trigger: str, attempt: int) -> None:
        """Replace this process, stuck work and all. On Windows this returns, and the caller must exit."""
        if not self.traits.can_exec:
            self._spawn_successor(f"{trigger} {attempt}")  # it waits in the queue until this one is gone
        else:
            os.execve(sys.executable, *self._successor(f"{trigger} {attempt}"))

    def finish(self) -> None:
        self.traits.after_tick(self.layout, self.job)

    def look_again_later(self) -> None:
        """Start a second look at the file, since the OS misses a save made as the watcher exits."""
        if not self.is_second_look:
            self._spawn_successor("queued 1")

    def _successor(self, handover: str) -> "tuple[list[str], dict[str, str]]":
        """Return the argv and the environment of the process that takes over."""
        return [sys.executable, *sys.orig_argv[1:]], {**self._environment, HANDOVER: handover}

    def _spawn_successor(self, handover: str) -> None:
        from ondatra_sched.schedule.programs import spawn

        spawn(*self._successor(handover), os.path.expanduser("~"))

    def _is_owed_a_slot(self) -> bool:
        """Return whether a slot came in mid-run for which the scheduler may not fire again."""
        from ondatra_sched.schedule.slots import InstalledSlots

        slots = InstalledSlots(self.backend, self._project_id, self.job)
        if not slots.any_since(self._started):
            return False
        now = time.time()
        is_served = not slots.any_since(self._began)
        is_owed = not is_served and not slots.will_fire_again()
        if self._guard and (is_served or is_owed):
            memory.keep(self.layout, memory.FIRED + self.job, now)
        if is_owed:
            return True
        if not self.traits.drops_slots_in_mid_run:
            memory.keep(self.layout, memory.OVERRAN + self.job, (int(now // 60), is_served))
        return False

    def _load_guard(self) -> None:
        from ondatra_sched.schedule.guard import Guard

        cron, since, zone, _ = (self._guard_options.get(option, "") for option in GUARD_OPTIONS)
        start = float(since) if since else self._written[1] / 1e9 if self._written else 0.0
        self._guard = Guard(self.layout, self.job, cron, start, zone)
        self.notes += self._guard.load(self._follow_zone)

    def _follow_zone(self) -> "list[str]":
        if self.traits.is_remote:
            return []
        self.detach_for_work()
        from ondatra_sched.schedule.moving import follow_zone

        return follow_zone(self.layout)

    def _has_no_other_id(self) -> bool:
        try:
            with open(os.path.join(self._root, ID_FILE), "rb") as file:
                return file.read().strip() == self._project_id.encode()
        except OSError:
            return True

    def _take_request(self) -> bool:
        return memory.forget(self.layout, memory.REQUEST + self.job)

    def _rotate_log(self) -> None:
        found = stamp(self._log)
        if found and found[0] > MAX_LOG_BYTES:
            os.replace(self._log, self._log + ".1")
