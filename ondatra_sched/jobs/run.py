"""Runs a named job's statements, and tells what each did."""

import time

from ondatra_sched.jobs.check import check_job, prepared
from ondatra_sched.jobs.connections import Database
from ondatra_sched.jobs.output import Draft
from ondatra_sched.jobs.script import Result, Script, Statement
from ondatra_sched.project.settings import Job, Settings
from ondatra_sched.runs.console import counted
from ondatra_sched.runs.outcome import OK, Outcome, shortened
from ondatra_sched.runs.transcript import Transcript, duration

_WIDEST_CELL = 40
_MOST_COLUMNS = 20


def run_job(settings: Settings, job: Job, transcript: Transcript) -> Outcome:
    """Call it holding the job's turn. The output is in place before any commit, so no row is lost."""
    done = []
    with prepared(settings, job) as (script, database, statements, output, _):
        if len(statements) > 1 and not job.transaction:  # a late mistake could not be rolled back
            database.check(statements, transaction=False)
        last_result = next((s for s in reversed(statements) if s.gives_rows), None) if output else None
        with (
            Draft(output, job.name) as draft,
            database.opened(transcript.note, transaction=job.transaction),
        ):
            is_begun = False
            for statement in statements:
                where = script.where(statement.line)
                transcript.started(where, statement.verb)
                began = time.monotonic()
                if statement is last_result and not job.transaction:
                    result = _save_at_once(database, statement, job, draft, is_begun)
                else:
                    saved_as = draft.path if statement is last_result else ""
                    result = database.execute(statement, job.args, saved_as)
                is_begun = statement.leaves_begun(is_begun)
                seconds = time.monotonic() - began
                rows = "ok" if result.rows is None else counted(result.rows, "row")
                table = _table(result)
                transcript.line(
                    "\n".join([f"{where}  {statement.verb}  {rows}  ({duration(seconds)})", *table])
                )
                done.append(
                    {"where": where, "verb": statement.verb, "rows": result.rows, "ms": round(seconds * 1000)}
                )
            if job.transaction:
                draft.publish()
    saved = settings.layout.relative(output) if output else None
    if saved:
        transcript.line(f"saved {saved}")
    outcome = Outcome(OK)
    outcome.details = {"statements": done, "output": saved}
    return outcome


def dry_run_job(settings: Settings, job: Job, transcript: Transcript) -> Outcome:
    script = Script(settings, job)
    planned = [{"where": script.where(s.line), "verb": s.verb} for s in check_job(settings, job)]
    for statement in planned:
        transcript.line(f"{statement['where']}  {statement['verb']}  would run")
    outcome = Outcome(OK)
    outcome.details = {"statements": planned}
    return outcome


def _save_at_once(database: Database, statement: Statement, job: Job, draft: Draft, is_begun: bool) -> Result:
    """Where statements commit one by one, the file may soon be all that is left of its rows."""

    def control(word: str) -> None:
        # A procedure may commit or checkpoint, which it cannot inside a transaction.
        if not is_begun and statement.verb not in ("CALL", "PRAGMA"):
            database.execute(Statement(word, statement.line, (word,), ()), (), "")

    control("BEGIN")
    result = database.execute(statement, job.args, draft.path)
    draft.publish()
    control("COMMIT")
    return result


def _table(result: Result) -> list[str]:
    if not result.first_rows:
        return []

    def cell(value: object) -> str:
        text = "NULL" if value is None else str(value)
        return shortened(text.replace("\n", "\\n"), _WIDEST_CELL)

    rows = [list(map(cell, row[:_MOST_COLUMNS])) for row in (result.columns, *result.first_rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + ["    ..."] * ((result.rows or 0) > len(result.first_rows))
