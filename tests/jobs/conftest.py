import json
import os
import shutil
import subprocess
import tempfile
from glob import glob
from itertools import count
from pathlib import Path

import pytest

from tests.jobs.writing import PASSWORD

_database_numbers = count()


def _unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"PostgreSQL cannot start: {reason}")


@pytest.fixture(scope="session")
def postgres_socket():
    """The folder of a server of our own, which listens on no network."""
    found = sorted(glob("/usr/lib/postgresql/*/bin/initdb")) or list(filter(None, [shutil.which("initdb")]))
    if not found or os.name != "posix":
        _unavailable("it needs initdb and Unix sockets")
    programs = Path(found[-1]).resolve().parent
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as folder:  # a socket's path must be short

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, **owner)

        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, **owner)
        for step in (
            (
                "initdb",
                "-U",
                "reporter",
                "-A",
                "scram-sha-256",
                "--pwfile=password",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ),
            ("pg_ctl", "start", "-w", "-l", "log", "-o", f"-k {folder} -h '' -F"),
        ):
            if (done := call(*step)).returncode:
                _unavailable(done.stderr)
        yield folder
        call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def postgres(postgres_socket, project):
    """A connection to a new database, which the project knows as `pg`."""
    psycopg = pytest.importorskip("psycopg")
    login = {"host": postgres_socket, "user": "reporter", "password": PASSWORD, "autocommit": True}
    name = f"sales{next(_database_numbers)}"
    with psycopg.connect(dbname="postgres", **login) as server:
        server.execute(f"CREATE DATABASE {name}")
    url = f"postgresql://reporter:${{REPORT_PASSWORD}}@/{name}?host={postgres_socket}"
    project.write("ondatra.toml", f"[connections.pg]\nurl = {json.dumps(url)}\n")
    project.write(".env", f"REPORT_PASSWORD='{PASSWORD}'\n")
    with psycopg.connect(dbname=name, **login) as connection:
        connection.execute("CREATE TABLE sales (region text, year int, amount numeric)")
        connection.execute(
            "INSERT INTO sales VALUES ('north', 2027, 10.5), ('north', 2026, 1), ('south', 2027, 2)"
        )
        yield connection
