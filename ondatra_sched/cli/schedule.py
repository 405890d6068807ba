"""Defines `ondatrasql schedule` and its subcommands."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ondatra_sched.cli import schedule_text as text
from ondatra_sched.cli.options import JOB, JobOption, JsonOption, ProjectOption, QuietOption
from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.project.layout import SETTINGS_FILE, Layout, find_layout
from ondatra_sched.project.settings import PIPELINE, Job, Settings
from ondatra_sched.runs.console import print_json, say, warn
from ondatra_sched.schedule.traits import NAMES

BackendOption = Annotated[
    str | None,
    typer.Option("--backend", metavar="NAME", help=f"{', '.join(NAMES)}. The OS's by default."),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show what would be done, and change nothing.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Act even if another clone has the schedule.")]

_WITH_VALUE = ("--project", "--job", "--backend", "--timezone")


class CronOrCommand(TyperGroup):
    """Tells a cron from a subcommand before Typer sees the words, since it would read `remove` as a cron."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        before = ["", *args]
        places = [
            i for i, word in enumerate(args) if not word.startswith("-") and before[i] not in _WITH_VALUE
        ]
        words = [args[place] for place in places]
        if words and words[0] in self.commands and not _is_expanded_star(words):
            return super().parse_args(ctx, [words[0], *args[: places[0]], *args[places[0] + 1 :]])
        if words and not ctx.resilient_parsing:  # as it is during shell completion
            # The value of an unknown option would be taken for a word of the cron, so Typer names it first.
            self.make_parser(ctx).parse_args([word for i, word in enumerate(args) if i not in places])
            _refuse_all_but_a_cron(words, list(self.commands))
        ctx.meta["cron"] = words[0] if words else None
        return super().parse_args(ctx, [word for i, word in enumerate(args) if i not in places])


def _is_expanded_star(words: list[str]) -> bool:
    return len(words) >= 5


def _refuse_all_but_a_cron(words: list[str], commands: list[str]) -> None:
    if re.fullmatch(r"[a-z]+", words[0]) and not _is_expanded_star(words):
        from ondatra_sched.cron.parse import NICKNAMES

        nickname = f"@{words[0]}"
        hint = nearest_hint(words[0], [nickname] if nickname in NICKNAMES else commands, "commands")
        raise OndatraError(f"{words[0]!r} is neither a cron schedule nor a command.", hint, WRONG_USAGE)
    if len(words) > 1:
        raise OndatraError(
            f"The cron came as {len(words)} words, and the shell may have put file names in place of *.",
            'Put it in quotes: ondatrasql schedule "*/5 * * * *".',
            WRONG_USAGE,
        )


app = typer.Typer(cls=CronOrCommand, add_completion=False, subcommand_metavar='["CRON" | COMMAND]')


@app.callback(invoke_without_command=True)
def schedule(
    context: typer.Context,
    timezone: Annotated[
        str | None,
        typer.Option("--timezone", metavar="ZONE", help="Such as Europe/Paris. The project's by default."),
    ] = None,
    backend: BackendOption = None,
    dry_run: DryRunOption = False,
    force: ForceOption = False,
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Schedule the pipeline with a cron expression; without one, show the schedule and its health.

    Example: ondatrasql schedule "*/5 * * * *"
    """
    if context.invoked_subcommand:
        return
    cron, layout = context.meta["cron"], find_layout(project)
    if cron is None:
        if dry_run or backend or force or timezone is not None:
            raise OndatraError(
                "--dry-run, --backend, --timezone and --force need a cron expression.",
                'Give one, as in: ondatrasql schedule "*/5 * * * *" --dry-run.',
                WRONG_USAGE,
            )
        from ondatra_sched.schedule.status import status

        found = _show(status(layout, job), text.status, as_json, quiet, _absence(layout, job))
        raise typer.Exit(0 if found["healthy"] else 1)
    if job != PIPELINE:
        raise OndatraError(
            f"The cron of job {job!r} is set in {SETTINGS_FILE}.",
            "Edit it there, then run `ondatrasql schedule sync`.",
            WRONG_USAGE,
        )
    from ondatra_sched.schedule import install

    if dry_run:
        _show(install.dry_run(layout, cron, backend, timezone), text.dry_run, as_json, quiet)
    else:
        installed = install.install(layout, cron, _check_job, backend, force, timezone)
        _show(installed, text.status, as_json, quiet)


@app.command()
def remove(
    project_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A project that is gone, as `list` shows it.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="The pipeline's schedule and every job's.")
    ] = False,
    force: ForceOption = False,
    job: Annotated[str | None, JOB] = None,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Remove a schedule. A run in progress finishes, and the history stays.

    Example: ondatrasql schedule remove --job monthly-report
    """
    from ondatra_sched.schedule import control

    if everything and job:
        raise OndatraError("--all and --job contradict each other.", "Give one of them.", WRONG_USAGE)
    if project_id is not None:
        removed = control.remove_by_id(project_id, job, force)
        _show(removed, text.removed, as_json, quiet, lambda: f"No such schedule has the id {project_id}.")
        return
    layout = find_layout(project)
    removed = control.remove(layout, job or PIPELINE, everything, force)
    _show(removed, text.removed, as_json, quiet, _absence(layout, job or PIPELINE))


@app.command()
def suspend(
    force: ForceOption = False,
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Pause a schedule until it is resumed.

    Example: ondatrasql schedule suspend
    """
    from ondatra_sched.schedule import control

    layout = find_layout(project)
    _show(control.suspend(layout, job, force), text.suspended, as_json, quiet, _absence(layout, job))


@app.command()
def resume(
    force: ForceOption = False,
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Start a suspended schedule, or a removed job, again. Missed runs are not made up.

    Example: ondatrasql schedule resume --job monthly-report
    """
    from ondatra_sched.schedule import control

    layout = find_layout(project)
    _show(control.resume(layout, job, _check_job, force), text.resumed, as_json, quiet, _absence(layout, job))


@app.command()
def run(
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Have the OS start a run now, in the timer's own environment. Does not wait for it.

    Example: ondatrasql schedule run && ondatrasql logs -f
    """
    from ondatra_sched.schedule import control

    layout = find_layout(project)
    _show(control.run_now(layout, job), text.started, as_json, quiet, _absence(layout, job))


@app.command("list")
def list_all(as_json: JsonOption = False, quiet: QuietOption = False, project: ProjectOption = None) -> None:
    """List every schedule of this user, from any folder.

    Example: ondatrasql schedule list
    """
    from ondatra_sched.schedule.status import list_schedules

    found = list_schedules(warn)
    if as_json:
        print_json(found)
    elif quiet:
        for one in found:
            say(one["unit"])
    else:
        say(text.listing(found))


@app.command()
def sync(
    backend: BackendOption = None,
    dry_run: DryRunOption = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Add, reschedule and remove units to match the jobs in ondatra.toml.

    Example: ondatrasql schedule sync --dry-run
    """
    from ondatra_sched.schedule.sync import sync

    _show(sync(find_layout(project), _check_job, backend, dry_run, force), text.synced, as_json, quiet)


def _check_job(settings: Settings, job: Job) -> object:
    from ondatra_sched.jobs.check import check_job

    return check_job(settings, job)


def _absence(layout: Layout, job: str) -> Callable[[], str]:
    def explain() -> str:
        from ondatra_sched.schedule.status import why_absent

        return text.absent(layout.name, job, why_absent(layout, job))

    return explain


def _show(
    result: text.Json | None,
    in_words: Callable[[text.Json], str],
    as_json: bool,
    quiet: bool,
    absence: Callable[[], str] = str,
) -> text.Json:
    if as_json:
        print_json(result)
    elif not quiet:
        say(absence() if result is None else in_words(result))
    if result is None:
        raise typer.Exit(1)
    if not quiet:
        for note in result.get("notes", ()):
            warn(f"note: {note}")
    return result
