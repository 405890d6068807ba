"""Follows a project to another folder, and a machine to another zone.

A project is known by its id and inode, so a copy is never followed.
"""

import os

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.schedule.argv import FORMAT
from ondatra_sched.schedule.change import change
from ondatra_sched.schedule.identity import holds, id_in
from ondatra_sched.schedule.installed import Installed, changing
from ondatra_sched.schedule.memory import inode_of


def find_again(root: str, project_id: str, inode: int) -> Layout:
    """Find the project at its recorded path, or under a new name in the same parent."""
    if holds(root, project_id, inode):
        return Layout(os.path.realpath(root))
    parent = os.path.dirname(root)
    names = os.listdir(parent) if os.path.isdir(parent) and os.access(parent, os.R_OK) else []
    for folder in (os.path.join(parent, name) for name in names):
        if inode_of(folder) == inode and id_in(folder) == project_id:  # inodes are used again
            return Layout(os.path.realpath(folder))
    raise OndatraError(
        f"The project is gone from {root}.",
        f"If it moved, run `ondatrasql schedule` in it; if not, `ondatrasql schedule remove {project_id}`.",
    )


def has_moved(installed: Installed) -> bool:
    """Return whether the project moved to this folder, or was restored here from a backup."""
    root, inode = installed.layout.root, installed.inode
    units = [entry.unit for entry in installed.entries]
    if any(unit.format > FORMAT for unit in units) or installed.other_home():
        return False
    return any((unit.root == root) != (unit.inode == inode) for unit in units)


def follow_move(layout: Layout) -> str | None:
    """Repair the units if the project has moved, and then return a note."""
    with changing(layout) as installed:
        if not has_moved(installed):
            return None
        change(installed, installed.ready_backend())
    old_root = next((e.unit.root for e in installed.entries if e.unit.root not in ("", layout.root)), None)
    return old_root and f"The project moved from {old_root}; its schedule was repaired, and now runs it here."


def follow_zone(layout: Layout) -> list[str]:
    """Write anew the units whose times no longer suit the machine's zone, and then return a note."""
    with changing(layout) as installed:
        if installed.other_home() or not any(map(installed.is_outdated, installed.jobs.values())):
            return []
        installed.claim(force=False)
        change(installed, installed.ready_backend())
    return ["the machine's time zone has changed, and the schedule was written anew for it"]


def try_to_follow(layout: Layout) -> list[str]:
    """Follow a move, and return a failure as a note, for callers whose work goes on regardless."""
    try:
        return [note] if (note := follow_move(layout)) else []
    except OndatraError as error:
        return [f"The schedule has not followed the project here: {error}"]
