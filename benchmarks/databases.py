"""Keeps a copy of one large table up to date, with a connection and with dlt, and prints one table.

Run it from the repository, with the `dev` extra and the servers that the tests need:
python -m benchmarks.databases postgres mariadb sqlite --rows 5000000
"""

import argparse
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

import duckdb

from benchmarks.bench import Bench, Figure, Timing, at_most, faster, side_by_side, timed
from tests.servers import READER, MariaDBServer, PostgresServer

_TABLE = """CREATE TABLE orders (id bigint PRIMARY KEY, customer int, amount decimal(12,2), status varchar(9),
    note varchar(60), ordered_at {moment}, updated_at {moment})"""
_ROWS = """INSERT INTO orders SELECT n, n * 7 % 100003, n * 13 % 99991 / 100.0,
    CASE n % 3 WHEN 0 THEN 'paid' WHEN 1 THEN 'open' ELSE 'shipped' END,
    concat('order ', n, ' of the web shop'), {start}, {start} FROM {numbers}"""
_SERVERS = {
    "postgres": (
        lambda: PostgresServer("-c", "max_wal_size=4GB"),
        "timestamp",
        "timestamp '2020-01-01' + n * interval '1 second'",
        "generate_series({first}::bigint, {last}) AS n",
    ),
    "mariadb": (
        lambda: MariaDBServer("--innodb-buffer-pool-size=2G", "--innodb-log-file-size=1G"),
        "datetime(6)",
        "timestamp '2020-01-01 00:00:00' + interval n second",
        "(SELECT seq AS n FROM seq_{first}_to_{last}) AS numbers",
    ),
}
# connectorx and Parquet are its fast way. It appends the first load, which is quicker than a merge.
_DLT = """
import os, sys, dlt
from dlt.sources.sql_database import sql_table
table = sql_table(sys.argv[1], "orders", backend="connectorx", backend_kwargs={"conn": sys.argv[2]},
    incremental=dlt.sources.incremental("updated_at"))
writing = "merge" if os.path.exists("warehouse.duckdb") else "append"
destination = dlt.destinations.duckdb("warehouse.duckdb")
pipeline = dlt.pipeline("shop", pipelines_dir="pipelines", destination=destination, dataset_name="raw")
pipeline.run(table, write_disposition=writing, primary_key="id", loader_file_format="parquet")
"""
_TOTALS = "SELECT count(*), sum(id), sum(amount), sum(customer), max(updated_at) FROM {}"


def against_dlt(bench: Bench, kind: str, with_dlt: bool) -> Iterator[Figure]:
    make, moment, start, numbers = _SERVERS[kind]
    packages = ("dlt[duckdb,parquet,sql-database]", "connectorx", "psycopg2-binary", "pymysql")
    python = bench.environment("dlt-databases", *packages) / "python"
    with make().running() as server:
        name, rows, rounds = server.new_database(), bench.rows, count()

        def insert(first: int, last: int) -> str:
            return _ROWS.format(start=start, numbers=numbers.format(first=first, last=last))

        index = "CREATE INDEX by_time ON orders (updated_at)"
        tidy = "VACUUM ANALYZE orders" if kind == "postgres" else "ANALYZE TABLE orders"
        server.execute(_TABLE.format(moment=moment), insert(1, rows), index, tidy, database=name)
        url, our_folder, their_folder = server.url(name, READER), bench.folder("ours"), bench.folder("dlt")
        (our_folder / "models/raw").mkdir(parents=True)
        (our_folder / "models/raw/orders.sql").write_text("SELECT * FROM app.orders")
        (our_folder / "ondatra.toml").write_text(f'[connections.app]\nurl = "{url}"\n')
        addresses = (
            url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg2:"),
            url.replace("@/", "@localhost/").replace("unix_socket", "socket")
            if kind == "mariadb"
            else url.replace("@/", f"@{server.folder.replace('/', '%2F')}/").partition("?")[0],
        )

        def ours() -> Timing:
            return bench.ours(our_folder)

        def theirs() -> Timing:
            return timed([python, "-c", _DLT, *addresses], their_folder) if with_dlt else Timing(0, 0)

        def write() -> Timing:
            """It makes 100 inserts, 100 updates and 47 deletes, the last two spread over the whole table."""
            number = next(rounds)
            ids = [str(1 + number + n * (rows // 147)) for n in range(147)]
            last = rows + 200 * number
            later = start.replace(" n ", f" {last + 101} ")
            server.execute(
                insert(last + 1, last + 100),
                f"UPDATE orders SET amount = 1, updated_at = {later} WHERE id IN ({', '.join(ids[:100])})",
                f"DELETE FROM orders WHERE id IN ({', '.join(ids[100:])})",
                database=name,
            )
            return Timing(0, 0)

        def figure(work: str, timings: list[Timing], ratio: float) -> Figure:
            work = f"{kind}, {rows:,} rows: {work}"
            if not with_dlt:
                return Figure(work, f"{timings[-2]}, {timings[-2].megabytes:.0f} MB", "", "", "", None)
            beside = f"dlt ({timings[-1].megabytes:.0f} MB)"
            return faster(work, *timings[-2:], beside, ratio)

        yield figure("first load", side_by_side(1, ours, theirs), 2)
        yield figure("247 changes", side_by_side(3, write, ours, theirs), 2)
        with duckdb.connect(our_folder / "warehouse.duckdb") as warehouse:
            found = warehouse.execute(_TOTALS.format("raw.orders")).fetchall()
        if found != server.execute(_TOTALS.format("orders"), database=name):
            raise SystemExit("Our table differs from the source.")
        ours()
        yield figure("nothing changed", side_by_side(3, ours, theirs), 10)


def idle_sqlite(bench: Bench) -> Figure:
    folder = bench.folder("sqlite")
    (folder / "models/raw").mkdir(parents=True)
    (folder / "models/raw/orders.sql").write_text("SELECT * FROM app.orders")
    (folder / "ondatra.toml").write_text('[connections.app]\nurl = "sqlite:///app.db"\n')
    with closing(sqlite3.connect(folder / "app.db", isolation_level=None)) as application:
        application.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders AS SELECT 1 AS id")
        for _ in range(3):
            time.sleep(0.1)
            bench.ours(folder)
        timings = side_by_side(21, lambda: bench.ours(folder), lambda: bench.snippet("pass"))
    return at_most("sqlite: nothing changed", *timings, "python -c pass", 4)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.databases", description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=[*_SERVERS, "sqlite"])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--work", type=Path, help="a folder whose environments later runs use again")
    parser.add_argument("--alone", action="store_true", help="without dlt, whose memory grows with the rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench((options.work or Path(temporary)).resolve(), options.rows)
        bench.install_ours()
        subprocess.run([bench.python, "-m", "pip", "install", "-q", "psycopg[binary]", "pymysql"], check=True)
        print("| Work | Ours | Beside | Result | Target | Met |", "|---|---|---|---|---|---|", sep="\n")
        for kind in options.kinds:
            for figure in (
                [idle_sqlite(bench)] if kind == "sqlite" else against_dlt(bench, kind, not options.alone)
            ):
                met = {True: "yes", False: "**no**", None: ""}[figure.met]
                print(f"| {' | '.join(figure[:-1])} | {met} |", flush=True)


if __name__ == "__main__":
    main()
