"""Runs a named job, and tells what each of its statements did."""

import time

from ondatra_sched.jobs.check import Prepared, check_job, prepared
from ondatra_sched.jobs.command import run_command
from ondatra_sched.jobs.connections import Database
from ondatra_sched.jobs.output import Draft
from ondatra_sched.jobs.script import Result, Script, Statement
from ondatra_sched.jobs.send import send_result
from ondatra_sched.project.settings import Job, Settings
from ondatra_sched.runs.console import counted
from ondatra_sched.runs.outcome import OK, Outcome
from ondatra_sched.runs.transcript import Transcript, duration

_LOGGED_ROWS = 5


def run_job(settings: Settings, job: Job, transcript: Transcript, *, dry_run: bool) -> Outcome:
    """Call it holding the job's lock."""
    if job.command:
        return run_command(settings, job, transcript, dry_run=dry_run)
    outcome = Outcome(OK)
    if dry_run:
        outcome.details = _dry_run(settings, job, transcript)
    else:
        with prepared(settings, job) as ready:
            outcome.details = _run_sql(settings, job, ready, transcript)
    return outcome


def _run_sql(settings: Settings, job: Job, ready: Prepared, transcript: Transcript) -> dict[str, object]:
    """The result is saved and sent before the commit, so no row is lost if either fails."""
    script, database, statements, output, environment = ready
    if len(statements) > 1 and not job.transaction:  # a late mistake could not be rolled back
        database.check(statements, transaction=False)
    last_query = next((statement for statement in reversed(statements) if statement.gives_rows), None)
    done, last_result, is_begun = [], Result(0), False
    with (
        Draft(settings.layout, output, job.name, environment) as draft,
        database.opened(transcript.note, transaction=job.transaction),
    ):
        for statement in statements:
            where = script.where(statement.line)
            transcript.started(where, statement.verb)
            began = time.monotonic()
            if statement is last_query and output and not job.transaction:
                result = _save_at_once(database, statement, job, draft, is_begun)
            else:
                result = database.execute(statement, job.args, draft.path if statement is last_query else "")
            last_result = result if statement is last_query else last_result
            is_begun = statement.leaves_begun(is_begun)
            seconds = time.monotonic() - began
            rows = "ok" if result.rows is None else counted(result.rows, "row")
            heading = f"{where}  {statement.verb}  {rows}  ({duration(seconds)})"
            transcript.line("\n    ".join([heading, *result.table(_LOGGED_ROWS)]))
            done.append(
                {"where": where, "verb": statement.verb, "rows": result.rows, "ms": round(seconds * 1000)}
            )
        if job.transaction:
            draft.publish()
        saved = settings.layout.relative(output) or None
        if saved:
            transcript.line(f"saved {saved}")
        sent = job.send and send_result(settings, job, last_result, draft.path, environment, transcript.line)
    return {"statements": done, "output": saved, "sent": list(sent)}


def _dry_run(settings: Settings, job: Job, transcript: Transcript) -> dict[str, object]:
    script = Script(settings, job)
    planned = [{"where": script.where(s.line), "verb": s.verb} for s in check_job(settings, job)]
    for statement in planned:
        transcript.line(f"{statement['where']}  {statement['verb']}  would run")
    return {"statements": planned}


def _save_at_once(database: Database, statement: Statement, job: Job, draft: Draft, is_begun: bool) -> Result:
    """Publish the file before the statement commits, since it may soon be all that is left of the rows."""

    def control(word: str) -> None:
        # A procedure may commit or checkpoint, which it cannot inside a transaction.
        if not is_begun and statement.verb not in ("CALL", "PRAGMA"):
            database.execute(Statement(word, statement.line, (word,), ()), (), "")

    control("BEGIN")
    result = database.execute(statement, job.args, draft.path)
    draft.publish()
    control("COMMIT")
    return result
