"""What the OS starts: the argv of a unit, and what the runner needs to know of it. On the idle path."""

import os
import sys
import time

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import ID_FILE, Layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.project.stamps import stamp
from ondatra_sched.schedule import memory

FORMAT = 1  # of installed units, their argv included
WATCHER = ""  # stands where a job's name would
MAX_LAUNCHD_LOG_BYTES = 1024 * 1024
SETTLE_SECONDS = 2.0  # for which a saved ondatra.toml must be unchanged
_HANDOVER = "ONDATRA_HANDOVER"  # a variable: "trigger attempt", from a process to the one that follows it


def firing_argv(
    backend: str, project_id: str, inode: int, root: str, job: str, guard: str = ""
) -> "list[str]":
    """`guard` is a cron expression: a firing counts only once one of its slots has passed."""
    timer = ["--timer", f"v{FORMAT}:{backend}:{project_id}:{inode}", "--project", root]
    if job == WATCHER:
        return ["schedule", "sync", *timer]
    return ["run", *timer, "--job", job, *(["--only-after", guard] if guard else [])]


def parse_firing(argv: "list[str]") -> "Firing | None":
    """`argv` is without the program. None for anything but what `firing_argv` gives."""
    match argv:
        case ["run", "--timer", timer, "--project", root, "--job", job]:
            guard = ""
        case ["run", "--timer", timer, "--project", root, "--job", job, "--only-after", guard]:
            pass
        case ["schedule", "sync", "--timer", timer, "--project", root]:
            job, guard = WATCHER, ""
        case _:
            return None
    match timer.split(":"):
        case [version, backend, project_id, inode] if version == f"v{FORMAT}" and inode.isdecimal():
            return Firing(backend, project_id, int(inode), root, job, guard)
    return None


def launchd_file(project_id: str, job: str, extension: str) -> str:
    suffix = {PIPELINE: "", WATCHER: "_watch"}.get(job, f".{job}")
    name = f"sh.ondatra.{project_id}{suffix}{extension}"
    return os.path.join(os.path.expanduser("~"), "Library", "LaunchAgents", name)


def inode_of(folder: str) -> "int | None":
    found = stamp(folder)
    return found[3] if found else None


def sync_is_due(layout: Layout) -> bool:
    return stamp(layout.settings_file) != memory.recall_pair(layout, memory.SYNCED)[0]


def repair_if_moved(layout: Layout) -> "str | None":
    """For a typed run: points the units at a project that has moved here, and returns a note."""
    root, inode = memory.recall_pair(layout, memory.HOME)
    if root is None or root == layout.root or inode != inode_of(layout.root):
        return None
    from ondatra_sched.schedule.moving import follow_move

    return follow_move(layout)


class Firing:
    """One start by the OS."""

    layout: Layout  # set by `find_project`

    def __init__(self, backend: str, project_id: str, inode: int, root: str, job: str, guard: str) -> None:
        self.backend = backend
        self.job = job
        self.is_watcher = job == WATCHER
        self.trigger, attempt = os.environ.pop(_HANDOVER, "schedule 1").split()
        self.attempt = int(attempt)
        self._is_handed_over = (self.trigger, self.attempt) != ("schedule", 1)
        self.is_second_look = self.is_watcher and self._is_handed_over
        self._environment = os.environ.copy()  # a source may change it
        self.is_served = False  # by a run that began after its slot
        self.notes: list[str] = []
        self._project_id = project_id
        self._inode = inode
        self._root = root
        self._guard = guard
        self._started = self._began = time.time()  # the process, and its last run
        # Taken now, since a repair writes the plist anew.
        self._plist = stamp(launchd_file(project_id, job, ".plist")) if guard else None

    def detach(self) -> "int | None":
        """launchd kills a job that is removed, so there the work goes on in a session of its own.

        Returns the worker's exit code in the parent, and None in the process that is to do the work.
        """
        if self.is_second_look:  # detached already; by now the watcher has gone, and the OS watches again
            time.sleep(SETTLE_SECONDS)
            return None
        if sys.platform == "win32" or self.backend != "launchd":
            return None
        self._bound_launchd_log()
        worker = os.fork()
        if worker == 0:
            os.setsid()
            return None
        exit_code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        return exit_code if exit_code >= 0 else 128 - exit_code

    def find_project(self) -> Layout:
        """After a rename within the same parent, this repairs the units and adds to `notes`."""
        if inode_of(self._root) == self._inode and self._has_no_other_id():  # inodes are used again
            self.layout = Layout(self._root)
            return self.layout
        from ondatra_sched.schedule.moving import find_again, try_to_follow

        self.layout = find_again(self._root, self._project_id, self._inode)
        self.notes += try_to_follow(self.layout)
        return self.layout

    def sync_is_due(self) -> bool:
        """Asked on every backend, since a watcher misses a save made while it was not running."""
        return self.is_watcher or sync_is_due(self.layout)

    def take_trigger(self) -> str:
        """Manual after `schedule run`; queued if the OS held this slot back until the last run had ended."""
        if self._is_handed_over:
            return self.trigger
        if self._take_request():
            self.trigger = "manual"
            return self.trigger
        minute, is_served = memory.recall_pair(self.layout, memory.OVERRAN + self.job)
        if minute == self._started // 60 and memory.forget(self.layout, memory.OVERRAN + self.job):
            self.trigger, self.is_served = "queued", bool(is_served)
        return self.trigger

    def is_extra(self) -> bool:
        """Whether launchd fired on a day that cron would not. Ask after `take_trigger`."""
        if not self._guard or self.trigger == "manual" or self._is_handed_over:
            return False
        from ondatra_sched.schedule.slots import has_passed

        fired = memory.recall(self.layout, memory.FIRED + self.job)
        since = max(fired if isinstance(fired, float) else 0, self._plist[1] / 1e9 if self._plist else 0)
        if not has_passed(self._guard, since):
            return True
        memory.keep(self.layout, memory.FIRED + self.job, time.time())
        return False

    def begin(self) -> None:
        """The run starts now, after any wait for its turn: it serves every trigger so far."""
        self._began = time.time()
        if self.backend != "crontab":
            self._take_request()

    def is_owed_a_run(self) -> bool:
        """Whether a trigger came in mid-run that the OS dropped, because this process was still there."""
        if self.backend == "crontab":  # starts a process for each trigger
            return False
        try:
            is_owed = time.time() // 60 != self._started // 60 and self._is_owed_a_slot()
        except (OndatraError, OSError):  # the run is over, and the next slot will come
            is_owed = False
        return self._take_request() or is_owed

    def start_afresh(self, trigger: str, attempt: int) -> None:
        """Replaces this process, stuck work and all. On Windows it returns, and the caller must exit."""
        if self.backend == "schtasks":
            self._spawn_successor(trigger, attempt)  # it waits in the queue until this one is gone
        else:
            os.execve(sys.executable, *self._successor(trigger, attempt))

    def look_again_later(self) -> None:
        """The OS does not watch while the watcher runs, so it would miss a save made as this one exits."""
        if not self.is_second_look:
            self._spawn_successor("queued", 1)

    def _successor(self, trigger: str, attempt: int) -> "tuple[list[str], dict[str, str]]":
        """Its argv and environment."""
        return [sys.executable, *sys.orig_argv[1:]], {**self._environment, _HANDOVER: f"{trigger} {attempt}"}

    def _spawn_successor(self, trigger: str, attempt: int) -> None:
        from ondatra_sched.schedule.programs import spawn

        spawn(*self._successor(trigger, attempt), os.path.expanduser("~"))

    def _is_owed_a_slot(self) -> bool:
        """Task Scheduler drops a slot that comes in mid-run. The others may fire for it after our exit."""
        from ondatra_sched.schedule.slots import InstalledSlots

        slots = InstalledSlots(self.backend, self._project_id, self.job)
        if not slots.any_since(self._started):
            return False
        now = time.time()
        if self._guard:
            memory.keep(self.layout, memory.FIRED + self.job, now)
        is_served = not slots.any_since(self._began)
        if not is_served and not slots.will_fire_again():
            return True
        if self.backend != "schtasks":
            memory.keep(self.layout, memory.OVERRAN + self.job, (int(now // 60), is_served))
        return False

    def _has_no_other_id(self) -> bool:
        try:
            with open(os.path.join(self._root, ID_FILE), "rb") as file:
                return file.read().strip() == self._project_id.encode()
        except OSError:
            return True

    def _take_request(self) -> bool:
        return memory.forget(self.layout, memory.REQUEST + self.job)

    def _bound_launchd_log(self) -> None:
        log = launchd_file(self._project_id, self.job, ".log")
        found = stamp(log)
        if found and found[0] > MAX_LAUNCHD_LOG_BYTES:
            os.replace(log, log + ".1")
