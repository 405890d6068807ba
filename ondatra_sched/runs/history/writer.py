"""Changes the history file, whatever state it is in: a run goes on without it. On the idle path."""

import os

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.history.schema import (
    VERSION,
    Error,
    format_of,
    history_path,
    is_damage,
    migrate,
    open_history,
)
from ondatra_sched.runs.logs.writer import make_private

if TYPE_CHECKING:
    from collections.abc import Callable
    from sqlite3 import Connection
    from typing import TypeVar

    Answer = TypeVar("Answer")

# Given up when the disk is full, so that the run that met it can still be recorded.
_RESERVE_BYTES = 256 * 1024


class HistoryWriter:
    def __init__(self, layout: Layout, note: "Callable[[str], None]") -> None:
        self._layout = layout
        self._note = note
        self._reserve = layout.state_file("reserve")
        self._complained = False

    def change(self, edit: "Callable[[Connection], Answer]", *, durable: bool = False) -> "Answer | None":
        """Applies `edit` in one transaction. None if it could not be saved."""
        for is_last_try in (False, True):
            try:
                return self._transact(edit, durable)
            except (Error, OndatraError, OSError, UnicodeDecodeError) as error:
                if is_last_try or not self._make_way(error):
                    if not self._complained:
                        self._note(f"this run is not recorded in the history: {error}")
                    self._complained = True
                    break
        return None

    def keep_reserve(self) -> None:
        try:
            if not os.path.exists(self._reserve) or os.path.getsize(self._reserve) < _RESERVE_BYTES:
                with open(self._reserve, "wb") as file:
                    file.write(os.urandom(_RESERVE_BYTES))  # zeros would take no room where files compress
        except OSError:
            pass

    def _transact(self, edit: "Callable[[Connection], Answer]", durable: bool) -> "Answer":
        database = open_history(self._layout)
        try:
            database.execute("PRAGMA synchronous = NORMAL" if durable else "PRAGMA synchronous = OFF")
            database.execute("PRAGMA journal_mode = PERSIST")  # keeps its room on the disk, too
            database.execute("BEGIN IMMEDIATE")
            if (version := format_of(database)) < VERSION:
                path = history_path(self._layout)
                make_private([path, path + "-journal"])
                migrate(database, version)
            answer = edit(database)
            database.execute("COMMIT")
            return answer
        finally:
            database.close()

    def _make_way(self, error: Exception) -> bool:
        """Remove the cause of the error if it can. Return whether another try may go better."""
        path = history_path(self._layout)
        try:
            if is_damage(error):
                os.replace(path, path + ".damaged")
                self._note(f"the history was damaged and starts afresh; the old file is {path}.damaged")
            elif os.path.isdir(self._layout.root) and not os.path.isdir(self._layout.state_dir):
                self._layout.make_state_dir()
            elif getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_FULL", "SQLITE_IO", "SQLITE_CANT")
            ):
                os.unlink(self._reserve)
            else:
                return False
        except OSError:
            return False
        return True


def storable(text: str) -> str:
    """Escape what SQLite would refuse, such as a file's name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
