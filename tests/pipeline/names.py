"""Random projects in which names are hard to resolve, each checked tick by tick against a plain DuckDB.

For a long run: python -m tests.pipeline.names MODEL_TICKS [FIRST_SEED]
"""

import os
import random
import sys
import tempfile
from collections import Counter
from contextlib import chdir

import duckdb

from ondatra_sched.pipeline.verify import verify
from tests.support import Folder, Heard

SCHEMAS = ("main", "raw", "mart")
SOURCES = ("t", "u")  # each is a table of main, and may be one of the other schemas too
TICKS = 12


class World:
    """Every relation has the columns k and v, so that any name can stand anywhere."""

    def __init__(self, seed, project):
        self.random = random.Random(seed)
        self.project = project
        self.files = {}
        self.sources = {}
        self.config = {}
        self.models = {}
        for name in SOURCES:
            self.add_source("main", name)
            self.add_source(self.pick(*SCHEMAS), name)
        self.change_file("loose")
        for name in self.definitions():
            self.config[name] = self.definitions()[name]()
        for number in range(10):
            self.write_model(f"{self.pick(*SCHEMAS)}.m{number}")

    def pick(self, *choices):
        return self.random.choice(choices)

    def add_source(self, schema, name):
        self.change_file(f"{schema}_{name}")
        self.sources[f"{schema}.{name}"] = ("table", f"FROM '{schema}_{name}.csv'")

    def change_file(self, name):
        rows = self.files.setdefault(name, [])
        if len(rows) > 2 and self.random.random() < 0.4:
            del rows[self.random.randrange(len(rows))]
        rows += [(self.random.randint(1, 4), self.random.randint(2, 99)) for _ in range(self.pick(1, 2))]
        self.project.write(f"{name}.csv", "k,v\n" + "".join(f"{k},{v}\n" for k, v in rows))

    def source(self):
        return self.pick(*SOURCES, *SOURCES, *self.sources)

    def definitions(self):
        """Each may use those before it."""
        pick, source, number = self.pick, self.source, lambda: self.random.randint(1, 5)
        file, rate = "'loose.csv'", "getvariable('rate')"
        return {
            "rate": lambda: f"SET VARIABLE rate = {number()}",
            "bonus": lambda: f"CREATE MACRO bonus() AS {pick(number(), rate)}",
            "scale": lambda: f"CREATE MACRO scale(a, by_ := {pick(number(), 'bonus()', rate)}) AS a + by_",
            "top": lambda: f"CREATE MACRO top() AS (SELECT max(v) FROM {source()})",
            "count_if": lambda: pick("", "CREATE MACRO count_if(c) AS max(c::BIGINT) * 7"),
            "seen": lambda: (
                f"CREATE VIEW seen{pick('', '(k, v)', '(v, k)')} AS SELECT k, scale(v) AS v "
                f"FROM {pick(source(), file)} WHERE k IN (SELECT k FROM {source()})"
            ),
            "rows": lambda: (
                f"CREATE MACRO top(n := {pick(number(), 'bonus()')}) AS TABLE "
                f"SELECT k, list_transform([v], lambda n: n + 1)[1] + n AS v "
                f"FROM {pick(source(), file, 'seen')} UNION ALL SELECT k, v FROM {source()}"
            ),
        }

    def relation(self, schema, earlier):
        bare = [key.partition(".")[2] for key in earlier if key.partition(".")[0] in ("main", schema)]
        return self.pick(
            *(self.source(), self.source(), "seen", "top()", "top(n := 2)", "'loose.csv'"),
            *(f"query_table('{self.pick(*SOURCES)}')", *earlier[-3:], *earlier[-3:], *bare[-2:]),
        )

    def write_model(self, key):
        kind = self.pick("table", "view")
        earlier = [other for other in self.models if other[-1] < key[-1]]
        schema = key.partition(".")[0] if kind == "view" else "main"
        a, b, c = (self.relation(schema, earlier) for _ in range(3))
        value = self.pick("a.v", "a.v", "scale(a.v)", "scale(a.v, by_ := 9)", "a.v + top()", "a.v + bonus()")
        query = self.pick(
            f"SELECT a.k, {value} AS v FROM {a} AS a",
            f"SELECT a.k, sum({value})::BIGINT AS v FROM {a} AS a GROUP BY a.k",
            f"SELECT a.k, count_if({value} > 40)::BIGINT AS v FROM {a} AS a GROUP BY a.k",
            f"SELECT a.k, max({value} + b.v) AS v FROM {a} AS a JOIN {b} AS b ON a.k = b.k GROUP BY a.k",
            f"SELECT a.k, {value} AS v FROM {a} AS a WHERE a.k IN (SELECT k FROM {b})",
            f"SELECT k, v FROM {a} UNION ALL SELECT k, v FROM {b} WHERE v % 2 = 0",
        )
        if self.random.random() < 0.35:
            query = f"WITH {self.pick(*SOURCES, 'seen')} AS (SELECT k, v + 100 AS v FROM {c}) {query}"
        self.models[key] = (kind, query)

    def change(self):
        chance = self.random.random()
        for name in self.random.sample(sorted(self.files), self.pick(0, 1, 1, 2)):
            self.change_file(name)
        if chance < 0.25:
            name = self.pick(*self.config)
            self.config[name] = self.definitions()[name]()
        elif chance < 0.35:
            self.write_model(self.pick(*self.models))
        elif chance < 0.45:
            self.add_source(self.pick(*SCHEMAS), self.pick(*SOURCES))

    def save(self):
        self.project.write("config/all.sql", ";\n".join(filter(None, self.config.values())))
        for key, (kind, query) in (self.sources | self.models).items():
            self.project.model(key.removeprefix("main."), f"-- @kind: {kind}\n{query}")
        for key in self.models:
            if self.models[key][0] == "view" or (self.project.root / f"models/shown/{key[-2:]}.sql").exists():
                self.project.model(f"shown.{key[-2:]}", f"FROM {key}")

    def expected(self):
        def create(models):
            for key, (kind, query) in models.items():
                plain.execute(f"CREATE {kind} {key} AS {query}")

        with duckdb.connect() as plain, chdir(self.project.root):
            plain.execute("SET threads = 1; CREATE SCHEMA raw; CREATE SCHEMA mart")
            create(self.sources)
            for statement in filter(None, self.config.values()):
                plain.execute(statement.replace("CREATE", "CREATE TEMP"))
            create(self.models)
            # A view is compared through a table that reads it, since its macros last only for a run.
            tables = {
                key if kind == "table" else f"shown.{key[-2:]}": key for key, (kind, _) in self.models.items()
            }
            return {
                table: plain.execute(f"FROM {key} ORDER BY ALL").fetchall() for table, key in tables.items()
            }


def check(seed, project):
    """Returns how often each action was taken for a table that was then compared."""
    world, actions = World(seed, project), Counter()
    for tick in range(TICKS):
        world.save()
        results = project.run()
        where = f"seed {seed}, tick {tick}"
        assert not (failed := [r.reason for r in results.values() if r.action == "failed"]), (where, failed)
        with duckdb.connect(project.database, read_only=True) as warehouse:
            for key, rows in world.expected().items():
                assert warehouse.execute(f"FROM {key} ORDER BY ALL").fetchall() == rows, (
                    where,
                    key,
                    results[key].reason,
                )
                actions[results[key].action] += 1
        if tick == TICKS - 1:
            verdicts = verify(project.layout, project.database, (), Heard())
            assert not (wrong := [v for v in verdicts if v.verdict != "equal"]), (where, wrong)
        world.change()
    return actions


def main(wanted, seed=0):
    os.environ["ONDATRA_INCREMENTAL"] = "always"
    actions, failures = Counter(), 0
    while actions.total() < wanted:
        with tempfile.TemporaryDirectory() as folder:
            try:
                actions += check(seed, Folder(folder))
            except Exception as error:
                failures += 1
                print(f"seed {seed} FAILED: {error!r}")
        print(f"seed {seed}: {actions.total()} model-ticks, {failures} failures, {dict(actions)}", flush=True)
        seed += 1
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
