import json
import os
import sys

import pytest

from ondatra_sched import OndatraError, Project
from tests.jobs.writing import check, log_of
from tests.runs.test_alerts import told, with_command
from tests.runs.ticks import statuses, tick, tick_timing_out, until
from tests.support import PROGRAM


def add_command(project, *command, more=""):
    project.append("ondatra.toml", f'[jobs.report]\ncron = "@daily"\ncommand = {json.dumps(command)}\n{more}')


def test_it_runs_in_the_root_with_dotenv_and_no_shell(project):
    project.write(".env", "TOKEN=hunter2hunter2")
    code = "import os, sys; print(sys.argv[1:], os.environ['TOKEN'], os.path.isdir('models'))"
    add_command(project, sys.executable, "-c", code, "a b; $HOME *", "${TOKEN}")
    assert "would run" in project.cli("run", "--job", "report", "--dry-run").stdout
    assert tick(project, "report").returncode == 0
    assert log_of(project).count("['a b; $HOME *', '${TOKEN}'] ${TOKEN} True") == 1


def test_a_failure_is_retried_and_alerts_with_its_last_line(project):
    with_command(project)
    add_command(project, sys.executable, "-c", "raise SystemExit('disk full')", more="retries = 1")
    assert (tick(project, "report").returncode, statuses(project, job="report")) == (1, ["failed"] * 2)
    assert [alert["error"].endswith("exited with code 1: disk full") for alert in told(project)] == [True]


def test_it_may_run_the_pipeline_itself(project):
    project.model("a", "SELECT 1")
    add_command(project, PROGRAM, "run")
    assert (Project(project.root).run(job="report")["status"], project.rows("a")) == ("ok", [(1,)])


@pytest.mark.skipif(os.name != "posix", reason="it uses sh and flock")
def test_the_timeout_ends_the_program_and_its_children(project):
    import fcntl

    child = "import fcntl, os, time; fcntl.flock(f := open('held', 'w'), 2); os.mkdir('in'); time.sleep(600)"
    project.write(
        "scripts/slow", f'#!/bin/sh\ntrap "" TERM\n"{sys.executable}" -c "{child}" &\nwait\n'
    ).chmod(0o755)
    add_command(project, "scripts/slow", more='timeout = "1s"')
    process = tick_timing_out(project, "report")
    until((project.root / "in").exists)
    project.write("overdue", "")
    process.communicate(timeout=60)
    assert statuses(project, job="report") == ["timeout"]
    with open(project.root / "held") as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # it returns once the child is gone


@pytest.mark.parametrize("command", ["scripts/missing", "echo hello"])
def test_a_missing_program_is_refused_when_the_job_is_added(project, command):
    add_command(project, command)
    with pytest.raises(OndatraError, match=rf"ondatra\.toml:3: the program {command} .* not there"):
        check(project)
