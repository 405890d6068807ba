"""Random writes, open transactions and DDL. After every tick the models are compared with the source.

For a long run: DATABASE_TICKS=5000 DATABASE_SEED=7 pytest tests/databases/test_seeded.py -k postgres
"""

import os
import random
import threading
from contextlib import ExitStack, closing, contextmanager

import duckdb
import pytest

from tests.databases.apps import App, execute, same_rows, tick

TICKS = int(os.environ.get("DATABASE_TICKS", "16"))
SEED = int(os.environ.get("DATABASE_SEED", "1"))
IDS = 12_000
WRITERS = 3

RELOAD = ["CREATE TABLE kept AS SELECT * FROM orders WHERE id % 50 <> {n} % 50", "{empty}"]
RELOAD += ["INSERT INTO orders SELECT * FROM kept", "DROP TABLE kept"]
NEW_COLUMN = [
    "ALTER TABLE orders DROP COLUMN extra",
    "ALTER TABLE orders ADD COLUMN extra INTEGER DEFAULT {n}",
]
DDL = {
    "postgres": [
        ["VACUUM orders"],
        ["VACUUM FREEZE orders"],
        ["VACUUM FULL orders"],
        ["ALTER TABLE orders ALTER amount TYPE bigint USING amount + 1"],
        ["ALTER TABLE orders ALTER amount TYPE int"],
        [
            "ALTER TABLE parts DETACH PARTITION part1",
            "UPDATE part1 SET amount = {n} WHERE id % 90 = 0",
            "ALTER TABLE parts ATTACH PARTITION part1 FOR VALUES FROM (6000) TO (MAXVALUE)",
        ],
    ],
    "mariadb": [["OPTIMIZE TABLE orders"], ["ALTER TABLE orders MODIFY amount BIGINT"]],
    "sqlite": [["VACUUM"], ["PRAGMA wal_checkpoint(TRUNCATE)"], ["PRAGMA wal_checkpoint(RESTART)"]],
    "duckdb": [["CHECKPOINT"], ["ALTER TABLE orders ALTER amount TYPE BIGINT"]],
}
QUERIES = {
    "raw.orders": "SELECT id, amount, note, extra FROM {}orders",
    "raw.parts": "SELECT amount FROM {}parts",
    "raw.large": "SELECT id, note FROM {}large",
    "mart.totals": "SELECT o.amount, count(*) AS n FROM {0}orders AS o JOIN {0}parts AS p ON o.id = p.id "
    "GROUP BY o.amount",
}


class Writer:
    """It has its own share of the ids, so that open transactions never wait for each other."""

    def __init__(self, app, number, rng, connection):
        self.app, self.number, self.rng, self.connection = app, number, rng, connection
        self.is_open = False

    def run(self, *statements):
        for statement in statements:
            execute(self.connection, statement) if self.connection else self.app.execute(statement)

    def step(self):
        roll = self.rng.random()
        if self.connection and roll < 0.25:
            self.end() if self.is_open else self.begin()
        elif self.is_open and roll < 0.45:
            self.run(
                "SAVEPOINT s", *self.write(), self.rng.choice(["RELEASE", "ROLLBACK TO"]) + " SAVEPOINT s"
            )
        else:
            self.run(*self.write())

    def begin(self):
        self.run("BEGIN")
        self.is_open = True

    def end(self):
        if self.is_open:
            self.run("COMMIT" if self.rng.random() < 0.8 else "ROLLBACK")
        self.is_open = False

    def write(self):
        rng = self.rng
        table, amount = rng.choice(["orders", "orders", "parts"]), rng.choice(["NULL", *range(7)])
        ids = [
            8 * (rng.randrange(IDS // 8 // WRITERS) * WRITERS + self.number)
            for _ in range(rng.choice([1, 3]))
        ]
        where = f"WHERE id IN ({', '.join(map(str, ids))})"
        insert = f"INSERT INTO {table} (id, amount, note) VALUES ({ids[0]}, {amount}, 'n{rng.randrange(9)}')"
        return rng.choice(
            [
                [f"DELETE FROM {table} WHERE id = {ids[0]}", insert],
                [f"DELETE FROM {table} WHERE id = {ids[0]}", insert],
                [f"DELETE FROM {table} WHERE id = {ids[0]}"],
                [f"UPDATE {table} SET amount = {amount} {where}"],
                [f"UPDATE {table} SET password = 'p{amount}' {where}"],
            ]
        )


class Counter:
    """It commits all through a tick. Step n leaves n in one table, and the last five steps in another."""

    def __init__(self, app):
        self.app, self.step = app, 0

    @contextmanager
    def running(self):
        done = threading.Event()

        def count():
            with closing(self.app.connect()) as connection:
                while not done.wait(0.004):
                    n = self.step + 1
                    for statement in (
                        "BEGIN",
                        f"UPDATE counter SET n = {n}",
                        f"INSERT INTO steps VALUES ({n})",
                        f"DELETE FROM steps WHERE n <= {n - 5}",
                        "COMMIT",
                    ):
                        execute(connection, statement)
                    self.step = n

        thread = threading.Thread(target=count)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def create(project, app):
    app.fill("orders")
    if app.kind == "postgres":
        app.execute(
            "CREATE TABLE parts (LIKE orders) PARTITION BY RANGE (id)",
            "CREATE TABLE part0 PARTITION OF parts FOR VALUES FROM (0) TO (6000)",
            "CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (6000) TO (MAXVALUE)",
            "INSERT INTO parts SELECT * FROM orders",
        )
    else:
        app.fill("parts")
    if app.kind == "sqlite":
        app.execute("PRAGMA journal_mode = WAL")
    app.execute(
        "ALTER TABLE orders ADD COLUMN extra INTEGER",
        "CREATE VIEW large AS SELECT id, note FROM orders WHERE amount > 4",
        "CREATE TABLE counter AS SELECT 0 AS n",
        "CREATE TABLE steps (n INTEGER)",
    )
    for name, query in QUERIES.items():
        project.model(name, query.format("app."))
    project.model("raw.counter", "SELECT n, (SELECT list(n ORDER BY n) FROM app.steps) AS l FROM app.counter")


@pytest.mark.parametrize("place", ["postgres", "standby", "mariadb", "sqlite", "duckdb"])
def test_every_tick_equals_the_source(project, request, place):
    kind = "postgres" if place == "standby" else place
    server = request.getfixturevalue(f"{kind}_server") if kind in ("postgres", "mariadb") else None
    standby = request.getfixturevalue("postgres_standby") if place == "standby" else None
    app, rng = App(project, kind, server), random.Random(SEED)
    app.configure(through=standby)
    create(project, app)
    counter, queries = Counter(app), dict(QUERIES)
    with ExitStack() as stack:
        # SQLite has one writer at a time. DuckDB has none while we read.
        connect = (lambda: None) if kind == "duckdb" else lambda: stack.enter_context(closing(app.connect()))
        writers = [Writer(app, number, rng, connect()) for number in range(WRITERS if server else 1)]
        for writer in writers if kind == "mariadb" else ():
            writer.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")  # it locks no gaps
        for number in range(TICKS):
            if number == TICKS // 2:  # with a view among them, no tick would trust the position
                (project.root / "models/raw/large.sql").unlink()
                for writer in writers:
                    writer.end()
                app.execute("DROP VIEW large")
                del queries["raw.large"]
            for _ in range(rng.choice([0, 0, 1, 3, 8])):
                rng.choice(writers).step()
            if rng.random() < 0.12:
                change_the_tables(app, writers, rng, has_view="raw.large" in queries)
            is_busy = rng.random() < 0.25 and kind != "duckdb" and (server or not writers[0].is_open)
            if standby:
                standby.catch_up()
            first_step = counter.step
            with counter.running() if is_busy else ExitStack():
                tick(project)
            with duckdb.connect(project.database, read_only=True) as warehouse:
                found = {name: execute(warehouse, f"FROM {name}") for name in [*queries, "raw.counter"]}
            for name, query in queries.items():
                assert same_rows(found[name], app.execute(query.format(""))), (number, name)
            ((step, steps),) = found["raw.counter"]
            assert first_step <= step <= counter.step, number
            assert (steps or []) == list(range(max(step - 4, 1), step + 1)), number
            if number % 100 == 99:
                print(f"{place}: {number + 1} ticks were right", flush=True)


def change_the_tables(app, writers, rng, has_view):
    for writer in writers:
        writer.end()
    empty = "DELETE FROM orders" if app.kind == "sqlite" else "TRUNCATE orders"
    steps, n = rng.choice([RELOAD, NEW_COLUMN, *DDL[app.kind]]), rng.randrange(1000)
    view = ["DROP VIEW large", "CREATE VIEW large AS SELECT id, note FROM orders WHERE amount > 4"] * has_view
    app.execute(*view[:1], *(step.format(n=n, empty=empty) for step in steps), *view[1:])
