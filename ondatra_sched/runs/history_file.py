"""The SQLite file that holds the history. On the idle path."""

from _sqlite3 import connect  # the `sqlite3` wrapper imports datetime and collections, a fifth of a tick

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout

if TYPE_CHECKING:
    from sqlite3 import Connection, DatabaseError, Error, OperationalError
else:
    from _sqlite3 import DatabaseError, Error, OperationalError

__all__ = ["Error"]

VERSION = 1

SCHEDULE = "schedule"
MANUAL = "manual"
QUEUED = "queued"

OK = "ok"
FAILED = "failed"
RUNNING = "running"
INTERRUPTED = "interrupted"
TIMEOUT = "timeout"
SKIPPED = "skipped"
ERRORS = (FAILED, INTERRUPTED, TIMEOUT)

KILLED = "The run was killed, or the machine stopped."

# Times are seconds since the epoch. `whole` is false for a run of selected models, and `idle` is true
# for one that found nothing to do.
SCHEMA = (
    """CREATE TABLE jobs (
        job TEXT PRIMARY KEY, run_count INTEGER NOT NULL DEFAULT 0, error_count INTEGER NOT NULL DEFAULT 0,
        alerted INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID""",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, job TEXT NOT NULL, trigger TEXT NOT NULL, status TEXT NOT NULL,
        started_at REAL NOT NULL, finished_at REAL, error TEXT, attempt INTEGER NOT NULL,
        pid INTEGER NOT NULL, by_os INTEGER NOT NULL, whole INTEGER NOT NULL, idle INTEGER NOT NULL)""",
    "CREATE INDEX runs_by_job ON runs (job, idle)",
    "CREATE INDEX runs_unended ON runs (job) WHERE status = 'running'",
    """CREATE TABLE model_runs (
        run_id INTEGER, model TEXT COLLATE NOCASE, action TEXT NOT NULL, reason TEXT NOT NULL,
        inserted INTEGER NOT NULL, deleted INTEGER NOT NULL, ms INTEGER NOT NULL,
        PRIMARY KEY (run_id, model)) WITHOUT ROWID""",
    """CREATE TABLE undelivered (
        id INTEGER PRIMARY KEY, job TEXT NOT NULL, channel TEXT NOT NULL, details TEXT NOT NULL)""",
    f"PRAGMA user_version = {VERSION}",
)


def history_path(layout: Layout) -> str:
    return layout.state_file("history.sqlite")


def open_history(layout: Layout) -> "Connection":
    """In autocommit mode."""
    return connect(history_path(layout), timeout=10, isolation_level=None)


def has_schema(database: "Connection") -> bool:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise OndatraError(
            f"The history has format {version}, from a newer ondatra-sched; this one knows {VERSION}.",
            "Upgrade ondatra-sched, or delete .ondatra/history.sqlite.",
        )
    return bool(version)


def is_damage(error: Exception) -> bool:
    """Whether the file is at fault, and not the disk or another process."""
    if isinstance(error, OperationalError):
        return getattr(error, "sqlite_errorname", "SQLITE_ERROR") == "SQLITE_ERROR"  # such as a lost table
    return isinstance(error, (DatabaseError, UnicodeDecodeError))
