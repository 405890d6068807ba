"""Keeps what a project remembers of its schedules, in its state folder. On the idle path."""

import marshal
import os

from ondatra_sched.project.layout import Layout
from ondatra_sched.project.stamps import stamp

HOME = "home"  # (root, inode) as the units have them
SYNCED = "synced"  # (stamp of ondatra.toml at the last sync or TRY_AGAIN, its error or "")
MARK = "mark."  # + job: SUSPENDED or REMOVED, which outlives the job's entry in ondatra.toml
REQUEST = "request."  # + job: `schedule run` asked for a run that has not begun
OVERRAN = "overran."  # + job: (the minute in which a long tick ended, whether it served every slot)
FIRED = "fired."  # + job: the instant up to which the guard has let its slots through
SLOTS = "slots."  # + job: the slots to come, so that the guard need not compute them at each firing

SUSPENDED = "suspended"
REMOVED = "removed"
TRY_AGAIN = "again"  # equal to no stamp, so the sync stays due
LOCALTIME = "/etc/localtime"
SETTLE_SECONDS = 2.0  # for which a saved ondatra.toml must be unchanged


def path_of(layout: Layout, name: str) -> str:
    return os.path.join(layout.state_dir, "schedule", name)


def recall(layout: Layout, name: str) -> object:
    """Return the kept value, or None if there is none or it is damaged."""
    try:
        with open(path_of(layout, name), "rb") as file:
            return marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        return None


def recall_pair(layout: Layout, name: str) -> "tuple[object, object]":
    kept = recall(layout, name)
    return kept if isinstance(kept, tuple) and len(kept) == 2 else (None, None)


def mark_of(layout: Layout, job: str) -> object:
    return recall(layout, MARK + job)


def keep(
    layout: Layout, name: str, value: "str | float | tuple[str | float | tuple[int, ...] | None, ...]"
) -> None:
    from ondatra_sched.project.atomic import write_atomically

    os.stat(layout.root)  # a project that was moved meanwhile is not made anew
    layout.make_state_dir()
    write_atomically(path_of(layout, name), marshal.dumps(value))


def forget(layout: Layout, name: str) -> bool:
    """Delete the value, and return whether it was there."""
    try:
        os.unlink(path_of(layout, name))
    except OSError:
        return False
    return True


def sync_is_due(layout: Layout) -> bool:
    return stamp(layout.settings_file) != recall_pair(layout, SYNCED)[0]


def inode_of(folder: str) -> "int | None":
    found = stamp(folder)
    return found[3] if found else None
