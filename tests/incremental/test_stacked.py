"""Shapes as analysts stack them, against a rebuild."""

import pytest

from tests.incremental.generated import SOURCES, Trial

LATEST = "(FROM {b} z QUALIFY row_number() OVER (PARTITION BY k ORDER BY v, g, s) = 1)"
BUSY = "(SELECT k, min(v) AS v, max(g) AS g, min(s) AS s FROM {b} z GROUP BY k HAVING sum(v / 2) > 2)"
STACKED = [
    *(
        shape.replace("{y}", inner)
        for inner in (LATEST, BUSY)
        for shape in (
            "SELECT x.k, y.g, y.v, x.s FROM {a} x LEFT JOIN {y} y ON x.k = y.k",
            "SELECT x.k, y.g, y.v, x.s FROM {y} y RIGHT JOIN {a} x ON x.k = y.k AND y.g > 0",
            "SELECT x.k, y.g, w.v, w.s FROM {a} x LEFT JOIN {y} y USING (k) LEFT JOIN {c} w ON w.k = y.v",
            "SELECT x.k, y.g, w.v, w.s FROM {a} x LEFT JOIN {y} y ON y.k = x.k JOIN {c} w ON w.k = y.v",
            "SELECT x.k, y.g, x.v, x.s FROM {a} x LEFT JOIN {y} y USING (k) ANTI JOIN {c} w ON w.k = y.v",
            "SELECT x.k, max(y.g) AS g, count(y.v) AS v, min(x.s) AS s FROM {a} x "
            "LEFT JOIN {y} y ON x.k = y.k GROUP BY 1",
        )
    ),
    "FROM {a} x WHERE EXISTS (SELECT 1 FROM {b} y WHERE y.k = x.k LIMIT 1)",
    "FROM {a} x WHERE NOT EXISTS (SELECT DISTINCT v FROM {b} y WHERE y.k = x.k)",
    "FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.k = x.k "
    "AND EXISTS (FROM {c} w WHERE w.k = y.v AND w.g = x.g))",
    "SELECT k, min(x.g) AS g, count(*) AS v, max(w.s) AS s FROM {a} x RIGHT JOIN {b} y USING (k) "
    "LEFT JOIN (FROM {c} WHERE g = 1) w USING (k) GROUP BY k",
    "FROM {a} x WHERE NOT EXISTS (FROM {b} y WHERE y.k = x.k AND y.v IN (SELECT k FROM {c} w WHERE g = 1))",
    "SELECT DISTINCT * FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.k = x.k "
    "AND y.v IN (SELECT k FROM {c} w GROUP BY k HAVING count(*) > 1))",
]
TRAPS = [
    "FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.k = x.k LIMIT 1 OFFSET 1)",
    "FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.k = x.k AND NOT EXISTS (FROM {c} w WHERE w.k = y.v))",
    f"SELECT x.k, y.g, w.v, w.s FROM {{a}} x LEFT JOIN {LATEST} y USING (k) "
    "JOIN {c} w ON w.k = coalesce(y.v, 1)",
]


@pytest.mark.parametrize("seed", range(2))
def test_stacked_shapes_are_maintained_and_exact(tmp_path, seed):
    trial = Trial(tmp_path, seed)
    names = [trial.add(shape.format(a="one", b="two", c="three")) for shape in STACKED + TRAPS]
    trial.tick()
    for changed in (*([name] for name in SOURCES), SOURCES, SOURCES):
        trial.change(changed)
        results = trial.tick()
        maintained = {trial.queries[name]: results[f"main.{name}"] for name in names[: len(STACKED)]}
        assert {query: one.reason for query, one in maintained.items() if one.action == "rebuild"} == {}
