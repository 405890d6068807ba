"""The little that an idle tick needs of `ondatra.toml`, kept so that it need not parse it. No secrets."""

import marshal
import os
import time

from ondatra_sched import __version__
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.stamps import is_trusted, stamp


def idle_settings(layout: Layout, *, check_jobs: bool) -> "tuple[str, bool]":
    """The warehouse's path, and whether the pipeline has a heartbeat."""
    if not os.path.lexists(layout.settings_file):
        return layout.database(None), False
    now_ns = time.time_ns()
    taken = stamp(layout.settings_file)
    key = (__version__, layout.root, os.path.expanduser("~"), taken)
    path = layout.state_file("settings")
    try:
        with open(path, "rb") as file:
            kept_key, jobs_checked, database, same_database, has_heartbeat = marshal.loads(file.read())
        # Damage to the path must not make a stray warehouse, so it is kept twice.
        if kept_key == key and jobs_checked >= check_jobs and os.fsencode(database) == same_database:
            return database, has_heartbeat
    except (OSError, EOFError, ValueError, TypeError):
        pass
    settings = load_settings(layout, None if check_jobs else PIPELINE)
    database, has_heartbeat = settings.database, bool(settings.policy.heartbeat)
    if taken and is_trusted(taken, now_ns):
        _keep(path, marshal.dumps((key, check_jobs, database, os.fsencode(database), has_heartbeat)))
    return database, has_heartbeat


def _keep(path: str, content: bytes) -> None:
    from contextlib import suppress

    from ondatra_sched.project.atomic import write_atomically

    with suppress(OSError):
        write_atomically(path, content, durable=False)
