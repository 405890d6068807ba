"""Random pipelines under random changes, compared after each tick with a rebuild in a separate DuckDB."""

import random
from collections import Counter
from unittest.mock import patch

import duckdb

from ondatra_sched.pipeline import group_commit
from ondatra_sched.pipeline.incremental import costs
from ondatra_sched.pipeline.incremental.rewrites import split_aggregates
from tests.incremental.shapes import ALL, TRAPS
from tests.support import Folder

SOURCES = ("one", "two", "three")
_LARGEST_INPUT = 150
# The types of the sources' columns k, g and v. A seed takes one of these.
_TYPES = (
    ("INTEGER", "INTEGER", "INTEGER"),
    ("BIGINT", "SMALLINT", "INTEGER"),
    ("DECIMAL(9, 0)", "BIGINT", "BIGINT"),
    ("INTEGER", "TINYINT", "DECIMAL(20, 0)"),
    ("DOUBLE", "INTEGER", "DOUBLE"),
)


def _row(chance):
    def maybe(value):
        return None if chance.random() < 0.08 else value

    return (
        maybe(chance.randrange(12)),
        maybe(chance.randrange(4)),
        maybe(chance.randrange(9)),
        maybe(chance.choice("abAB")),
    )


def _bag(connection, table):
    rows = connection.execute(f"FROM {table}").fetchall()
    return Counter(
        tuple(str(value) if type(value) in (list, dict) else value for value in row) for row in rows
    )


class Trial:
    def __init__(self, folder, seed):
        self.chance = random.Random(seed)
        self.project = Folder(folder)
        self.oracle = duckdb.connect(config={"threads": 1})
        self.types = _TYPES[seed % len(_TYPES)]
        # With even seeds, a query is compiled as a small one is, with only the stages that it needs.
        self._stages_rows = 0 if seed % 2 else 10**9
        # With some, no model counts as small, so that they run side by side and commit one by one.
        self._small_rows = -1 if seed % 7 < 4 else 10**9
        self.queries = {}
        self.views = set()
        self.tally = Counter()
        self.refusals = Counter()
        self.rows = {
            name: [_row(self.chance) for _ in range(self.chance.randrange(15, 35))] for name in SOURCES
        }
        self.project.write("config/threads.sql", f"SET threads = {1 + seed % 3}")
        for name in SOURCES:
            self._write(name)
            self.project.model(name, f"FROM '{name}.parquet'")

    def add(self, query, view=False):
        name = f"m{len(self.queries)}"
        self.oracle.execute(f"CREATE TABLE {name} AS {query}")
        self.project.model(name, ("-- @kind: view\n" if view else "") + query)
        self.queries[name] = query
        self.views |= {name} if view else set()
        return name

    def add_random(self, count):
        small = list(SOURCES)
        while len(self.queries) < count:
            ctes = []
            query = self._query(small, ctes, self.chance.choice((0, 0, 1, 1, 2)))
            query = f"FROM ({query})" if query.startswith("WITH") else query
            query = (f"WITH {', '.join(ctes)} " if ctes else "") + query
            try:
                # No view can have a PIVOT without an IN list.
                name = self.add(query, self.chance.random() < 0.08 and "PIVOT (FROM" not in query)
            except (duckdb.BinderException, duckdb.CatalogException, duckdb.NotImplementedException):
                continue  # a shape does not suit the types, or the place
            if self.oracle.execute(f"SELECT count(*) FROM {name}").fetchall()[0][0] <= _LARGEST_INPUT:
                small += [name]

    def change(self, names=None):
        chance = self.chance
        lowest_move = 0.55 if chance.random() < 0.35 else 0  # some ticks only add rows
        for name in names or chance.sample(SOURCES, chance.randint(1, 3)):
            rows = self.rows[name]
            for _ in range(chance.randint(1, 3)):
                move = chance.uniform(lowest_move, 1)
                if move < 0.55 and rows:
                    gone = rows.pop(chance.randrange(len(rows)))
                    column = chance.randrange(4)
                    rows += (
                        [(*gone[:column], _row(chance)[column], *gone[column + 1 :])] if move < 0.25 else []
                    )
                else:
                    rows.append(chance.choice(rows) if move < 0.7 and rows else _row(chance))
            self._write(name)

    def run(self, *select):
        with (
            patch.dict("os.environ", ONDATRA_INCREMENTAL="always"),
            patch.object(costs, "ROWS_FOR_STAGES", self._stages_rows),
            patch.object(group_commit, "MOST_ROWS", self._small_rows),
            patch.object(split_aggregates, "ROWS_SUMMED_IN_ORDER", 0),
        ):
            return self.project.run(*select)

    def tick(self):
        """Runs, and compares every table with a rebuild."""
        results = self.run()
        with duckdb.connect(self.project.database, read_only=True) as warehouse:
            for name, query in self.queries.items():
                result = results[f"main.{name}"]
                assert result.action not in ("failed", "blocked"), f"{query}\n{result.reason}"
                self.oracle.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")
                if name not in self.views:
                    held, rebuilt = (_bag(c, name) for c in (warehouse, self.oracle))
                    assert held == rebuilt, (
                        f"{name}: {query}\n{result.reason}\n{held - rebuilt}\n{rebuilt - held}"
                    )
                    self.tally[result.action] += 1
                    if result.action == "rebuild":
                        self.refusals[result.reason.partition("not incremental: ")[2].split(";")[0][:70]] += 1
        return results

    def _query(self, tables, ctes, depth):
        def relation():
            if not depth or self.chance.random() < 0.35:
                return self.chance.choice(SOURCES if self.chance.random() < 0.6 else tables)
            inner = self._query(tables, ctes, depth - 1)
            if self.chance.random() < 0.5:
                return f"({inner})"
            ctes.append(f"c{len(ctes)} AS ({inner})")
            return f"c{len(ctes) - 1}"

        shape = self.chance.choice(TRAPS if self.chance.random() < 0.1 else ALL)
        relations = {name: relation() for name in "abc" if f"{{{name}}}" in shape}
        return shape.format(**relations, n=self.chance.randrange(6))

    def _write(self, name):
        values = ", ".join(str(row).replace("None", "NULL") for row in [*self.rows[name], (-1, 0, 0, "")])
        typed = ", ".join(
            f"{column}::{kind} AS {column}" for column, kind in zip("kgv", self.types, strict=True)
        )
        self.oracle.execute(
            f"CREATE OR REPLACE TABLE {name} AS SELECT {typed}, s FROM (VALUES {values}) t(k, g, v, s) "
            "WHERE k IS DISTINCT FROM -1"
        )
        self.oracle.execute(f"COPY {name} TO '{self.project.root / name}.parquet'")
        self.project.backdate(f"{name}.parquet")


def run_trial(folder, seed, models, ticks):
    """Returns how often each action was taken after the first build, and why models were rebuilt."""
    trial = Trial(folder, seed)
    trial.add_random(models)
    trial.tick()
    trial.tally.clear()
    trial.refusals.clear()
    for _ in range(ticks):
        if trial.chance.random() < 0.15:
            # Only some models run, so that the others have to catch up over two changes.
            trial.change()
            trial.run(*trial.chance.sample([*SOURCES, *trial.queries], 8))
        trial.change()
        trial.tick()
    return trial.tally, trial.refusals
