"""The little that an idle tick needs of `ondatra.toml`, kept so that it need not parse it."""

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
            kept_key, jobs_checked, database, twin, has_heartbeat, variables = marshal.loads(file.read())
        # Damage to the path must not make a stray warehouse, so it is kept twice.
        is_current = kept_key == key and variables == _now(layout, variables)
        if is_current and jobs_checked >= check_jobs and os.fsencode(database) == twin:
            return database, has_heartbeat
    except (OSError, EOFError, ValueError, TypeError):
        pass
    dotenv = stamp(layout.env_file)
    settings = load_settings(layout, None if check_jobs else PIPELINE)
    database, has_heartbeat = settings.database, bool(settings.policy.heartbeat)
    variables = _now(layout, dict.fromkeys(settings.database_variables))
    is_steady = not (variables and dotenv) or (dotenv == variables[""] and is_trusted(dotenv, now_ns))
    if taken and is_trusted(taken, now_ns) and is_steady:
        kept = (key, check_jobs, database, os.fsencode(database), has_heartbeat, variables)
        _keep(path, marshal.dumps(kept))
    return database, has_heartbeat


def _now(layout: Layout, variables: "dict[str, object]") -> "dict[str, object]":
    """Return the present values of the variables, and the stamp of `.env` under an empty name."""
    values = {name: os.environ.get(name) for name in variables}
    return {**values, "": stamp(layout.env_file)} if values else {}


def _keep(path: str, content: bytes) -> None:
    from contextlib import suppress

    from ondatra_sched.project.atomic import write_atomically

    with suppress(OSError):
        write_atomically(path, content, durable=False, private=True)
