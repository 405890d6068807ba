"""Projects to measure: their files, their changes, and bare DuckDB doing the same work."""

import shutil
from pathlib import Path

import duckdb

from benchmarks.bench import Bench, Timing, backdate
from benchmarks.workloads import Workload

CHANGED_ROWS = 247
ROWS_PER_FILE = 100_000


class Project:
    def __init__(self, bench: Bench, name: str, models: dict[str, str]) -> None:
        self.bench = bench
        self.root = bench.folder(name)
        self.models = models
        for model, sql in models.items():
            self.write(f"models/{model.replace('.', '/')}.sql", sql)
        schemas = sorted({model.split(".")[0] for model in models})
        statements = [f"CREATE SCHEMA IF NOT EXISTS {schema}" for schema in schemas]
        statements += [f"CREATE TABLE {model} AS {sql}" for model, sql in models.items()]
        script = (
            f"import duckdb\nc = duckdb.connect('bare.duckdb')\nfor s in {statements!r}: "
            "c.execute(s)\nc.close()"
        )
        self.write("bare.py", script)

    def write(self, name: str, text: str, mode: str = "w") -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode) as file:
            file.write(text)
        backdate(path)

    def copy_to(self, name: str, query: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with duckdb.connect() as connection:
            connection.execute(f"COPY ({query}) TO '{path}'")
        backdate(path)
        return path

    def run(self) -> Timing:
        return self.bench.ours(self.root)

    def first_build(self) -> Timing:
        (self.root / "warehouse.duckdb").unlink(missing_ok=True)
        shutil.rmtree(self.root / ".ondatra", ignore_errors=True)
        return self.run()

    def bare(self) -> Timing:
        (self.root / "bare.duckdb").unlink(missing_ok=True)
        return self.bench.snippet("import bare", self.root)

    def check_against(self, database: Path | None = None) -> None:
        """No time counts unless the rows agree."""
        if differing := self.differing(database):
            raise SystemExit(f"{differing[0]} differs from that in {database or 'bare DuckDB'}")

    def differing(self, database: Path | None = None) -> list[str]:
        with duckdb.connect() as connection:
            connection.execute(f"ATTACH '{self.root}/warehouse.duckdb' AS ours (READ_ONLY)")
            connection.execute(f"ATTACH '{database or self.root / 'bare.duckdb'}' AS theirs (READ_ONLY)")
            return [
                model
                for model in self.models
                if _summary(connection, f"ours.{model}") != _summary(connection, f"theirs.{model}")
            ]


def _summary(connection: duckdb.DuckDBPyConnection, table: str) -> object:
    kinds = [kind for _, kind, *_ in connection.execute(f"DESCRIBE {table}").fetchall()]
    values = ", ".join(f"round(#{n}, 3)" if kind == "DOUBLE" else f"#{n}" for n, kind in enumerate(kinds, 1))
    return connection.execute(f"SELECT count(*), sum(hash(hash({values}))) FROM {table}").fetchall()


class Large(Project):
    def __init__(self, bench: Bench, workload: Workload, rows: int) -> None:
        super().__init__(bench, "large", workload.models)
        self.workload = workload
        self.is_csv = workload.name.endswith("CSV")
        self.rows = 0
        self.files: list[Path] = []
        for name, query in workload.dimensions.items():
            self.copy_to(f"data/{name}.parquet", query)
        while self.rows < rows:
            self.add(rows if self.is_csv else ROWS_PER_FILE)

    def add(self, count: int = CHANGED_ROWS) -> None:
        query = f"SELECT {self.workload.facts} FROM range({self.rows}, {self.rows + count}) t(i)"
        if not self.is_csv:
            self.files.append(self.copy_to(f"data/facts/{len(self.files):05}.parquet", query))
        elif self.rows:
            self.write("data/facts.csv", self.copy_to("tail.csv", query).read_text().partition("\n")[2], "a")
        else:
            self.copy_to("data/facts.csv", query)
        self.rows += count

    def correct(self, files: list[Path], every: int) -> None:
        for path in files:
            changed = (
                f"SELECT * REPLACE ({self.workload.correction}) FROM old WHERE file_row_number % {every} = 0"
            )
            query = (
                f"WITH old AS (SELECT *, file_row_number FROM '{path}') SELECT * EXCLUDE (file_row_number) "
                f"FROM ({changed} UNION ALL FROM old WHERE file_row_number % {every} <> 0) "
                "ORDER BY file_row_number"
            )
            self.copy_to("corrected.parquet", query).replace(path)


class Small(Project):
    """Chains of `depth` models, each over `files` small CSVs of its own."""

    def __init__(
        self, bench: Bench, models: int, files: int = 1, depth: int = 5, columns: int = 0, name: str = "small"
    ) -> None:
        steps = (
            "SELECT * FROM {0} WHERE amount > 1",
            "SELECT a.*, b.amount AS previous FROM {0} a LEFT JOIN {1} b ON a.id = b.id + 1",
            "SELECT * EXCLUDE (previous) REPLACE (coalesce(previous, 0) + amount AS amount) FROM {0}",
            "SELECT min(id) AS id, shop, (sum(amount) % 1000)::BIGINT AS amount FROM {0} GROUP BY shop",
        )
        queries = {}
        for number in range(models):
            chain, step = divmod(number, depth)
            source = f"raw.source{chain}"
            if step:
                queries[f"mart.model{number}"] = steps[(step - 1) % len(steps)].format(
                    list(queries)[-1], source
                )
            else:
                queries[source] = f"SELECT * FROM 'data/{chain}/*.csv'"
        super().__init__(bench, name, queries)
        header = "id,shop,amount" + "".join(f",extra{n}" for n in range(columns))
        self._padding = ",7" * columns
        self._next_id = files * 100
        for chain in range(-(-models // depth)):
            for file in range(files):
                lines = [self._line(number) for number in range(file * 100, file * 100 + 100)]
                self.write(f"data/{chain}/{file:04}.csv", header + "\n" + "".join(lines))

    def change_one_file(self) -> Timing:
        self._next_id += 1
        self.write("data/0/0000.csv", self._line(self._next_id), "a")
        return self.run()

    def _line(self, number: int) -> str:
        return f"{number},shop {number % 17},{number * 31 % 97}{self._padding}\n"
