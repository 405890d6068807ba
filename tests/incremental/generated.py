"""Random pipelines under random changes, compared after each tick with a rebuild in a separate DuckDB.

Every relation has the columns k, g, v (integers) and s (text), so that any shape stacks on any other.
"""

import random
from collections import Counter

import duckdb

from tests.support import Folder

# Shapes that must be maintained, at least where they read tables directly. {a} and {b} are relations.
LOCAL = [
    "SELECT k, g, v, s FROM {a} x WHERE v > {n} OR s IS NULL",
    "SELECT g AS k, k AS g, (v + {n}) % 7 AS v, upper(s) AS s FROM {a} x",
    "SELECT * REPLACE (coalesce(v, {n}) AS v) FROM {a} x WHERE k IN (1, 2, 3, 5, 8) OR g IS NULL",
    "SELECT k, g, unnest([v, v + 1]) AS v, s FROM {a} x WHERE g = 1",
    "SELECT k, g, u AS v, s FROM {a} x, unnest([x.v, 1]) AS t(u) WHERE g = 2",
    "SELECT * FROM {a} x UNION ALL SELECT * FROM {b} y",
    "SELECT k, g, v, s FROM {a} x UNION ALL BY NAME SELECT s, k, v FROM {b} y",
    "SELECT g AS k, k AS g, v, NULL AS s FROM {a} x UNION ALL SELECT * FROM {b} y ORDER BY 1",
    "SELECT DISTINCT * FROM {a} x",
    "SELECT DISTINCT k % 3 AS k, g, 1 AS v, s FROM {a} x",
    "SELECT x.k, y.g, (x.v + y.v) % 9 AS v, x.s FROM {a} x JOIN {b} y ON x.k = y.k",
    "SELECT k, g, x.v, y.s FROM {a} x JOIN {b} y USING (k, g)",
    "SELECT x.k, x.g, y.v, y.s FROM {a} x, {b} y WHERE x.k IS NOT DISTINCT FROM y.k AND x.v < y.v",
    "SELECT x.k, y.g, x.v, y.s FROM {a} x LEFT JOIN {b} y ON x.k = y.k AND y.v > {n}",
    "SELECT k, x.g, y.v, x.s FROM {a} x LEFT JOIN {b} y USING (k) WHERE y.g IS NULL OR y.g = 1",
    "SELECT k, x.g, y.v, x.s FROM {a} x RIGHT JOIN {b} y USING (k)",
    "SELECT x.k, y.g, z.v, z.s FROM {a} x LEFT JOIN {b} y ON x.k = y.k AND y.g = 1 "
    "LEFT JOIN {a} z ON z.k = y.v AND z.g = 2",
    "SELECT * FROM {a} x SEMI JOIN {b} y ON x.k = y.k AND x.g = y.g",
    "SELECT * FROM {a} x ANTI JOIN {b} y USING (k, g)",
    "SELECT * FROM {a} x WHERE EXISTS (SELECT * FROM {b} y WHERE y.k = x.k AND y.v > x.v)",
    "SELECT * FROM {a} x WHERE NOT EXISTS (SELECT 1 FROM {b} y WHERE y.k = x.k AND y.s = x.s) AND v < 8",
    "SELECT * FROM {a} x WHERE EXISTS (FROM {b} y JOIN {a} z ON y.v = z.k WHERE y.k = x.k AND z.g = 1)",
    "SELECT * FROM {a} x WHERE k IN (SELECT v FROM {b} y WHERE g = 1)",
    "SELECT * FROM {a} x WHERE k IN (SELECT k FROM {b} y GROUP BY k HAVING count(*) > 2)",
    "SELECT k, min(g) AS g, (sum(v) % 11)::INT AS v, max(s) AS s FROM {a} x GROUP BY k",
    "SELECT k, g, median(v)::INT AS v, count(DISTINCT s)::TEXT AS s FROM {a} x GROUP BY 1, 2",
    "SELECT k % 4 AS k, count(*)::INT AS g, max(v) AS v, s FROM {a} x GROUP BY ALL HAVING count(*) > 1",
    "SELECT k % 3 AS k, max(g) AS g, count(*)::INT AS v, min(s) AS s FROM {a} x GROUP BY k",
    "SELECT k, max(v) AS g, count(*)::INT AS v, min(s) AS s FROM {a} x GROUP BY k, g",
    "SELECT j + g AS k, 0 AS g, count(*)::INT AS v, min(s) AS s FROM {a} x(j) WHERE k > 2 GROUP BY k",
    "SELECT k, 1 AS g, (sum(v / 4) * 4)::INT % 9 AS v, string_agg(s, '' ORDER BY s)[:3] AS s FROM {a} x "
    "GROUP BY k",
    "SELECT k, g, 1 AS v, 'f' AS s FROM {a} x GROUP BY ALL HAVING sum(v / 2) > {n}",
    "SELECT y.g AS k, x.g, count(*)::INT AS v, max(y.s) AS s FROM {a} x JOIN {b} y USING (k) GROUP BY ALL",
    "SELECT y.v AS k, count(y.g)::INT AS g, count(*)::INT AS v, y.s FROM {a} x LEFT "
    "JOIN {b} y USING (k, g) GROUP BY ALL",
    "SELECT k, min(g) AS g, count(*)::INT AS v, max(s) AS s FROM {a} x "
    "WHERE NOT EXISTS (FROM {b} y WHERE y.k = x.v AND y.g = x.g) GROUP BY k",
    "SELECT k, g, (sum(v) OVER (PARTITION BY k))::INT % 9 AS v, s FROM {a} x",
    "SELECT k, rank() OVER (PARTITION BY k, g ORDER BY v)::INT AS g, lag(v) OVER w AS v, s FROM {a} x "
    "WINDOW w AS (PARTITION BY x.k ORDER BY g, v, s) QUALIFY count(*) OVER (PARTITION BY k, g, v, s) = 1",
    "SELECT * FROM {a} x QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC, g, s) = 1",
    "SELECT * FROM {a} x QUALIFY row_number() OVER (PARTITION BY k % 5, lower(s) ORDER BY v, k, g, s) <= 2",
    "SELECT * EXCLUDE (n) FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY v, g, s) AS n "
    "FROM {a} x) "
    "WHERE n = 1 AND g < 3",
    "SELECT k, g, rank() OVER (PARTITION BY k ORDER BY count(*))::INT AS v, min(s) AS s FROM {a} x "
    "GROUP BY k, g",
    "SELECT x.k, x.g, y.total::INT % 9 AS v, x.s FROM {a} x "
    "LEFT JOIN (SELECT k, sum(v / 2) * 2 AS total FROM {b} z GROUP BY k) y USING (k)",
    "SELECT x.k, y.g, y.v, x.s FROM {a} x JOIN (SELECT *, row_number() OVER (PARTITION BY k "
    "ORDER BY v, g, s) n "
    "FROM {b} z) y ON x.k = y.k AND y.n = 1",
    "SELECT k, g, min(v) AS v, max(s) FILTER (v > {n}) AS s FROM {a} x GROUP BY 2, k",
    "SELECT x.k, count(y.v) AS g, count_if(x.v > {n}) AS v, y.s FROM {a} x JOIN {b} y USING (k, g) "
    "GROUP BY ALL",
    "SELECT 1 AS k, g, sum(v) AS v, s FROM {a} x GROUP BY g, s",
    "SELECT k, g, min(v) AS v, max(s) AS s FROM {a} x GROUP BY k, g, v % 2",
    "SELECT * FROM {a} x QUALIFY rank() OVER (PARTITION BY g ORDER BY v DESC NULLS FIRST) < 3",
    "SELECT k, g, row_number() OVER (PARTITION BY g ORDER BY v, k, s)::INT AS v, s FROM {a} x QUALIFY v <= 2",
    "SELECT k, n::INT AS g, v, s FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY v) AS n "
    "FROM {a} x) WHERE n <= 2",
    "SELECT k, n::INT AS g, v, s FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY v) AS n "
    "FROM {a} x) WHERE n = 1",
    "SELECT k, g, 0 AS v, s FROM {a} x QUALIFY rank() OVER (PARTITION BY k ORDER BY v) = 1",
    "SELECT * FROM {a} x QUALIFY rank() OVER (PARTITION BY k ORDER BY v) = 2",
    "SELECT n AS k, 0 AS g, count(*)::INT AS v, max(s) AS s "
    "FROM (SELECT k, count(*)::INT AS n, min(s) AS s FROM {a} x GROUP BY k) GROUP BY n",
]

# Shapes that look local and are not.
TRAPS = [
    "SELECT k, g, count(*)::INT AS v, max(s) AS s FROM {a} x GROUP BY ROLLUP (k, g)",
    "SELECT * FROM {a} x WHERE k NOT IN (SELECT v FROM {b} y WHERE g = 1)",
    "SELECT * FROM {a} x WHERE v > (SELECT avg(v) FROM {b} y)",
    "SELECT k, g, (SELECT max(v) FROM {b} y WHERE y.k = x.k) AS v, s FROM {a} x",
    "SELECT * FROM {a} x WHERE v = 1 OR EXISTS (FROM {b} y WHERE y.k = x.k AND y.g = 1)",
    "SELECT * FROM {a} x ORDER BY ALL LIMIT 9",
    "SELECT min(g) AS k, max(g) AS g, count(*)::INT AS v, min(s) AS s FROM {a} x GROUP BY x.k",
    "SELECT g AS k, v AS g, count(*) OVER (PARTITION BY k)::INT AS v, s FROM {a} x",
    "SELECT v AS k, g, v, s FROM {a} x QUALIFY count(*) OVER (PARTITION BY k) > 2",
    "SELECT k % 2 AS k, g, rank() OVER (PARTITION BY k % 2 ORDER BY count(*))::INT AS v, 'r' AS s "
    "FROM {a} x GROUP BY 1, 2",
    "SELECT v AS k, g, v, s FROM {a} x QUALIFY count(*) OVER (PARTITION BY x.k) > 2",
    "SELECT k, count(*) OVER (PARTITION BY k)::INT AS g, count(*) OVER (PARTITION BY g)::INT AS v, s "
    "FROM {a} x",
    "SELECT k, g, rank() OVER (ORDER BY count(*))::INT AS v, min(s) AS s FROM {a} x GROUP BY k, g",
    "SELECT max(k) AS k, min(g) AS g, count(*)::INT AS v, 'all' AS s FROM {a} x GROUP BY ALL",
    "SELECT k, x.g, y.v, x.s FROM {a} x FULL JOIN {b} y USING (k)",
    "SELECT * FROM {a} x EXCEPT ALL SELECT * FROM {b} y",
    "SELECT * FROM {a} x UNION SELECT * FROM {b} y",
    "SELECT DISTINCT ON (k) * FROM {a} x ORDER BY k, g, v, s",
    "SELECT x.k, x.g, l.v, x.s FROM {a} x, LATERAL (SELECT count(*)::INT AS v FROM {b} y WHERE y.k = x.k) l",
    "SELECT x.k, l.g, l.v, x.s FROM {a} x, LATERAL (SELECT g, max(v) AS v FROM {b} y WHERE y.k = x.k "
    "GROUP BY g) l",
    "SELECT x.k, l.g, l.v, x.s FROM {a} x, LATERAL (SELECT g, v FROM {b} y WHERE y.k = x.k AND y.g = x.g) l",
]

SOURCES = ("one", "two", "three")
_LARGEST_INPUT = 150


def _row(chance):
    def maybe(value):
        return None if chance.random() < 0.08 else value

    return (
        maybe(chance.randrange(12)),
        maybe(chance.randrange(4)),
        maybe(chance.randrange(9)),
        maybe(chance.choice("abAB")),
    )


class Trial:
    def __init__(self, folder, seed):
        self.chance = random.Random(seed)
        self.project = Folder(folder)
        self.oracle = duckdb.connect(config={"threads": 1})
        self.queries = {}
        self.views = set()
        self.tally = Counter()
        self.refusals = Counter()
        self.rows = {
            name: [_row(self.chance) for _ in range(self.chance.randrange(15, 35))] for name in SOURCES
        }
        self.project.write("config/one_thread.sql", "SET threads = 1")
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
            name = self.add((f"WITH {', '.join(ctes)} " if ctes else "") + query, self.chance.random() < 0.08)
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

    def tick(self):
        """Runs, and compares every table with a rebuild."""
        results = self.project.run()
        with duckdb.connect(self.project.database, read_only=True) as warehouse:
            for name, query in self.queries.items():
                result = results[f"main.{name}"]
                assert result.action not in ("failed", "blocked"), f"{query}\n{result.reason}"
                assert "parse tree" not in result.reason, query
                self.oracle.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")
                if name not in self.views:
                    held, rebuilt = (
                        Counter(c.execute(f"FROM {name}").fetchall()) for c in (warehouse, self.oracle)
                    )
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

        shape = self.chance.choice(TRAPS if self.chance.random() < 0.1 else LOCAL)
        return shape.format(a=relation(), b=relation() if "{b}" in shape else "", n=self.chance.randrange(6))

    def _write(self, name):
        values = ", ".join(str(row).replace("None", "NULL") for row in [*self.rows[name], (-1, 0, 0, "")])
        self.oracle.execute(
            f"CREATE OR REPLACE TABLE {name} AS FROM (VALUES {values}) t(k, g, v, s) WHERE k IS DISTINCT "
            "FROM -1"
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
            trial.project.run(*trial.chance.sample([*SOURCES, *trial.queries], 8))
        trial.change()
        trial.tick()
    return trial.tally, trial.refusals
