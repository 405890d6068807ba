"""Reads and makes a project's id, which names its units wherever its folder is."""

import os
import re

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.layout import ID_FILE, Layout, is_root, path_hash
from ondatra_sched.project.text import read_text
from ondatra_sched.schedule.memory import inode_of


def is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}", text))


def read_id(layout: Layout) -> str | None:
    if not os.path.lexists(layout.id_file):
        return None
    shown = ID_FILE.replace(os.sep, "/")
    text = read_text(layout.id_file, shown).strip()
    if not is_id(text):
        found = "a merge conflict" if "<<<<<<<" in text else repr(text[:20])
        raise OndatraError(
            f"{shown} holds {found}, not an id of 8 hex digits.",
            "Restore it from git, or put in the id that `ondatrasql schedule list` shows.",
        )
    return text


def new_id(layout: Layout) -> str:
    """Return a random id, or else a new project would take the id of one that has left its folder."""
    return path_hash(layout.root) if layout.read_only else os.urandom(4).hex()


def save_id(layout: Layout, project_id: str) -> list[str]:
    """Write the id if there is none yet, and then return the hint to commit it."""
    if layout.read_only or os.path.lexists(layout.id_file):
        return []
    layout.make_state_dir()
    write_atomically(layout.id_file, f"{project_id}\n".encode())
    return ["Made .ondatra/project-id, which names the schedule. Commit it."]


def id_in(folder: str) -> str | None:
    """Return the folder's id, or None if it has none that can be used."""
    try:
        return read_id(Layout(folder))
    except OndatraError:
        return None


def holds(folder: str, project_id: str, inode: int) -> bool:
    """Return whether `folder` is still the project. One with no id is known by its inode or path."""
    if found := id_in(folder):
        return found == project_id
    return is_root(folder) and (inode_of(folder) == inode or path_hash(folder) == project_id)
