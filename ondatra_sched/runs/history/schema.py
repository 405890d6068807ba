"""Opens the SQLite file that holds the history, and brings it to the present format. On the idle path."""

from _sqlite3 import connect  # the `sqlite3` wrapper imports datetime and collections, a fifth of a tick

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout

if TYPE_CHECKING:
    from sqlite3 import Connection, DatabaseError, Error, OperationalError
else:
    from _sqlite3 import DatabaseError, Error, OperationalError

__all__ = ["Error"]

# Times are seconds since the epoch. `whole` is false for a run of selected models, and `idle` is true
# for one that found nothing to do.
_FORMAT_1 = (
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
)
# `told` has the problems that each channel knows of, in place of the one flag `jobs.alerted`, which stays
# unused because an old SQLite cannot drop a column. `stale` has the time at which each @fresh is broken.
_FORMAT_2 = (
    "ALTER TABLE runs ADD COLUMN release_id TEXT",
    "ALTER TABLE runs ADD COLUMN commit_id TEXT",
    "ALTER TABLE undelivered ADD COLUMN error TEXT",
    "ALTER TABLE undelivered ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE told (job TEXT, channel TEXT, kind TEXT, model TEXT, label TEXT)",
    "CREATE TABLE stale (model TEXT, text TEXT, since REAL)",
    """INSERT INTO told
        SELECT jobs.job, channel, 'failed', coalesce(model, ''),
            CASE WHEN model IS NULL THEN status ELSE '' END
        FROM jobs JOIN runs ON id = (
            SELECT max(id) FROM runs
            WHERE job = jobs.job AND by_os AND status IN ('failed', 'interrupted', 'timeout'))
        LEFT JOIN model_runs ON run_id = id AND action = 'failed'
        CROSS JOIN (SELECT 'command' AS channel UNION SELECT 'webhook')
        WHERE alerted""",
)
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
VERSION = len(_MIGRATIONS)


def history_path(layout: Layout) -> str:
    return layout.state_file("history.sqlite")


def open_history(layout: Layout) -> "Connection":
    """Connect in autocommit mode."""
    return connect(history_path(layout), timeout=10, isolation_level=None)


def format_of(database: "Connection") -> int:
    """Return the file's format, which is 0 while it is empty."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise OndatraError(
            f"The history has format {version}, from a newer ondatra-sched; this one knows {VERSION}.",
            "Upgrade ondatra-sched, or delete .ondatra/history.sqlite.",
        )
    return version


def migrate(database: "Connection", version: int) -> None:
    """Bring the file from `version` to the present format, within the caller's transaction."""
    for statements in _MIGRATIONS[version:]:
        for statement in statements:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {VERSION}")


def is_damage(error: Exception) -> bool:
    """Tell whether the file is at fault, and not the disk or another process."""
    if isinstance(error, OperationalError):
        return getattr(error, "sqlite_errorname", "SQLITE_ERROR") == "SQLITE_ERROR"  # such as a lost table
    return isinstance(error, (DatabaseError, UnicodeDecodeError))
