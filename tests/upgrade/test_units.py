"""The units that the release installed still fire, and run the new code."""

import os
import time
from datetime import datetime

import pytest

from tests.schedule.machines import ended_runs, real

HOUR = (datetime.now().hour + 12) % 24  # so that no slot comes due by itself
JOB = f"""
[jobs.report]
cron = "20 {HOUR} * * *"
sql = "FROM kept"
output = "report.csv"
"""


def miss_a_slot(machine, unit):
    """A persistent timer fires as it starts, if it has missed a slot."""
    machine.systemctl("stop", unit)
    past = time.time() - 2 * 86_400
    os.utime(machine.home / ".local/share/systemd/timers" / f"stamp-{unit}", (past, past))
    machine.systemctl("start", unit)


def run_the_line(machine, minute):
    (line,) = (text for text in machine.call("crontab", "-l").stdout.splitlines() if text.startswith(minute))
    machine.call("/bin/sh", "-c", line.split(maxsplit=5)[5])


@pytest.mark.parametrize("backend", ["systemd", "crontab"])
def test_the_timer_and_the_job_still_fire(program, project, backend):
    project.write("ondatra.toml", JOB)
    project.write("in.csv", "v\n1\n")
    project.model("kept", "-- @kind: append\nFROM 'in.csv'")
    program(project, "run")
    with real(backend) as machine:
        timer = machine.install(project, f"10 {HOUR} * * *", program=program.path)["unit"]
        machine.schedule(project, "sync", program=program.path)
        job = machine.json(project, "--job", "report", program=program.path)["unit"]
        project_id = (project.root / ".ondatra/project-id").read_text()

        program.upgrade()
        project.write("in.csv", "v\n2\n")
        miss_a_slot(machine, timer) if backend == "systemd" else run_the_line(machine, "10 ")
        runs = ended_runs(project, 2)
        miss_a_slot(machine, job) if backend == "systemd" else run_the_line(machine, "20 ")
        runs += ended_runs(project, job="report")

        assert [(run.trigger, run.status) for run in runs[1:]] == [("schedule", "ok")] * 2
        assert project.query("SELECT version > 1 FROM _ondatra.format") == [(True,)]
        assert sorted((project.root / "report.csv").read_text().split()) == ["1", "2", "v"]
        status = machine.json(project, program=program.path)
        assert (status["unit"], status["cron"]) == (timer, f"10 {HOUR} * * *")
        assert (project.root / ".ondatra/project-id").read_text() == project_id
        machine.schedule(project, "remove", program=program.path)
