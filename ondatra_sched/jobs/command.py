"""Runs a job that is a program, with no shell."""

import shutil

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Job, Settings
from ondatra_sched.runs.alerts.command import argv_of
from ondatra_sched.runs.child_process import run_child
from ondatra_sched.runs.outcome import OK, Outcome, shortened
from ondatra_sched.runs.transcript import Transcript

_LONGEST_LAST_LINE = 500


def check_command(settings: Settings, job: Job, environment: Environment) -> list[str]:
    """Return the argv, once its variables are filled in and its program is found."""
    where = job.where("command")
    program, *arguments = argv_of(job.command, settings.layout.root, environment, where)
    if "\0" in "".join((program, *arguments)):
        raise OndatraError(f"{where}: the command holds a NUL character.", "Remove it.")
    if not (found := shutil.which(program, path=environment.get("PATH"))):
        raise OndatraError(
            f"{where}: the program {job.command[0]} of job {job.name} is not there, or may not be run.",
            "Give each word as an item of its own, and the program's path from the root or in full. "
            "A script needs `chmod +x`.",
        )
    return [found, *arguments]


def run_command(settings: Settings, job: Job, transcript: Transcript, *, dry_run: bool) -> Outcome:
    environment = Environment(settings.layout)
    argv, where = check_command(settings, job, environment), job.where("command")
    outcome = Outcome(OK)
    outcome.details = {"command": list(job.command)}
    if dry_run:
        transcript.line(f"{where}  {job.command[0]}  would run")
        return outcome
    last_line = ""

    def hear(line: str) -> None:
        nonlocal last_line
        last_line = line.strip() or last_line
        transcript.note(line)

    transcript.started(where, job.command[0])
    try:
        code = run_child(argv, cwd=settings.layout.root, env=environment.variables(), hear=hear)
    except OSError as error:
        hint = "A script must begin with a line such as #!/bin/sh, which names a program that is there."
        raise OndatraError(f"{where}: cannot start {job.command[0]}: {error.strerror}.", hint) from None
    if code:
        how = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        said = f": {shortened(last_line, _LONGEST_LAST_LINE)}" if last_line else "."
        raise OndatraError(f"{where}: {job.command[0]} {how}{said}")
    return outcome
