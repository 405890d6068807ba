"""Deletes the runs that the history no longer keeps. On the idle path."""

from ondatra_sched import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite3 import Connection

# Each job keeps this many idle runs. Those that failed or did work are kept for KEPT_DAYS, and at least this
# many of them, so that a monthly job has a past too.
KEPT_RUNS = 500
KEPT_DAYS = 90

_AT_ONCE = 100


def trim(database: "Connection", job: str, idle: bool, now: float) -> None:
    """Call it after each run that is added."""
    of_kind = "FROM runs WHERE job = ? AND idle = ?"
    found = database.execute(f"SELECT id {of_kind} ORDER BY id DESC LIMIT 1 OFFSET ?", (job, idle, KEPT_RUNS))
    for (newest,) in found.fetchall():
        if idle:
            database.execute(f"DELETE {of_kind} AND id <= ?", (job, idle, newest))
            return
        # In a large project, nearly all rows would be skips.
        database.execute("DELETE FROM model_runs WHERE run_id = ? AND action = 'skip'", (newest,))
        oldest = f"SELECT id, started_at {of_kind} AND id <= ? ORDER BY id LIMIT {_AT_ONCE}"
        ids = database.execute(
            f"SELECT id FROM ({oldest}) WHERE started_at < ?", (job, idle, newest, now - KEPT_DAYS * 86400)
        ).fetchall()
        database.executemany("DELETE FROM runs WHERE id = ?", ids)
        database.executemany("DELETE FROM model_runs WHERE run_id = ?", ids)
