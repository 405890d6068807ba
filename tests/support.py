"""A project folder for tests to write, run and look into."""

import os
import subprocess
import sysconfig
import time
from datetime import datetime, timedelta
from pathlib import Path

import duckdb

from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.snapshot import idle_report

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared"
SCRIPTS = Path(sysconfig.get_path("scripts"))
PROGRAM = str(SCRIPTS / f"ondatrasql{sysconfig.get_config_var('EXE')}")


def wait_out_midnight(zone=None):
    """For a test that needs one date all through. Returns the time at which that date ends."""
    soon = datetime.now(zone) + timedelta(minutes=2)
    midnight = soon.replace(hour=0, minute=0, second=0, microsecond=0)
    time.sleep(max(midnight.timestamp() + 1 - time.time(), 0))
    return (midnight + timedelta(days=1)).timestamp()


class Heard(Observer):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


class Folder:
    def __init__(self, root):
        self.root = Path(root)
        (self.root / "models").mkdir(parents=True, exist_ok=True)
        self.layout = Layout(str(self.root.resolve()))
        self.database = self.layout.database(None)
        self.notes = []

    def write(self, name, content, mode="wb"):
        """The file is dated in the past, so that a run does not wait for it to settle."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        self.backdate(name)
        return path

    def append(self, name, content):
        return self.write(name, content, "ab")

    def backdate(self, name):
        past = time.time_ns() - 10_000_000_000
        os.utime(self.root / name, ns=(past, past))

    def parquet(self, name, query):
        self.write(name, b"")
        with duckdb.connect() as connection:
            connection.sql(query).write_parquet(str(self.root / name))
        self.backdate(name)

    def model(self, name, sql):
        return self.write(f"models/{name.replace('.', '/')}.sql", sql)

    def run(self, *select, **request):
        """Runs the pipeline in this process. Returns the results by model."""
        from ondatra_sched.pipeline.request import Request
        from ondatra_sched.pipeline.run import run_pipeline

        heard = Heard()
        self.notes = heard.notes
        results = run_pipeline(self.layout, self.database, Request(select, **request), heard)
        return {result.name: result for result in results}

    def actions(self, *select, **request):
        return {name: result.action for name, result in self.run(*select, **request).items()}

    def idle(self):
        """Runs until a tick would be idle: a stamp is distrusted while it is very young."""
        for _ in range(5):
            time.sleep(0.025)
            self.run()
            if report := idle_report(self.layout, self.database):
                return report
        raise AssertionError("the project never became idle")

    def query(self, sql):
        """As another client would: it may write."""
        with duckdb.connect(self.database) as connection:
            return connection.execute(sql).fetchall()

    def rows(self, table):
        return self.query(f"FROM {table} ORDER BY ALL")

    def cli(self, *arguments, cwd=None, env=None, **options):
        return subprocess.run(
            [PROGRAM, *map(str, arguments)],
            cwd=cwd or self.root,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
