"""Starts real database servers for the tests, each on a socket in a private folder.

The fixtures `postgres_server`, `postgres_standby`, `pgbouncer` and `mariadb_server` last for the session.
`Server.new_database()` gives a test a database of its own.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from glob import glob
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "p@ss/w:rd %zq"
OWNER = "reporter"  # may do everything
READER = "reader"  # may only SELECT

_numbers = count()


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    folders = [*sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True), os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        unavailable(f"it needs {name}")
    return found


@contextmanager
def reserved_port():
    """A loopback port for a server to listen on. Linux lets us hold it meanwhile, so nobody else gets it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        if sys.platform != "linux":
            held.close()
        yield port


class Server:
    """A server process of our own, which listens on no network."""

    stop_signal = signal.SIGTERM
    last_signal = getattr(signal, "SIGKILL", None)  # its data is not needed again

    def __init__(self):
        if os.name != "posix":
            unavailable("its server needs Unix sockets")
        self.folder = tempfile.mkdtemp(prefix="db", dir="/tmp")  # a socket's path must be short
        self.account = {"user": "nobody"} if os.name == "posix" and os.geteuid() == 0 else {}
        if self.account:  # the servers refuse to run as root
            shutil.chown(self.folder, **self.account)
        self.process = None

    def call(self, name, *arguments):
        command = [program(name), *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.account)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        log = Path(self.folder, "log")
        with open(log, "a") as file:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=file, stderr=file, **self.account
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.connect().close()
            except self.driver.OperationalError:
                assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None

    @contextmanager
    def running(self):
        try:
            self.create()
            yield self
        finally:
            self.stop_signal = self.last_signal
            self.stop()
            shutil.rmtree(self.folder)

    def execute(self, *statements, database=None):
        """Runs statements as the owner, and returns the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None


class PostgresServer(Server):
    stop_signal = signal.SIGINT  # it does not wait for clients
    last_signal = getattr(signal, "SIGQUIT", None)

    def __init__(self, *options):
        self.driver = pytest.importorskip("psycopg")
        self.options = options
        super().__init__()

    def command(self):
        return [program("postgres"), "-D", "data", "-k", self.folder, "-h", "", "-F", *self.options]

    def create(self):
        Path(self.folder, "password").write_text(PASSWORD)
        login = ("-U", OWNER, "-A", "scram-sha-256", "--pwfile=password")
        self.call("initdb", "-D", "data", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        self.execute(f"CREATE ROLE {READER} LOGIN PASSWORD '{PASSWORD}'")

    def connect(self, database=None, user=OWNER):
        login = {"host": self.folder, "port": 5432, "user": user, "password": PASSWORD}
        return self.driver.connect(
            dbname=database or "postgres", autocommit=True, prepare_threshold=None, **login
        )

    def url(self, database, user=OWNER):
        return f"postgresql://{user}:{quote(PASSWORD, safe='')}@/{database}?host={self.folder}&port=5432"

    def new_database(self):
        """Returns the name of a new database, in which READER may read all that OWNER makes."""
        name = f"shop{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        self.execute(
            f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {READER}",
            f"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {READER}",
            database=name,
        )
        return name


class Standby(PostgresServer):
    def __init__(self, primary):
        super().__init__("-c", "hot_standby_feedback=on")
        self.primary = primary

    def create(self):
        source = self.primary.url("postgres")
        self.call("pg_basebackup", "-D", "data", "-d", source, "-R", "-c", "fast", "--no-sync")
        self.start()

    def catch_up(self):
        """Waits until all that the primary has committed is visible here."""
        ((position,),) = self.primary.execute("SELECT pg_current_wal_flush_lsn()")
        deadline = time.monotonic() + 120
        with self.connect() as connection:
            while not connection.execute(f"SELECT pg_last_wal_replay_lsn() >= '{position}'").fetchone()[0]:
                assert time.monotonic() < deadline
                time.sleep(0.01)


class PgBouncer(PostgresServer):
    """Pools by transaction, with one connection for each user and database, so all clients share it."""

    stop_signal = last_signal = Server.last_signal

    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    def create(self):
        Path(self.folder, "users").write_text(f'"{OWNER}" "{PASSWORD}"\n"{READER}" "{PASSWORD}"\n')
        Path(self.folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host={self.primary.folder} port=5432\n"
            f"[pgbouncer]\nunix_socket_dir = {self.folder}\nlisten_port = 5432\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        self.start()


class MariaDBServer(Server):
    def __init__(self, *options):
        self.driver = pytest.importorskip("pymysql")
        super().__init__()
        self.socket = f"{self.folder}/socket"
        self.options = [
            "--no-defaults",
            f"--datadir={self.folder}/data",
            "--innodb-log-file-size=32M",
            *options,
        ]

    def command(self):
        private = [f"--socket={self.socket}", "--skip-networking", f"--tmpdir={self.folder}"]
        quick = ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync", "--character-set-server=utf8mb4"]
        return [program("mariadbd"), *self.options, *private, *quick, f"--init-file={self.folder}/users.sql"]

    def create(self):
        Path(self.folder, "users.sql").write_text(
            "".join(
                f"GRANT {rights} ON *.* TO {user}@localhost IDENTIFIED BY '{PASSWORD}' {option};\n"
                for user, rights, option in ((OWNER, "ALL", "WITH GRANT OPTION"), (READER, "USAGE", ""))
            )
        )
        self.call("mariadb-install-db", *self.options, f"--tmpdir={self.folder}", "--skip-test-db")
        self.start()

    def connect(self, database=None, user=OWNER):
        login = {"unix_socket": self.socket, "user": user, "password": PASSWORD, "ssl_disabled": True}
        return self.driver.connect(database=database, autocommit=True, **login)

    def url(self, database, user=OWNER):
        return f"mysql://{user}:{quote(PASSWORD, safe='')}@/{database}?unix_socket={self.socket}"

    def new_database(self):
        """Returns the name of a new database, in which READER may read all."""
        name = f"shop{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name}", f"GRANT SELECT ON {name}.* TO {READER}@localhost")
        return name


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer().running() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_standby(postgres_server):
    with Standby(postgres_server).running() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    with PgBouncer(postgres_server).running() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with MariaDBServer().running() as server:
        yield server
