"""Adds a job to a project, and runs or checks it."""

import json

from ondatra_sched import Project
from ondatra_sched.jobs.check import check_job
from ondatra_sched.project.settings import load_settings

PASSWORD = "p@ss/w:rd %zq"
PURGES = [
    "DELETE FROM sales RETURNING *",
    "BEGIN; DELETE FROM sales RETURNING *; COMMIT",
    "SELECT * FROM sales; DELETE FROM sales",
]


def add_job(project, sql, name="report", **keys):
    project.write(f"jobs/{name}.sql", sql)
    keys = {"cron": "@daily", "script": f"jobs/{name}.sql", **keys}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    project.append("ondatra.toml", f"[jobs.{name}]\n{lines}")


def run_job(project, sql, name="report", **keys):
    add_job(project, sql, name, **keys)
    return Project(project.root).run(job=name)


def check(project, name="report"):
    settings = load_settings(project.layout)
    return check_job(settings, settings.jobs[name])


def log_of(project, name="report"):
    return (project.root / f".ondatra/logs/{name}.log").read_text()
