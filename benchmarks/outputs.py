"""Pushes a large table to PostgreSQL beside a bare COPY, and watches many objects in S3.

It needs the `dev` extra and the servers that the tests need.
"""

import subprocess
from collections.abc import Iterator
from itertools import count

import duckdb

from benchmarks.bench import Bench, Figure, Timing, at_most, backdate, faster, side_by_side

_FILES = 50
_ROWS = """SELECT n AS id, (n * 7 % 100003)::INT AS customer, (n * 13 % 99991 / 100)::DECIMAL(12,2) AS amount,
    ['paid', 'open', 'shipped'][n % 3 + 1] AS status, 'order ' || n || ' of the web shop' AS note,
    TIMESTAMP '2020-01-01' + to_seconds(n) AS ordered_at FROM range({first}, {end}) AS _(n)"""
_TOTALS = "SELECT count(*), sum(id), sum(amount), sum(customer), max(ordered_at) FROM {}"
# The quickest plain way: DuckDB writes CSV, PostgreSQL copies it, and a new table gets its key afterwards.
_BARE = """
import duckdb, psycopg
duckdb.connect("warehouse.duckdb", read_only=True).execute("COPY orders TO 'bare.csv' (HEADER false)")
with psycopg.connect({url!r}) as connection, open("bare.csv", "rb") as file:
    connection.execute({before!r})
    with connection.cursor().copy("COPY bare FROM STDIN (FORMAT csv)") as copy:
        while chunk := file.read(1 << 17):
            copy.write(chunk)
    connection.execute({after!r})
"""
_CREATE = """CREATE TABLE bare (id bigint, customer integer, amount numeric(12,2), status text, note text,
    ordered_at timestamp)"""


def push(bench: Bench) -> Iterator[Figure]:
    """Each time is of a whole process. Ours, for a change, includes finding it and updating the model."""
    from tests.servers import PostgresServer

    _install(bench, "psycopg[binary]")
    rows, project, rounds = bench.rows // 2, bench.folder("push"), count(1)
    each = rows // _FILES
    for folder in ("models", "data"):
        (project / folder).mkdir()

    def write(number: int, query: str) -> None:
        path = project / f"data/{number:03}.parquet"
        duckdb.sql(query).write_parquet(str(path))
        backdate(path)

    for number in range(_FILES):
        write(number, _ROWS.format(first=number * each, end=(number + 1) * each))
    with PostgresServer("-c", "max_wal_size=4GB").running() as server:
        name = server.new_database()
        (project / "ondatra.toml").write_text(f'[connections.app]\nurl = "{server.url(name)}"\n')

        def model(directives: str) -> None:
            (project / "models/orders.sql").write_text(f"{directives}\nFROM 'data/*.parquet'")

        def bare(before: str, after: str = "SELECT 1") -> Timing:
            server.execute("CHECKPOINT")
            return bench.snippet(_BARE.format(url=server.url(name), before=before, after=after), project)

        def first_push(key: str) -> Timing:
            model(key)
            bench.ours(project)
            server.execute("DROP TABLE IF EXISTS orders, bare", "CHECKPOINT", database=name)
            model(f"{key}\n-- @push: app.orders")
            return bench.ours(project)

        def change() -> Timing:
            """It makes 100 inserts, 100 updates and 47 deletes."""
            number = next(rounds)
            old = _ROWS.format(first=number * each, end=(number + 1) * each)
            new = _ROWS.format(first=rows + number * 100, end=rows + number * 100 + 100)
            step = each // 147
            place = f"CASE WHEN id % {each} % {step} = 0 THEN id % {each} // {step} ELSE 147 END"
            amount = f"(amount + ({place} < 100)::INT)::DECIMAL(12,2)"
            kept = f"SELECT * REPLACE ({amount} AS amount) FROM ({old}) WHERE {place} NOT BETWEEN 100 AND 146"
            write(number, f"{kept} UNION ALL {new}")
            server.execute("CHECKPOINT")
            return bench.ours(project)

        for label, key, add_key in (
            ("with a key", "-- @unique_key: id", "ALTER TABLE bare ADD PRIMARY KEY (id)"),
            ("with no key", "", "SELECT 1"),
        ):
            ours, other = side_by_side(
                3, lambda key=key: first_push(key), lambda add_key=add_key: bare(_CREATE, add_key)
            )
            yield at_most(f"first push of {rows:,} rows, {label}", ours, other, "bare COPY", 1.3)
            server.execute("VACUUM ANALYZE orders", database=name)
            ours, other = side_by_side(3, change, lambda: bare("TRUNCATE bare"))
            totals = [server.execute(_TOTALS.format(table), database=name) for table in ("orders", "bare")]
            if totals[0] != totals[1]:
                raise SystemExit(f"The pushed rows differ: {totals}")
            yield faster(f"247 changes pushed, {label}", ours, other, "TRUNCATE and COPY", 20)


def s3(bench: Bench) -> Iterator[Figure]:
    from tests.remote.s3_server import Bucket, running_s3

    _install(bench, "obstore")
    project = bench.folder("s3")
    with running_s3() as server:
        bucket = Bucket(server)
        for number in range(1000):
            bucket.put(f"orders/{number:04}.csv", f"id,amount\n{number},{number % 7}\n")
        for folder in ("models", "config"):
            (project / folder).mkdir()
        (project / "config/offline.sql").write_text("SET autoinstall_known_extensions = false")
        (project / "models/orders.sql").write_text(f"FROM '{bucket.url}/orders/*.csv'")
        (project / ".env").write_text(bucket.dotenv)
        for _ in range(3):
            bench.ours(project)
        ours, python = side_by_side(21, lambda: bench.ours(project), lambda: bench.snippet("pass"))
    yield at_most("idle tick over 1,000 objects in S3", ours, python, "python -c pass", 15)


def _install(bench: Bench, requirement: str) -> None:
    subprocess.run([bench.python, "-m", "pip", "install", "-q", requirement], check=True)
