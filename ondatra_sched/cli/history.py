"""`ondatrasql history`"""

from datetime import datetime
from typing import Annotated, Any

import typer

from ondatra_sched.api import Project
from ondatra_sched.cli.options import JobOption, JsonOption, ProjectOption, QuietOption
from ondatra_sched.cli.tables import table
from ondatra_sched.errors import nearest_hint
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs.console import print_json, say
from ondatra_sched.runs.history.reader import model_names
from ondatra_sched.runs.transcript import duration, row_counts

app = typer.Typer(add_completion=False)


@app.command()
def history(
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="One model's actions, rows and times.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only those that did not succeed.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many to show.")] = 20,
    job: JobOption = PIPELINE,
    every_job: Annotated[bool, typer.Option("--all", help="The runs of every job.")] = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Show past runs, newest first.

    Example: ondatrasql history --failed --limit 5
    """
    found = Project(project)
    runs = found.history(job=None if every_job else job, model=model, failed=failed, limit=limit)
    if as_json:
        print_json(runs)
    elif quiet:
        for run in runs:
            say(run["action" if model else "status"])
    elif runs and model:
        say(
            table(
                ("STARTED", "TRIGGER", "ACTION", "ROWS", "TOOK", "REASON"), list(map(_model_row, runs)), {4}
            )
        )
    elif runs:
        say(_runs_table(runs))
    else:
        say(f"No {'failed ' * failed}runs of {model or job} yet.")
        if model and not failed and (names := model_names(found.layout)):
            say(nearest_hint(model, names, "models"))


def _runs_table(runs: list[dict[str, Any]]) -> str:
    rows = [("STARTED", "JOB", "TRIGGER", "STATUS", "TOOK", "RELEASE", "COMMIT", ""), *map(_run_row, runs)]
    shown = [index for index in range(len(rows[0])) if index < 5 or any(row[index] for row in rows[1:])]
    header, *body = ([row[index] for index in shown] for row in rows)
    return table(header, body, {4})


def _run_row(run: dict[str, Any]) -> tuple[str, ...]:
    started = datetime.fromisoformat(run["started_at"])
    ended = run["finished_at"] and datetime.fromisoformat(run["finished_at"])
    if run["status"] == "running":
        ended = datetime.now().astimezone()
    took = duration((ended - started).total_seconds()) if ended else ""
    remark = _first_line(run["error"] or ("nothing changed" if run["idle"] and run["status"] == "ok" else ""))
    again = f" (attempt {run['attempt']})" if run["attempt"] > 1 else ""
    release = (run["release"] or "", (run["commit"] or "")[:8])
    return _started(run), run["job"], run["trigger"] + again, run["status"], took, *release, remark


def _model_row(run: dict[str, Any]) -> tuple[str, ...]:
    rows, took = row_counts(run["inserted"], run["deleted"]), duration(run["ms"] / 1000)
    return _started(run), run["trigger"], run["action"], rows, took, _first_line(run["reason"])


def _started(run: dict[str, Any]) -> str:
    return f"{datetime.fromisoformat(run['started_at']):%a %Y-%m-%d %H:%M:%S}"


def _first_line(text: str) -> str:
    return text.partition("\n")[0]
