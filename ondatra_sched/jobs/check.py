"""Checks a job without running any of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.jobs.command import check_command
from ondatra_sched.jobs.connections import Database, database_of
from ondatra_sched.jobs.output import output_path
from ondatra_sched.jobs.script import Script, Statement, StatementError
from ondatra_sched.jobs.send import check_urls
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Job, Settings


class Prepared(NamedTuple):
    script: Script
    database: Database
    statements: list[Statement]
    output: str
    environment: Environment


def check_job(settings: Settings, job: Job) -> list[Statement]:
    """Check all but its cron, which is for the schedule to judge. Return its statements."""
    if job.command:
        check_command(settings, job, Environment(settings.layout))
        return []
    with prepared(settings, job) as ready:
        ready.database.check(ready.statements, transaction=job.transaction)
        check_urls(job, ready.environment)
        return ready.statements


@contextmanager
def prepared(settings: Settings, job: Job) -> Iterator[Prepared]:
    """Read the job. An error from inside gets its file and line."""
    environment = Environment(settings.layout)
    script = Script(settings, job)
    settings = copy(settings)
    settings.timezone = job.timezone  # so that its current_date is the day that its cron means
    try:
        database = database_of(settings, job.connection, environment)
        statements = database.split(script.text)
        script.check(statements)
        yield Prepared(script, database, statements, output_path(settings, job, environment), environment)
    except OndatraError as error:
        place = f"{script.where(error.line)}: " if isinstance(error, StatementError) else ""
        raise OndatraError(place + error.message, error.hint) from None
