"""Queries over relations {a}, {b} and {c}, with a small number {n}.

Every relation has the columns k, g, v (integers) and s (text), so that any shape stacks on any other.
"""

# Shapes that must be maintained, at least where they read tables directly.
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
    "SELECT k + 1 AS k, count(*) % 3 AS g, coalesce(sum(v) // count(v), 0) AS v, min(s) || 'x' AS s "
    "FROM {a} x GROUP BY x.k HAVING max(g) > 0",
    "SELECT j AS k, g, v, s FROM (SELECT k % 3 AS j, g, (avg(v) + sum(v))::INT % 9 AS v, 's' AS s "
    "FROM {a} x WHERE j < 2 GROUP BY ALL)",
    "SELECT k, avg(g / 2) FILTER (v > {n})::INT AS g, sum(v) AS v, upper(s) AS s "
    "FROM {a} x GROUP BY 1, upper(s) HAVING sum(v) > 2",
    "SELECT k, count(*) AS g, max(v) AS v, 'h' AS s FROM {a} x GROUP BY k, g HAVING g > 1",
    "SELECT k, count(*) AS g, max(v) AS v, 'h' AS s FROM {a} x GROUP BY k HAVING g > 1 AND v > 2",
    "SELECT DISTINCT count(*) AS k, 1 AS g, max(v) % 2 AS v, 'd' AS s FROM {a} x GROUP BY x.k",
    "SELECT k, g, sum(sum(v)) OVER (PARTITION BY g)::INT % 9 AS v, 'w' AS s FROM {a} x GROUP BY k, g "
    "QUALIFY rank() OVER (PARTITION BY g ORDER BY count(*)) < 3",
    "SELECT k, max(n) AS g, count(*) AS v, 'c' AS s "
    "FROM (SELECT *, sum(step) OVER (PARTITION BY k ORDER BY v) n "
    "FROM (SELECT *, count(*) OVER (PARTITION BY k, g) AS step FROM {a} x)) GROUP BY k",
    "SELECT n AS k, 0 AS g, count(*)::INT AS v, max(s) AS s "
    "FROM (SELECT k, count(*)::INT AS n, min(s) AS s FROM {a} x GROUP BY k) GROUP BY n",
]

# The same, as analysts stack them.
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
    # These need a stage.
    f"SELECT v AS k, min(g) AS g, count(*)::INT AS v, 'n' AS s FROM {LATEST} y GROUP BY y.v",
    f"SELECT v AS k, 1 AS g, v, s FROM {LATEST} y",
    f"SELECT DISTINCT g AS k, 1 AS g, v, s FROM {LATEST} y",
    f"FROM {{a}} x WHERE k IN (SELECT v FROM {LATEST} y)",
    f"FROM {{a}} x ANTI JOIN {LATEST} y ON x.k = y.v",
    f"SELECT x.k, y.g, w.v, w.s FROM {{a}} x LEFT JOIN {LATEST} y USING (k) "
    "JOIN {c} w ON w.k = coalesce(y.v, 1)",
    f"WITH l AS {LATEST} SELECT x.k, y.g, y.v, x.s FROM l x JOIN l y ON x.v = y.k",
    f"WITH l AS {LATEST}, j AS (SELECT l.*, w.v AS u FROM l JOIN {{c}} w USING (k, g)) "
    "SELECT g AS k, 0 AS g, max(u) AS v, 'a' AS s FROM j GROUP BY j.g UNION ALL SELECT u, g, k, 'b' FROM j",
    f"SELECT v AS k, count(*)::INT AS g, min(g) AS v, 'p' AS s FROM (FROM {LATEST} y "
    "QUALIFY row_number() OVER (PARTITION BY v % 5 ORDER BY k) <= 2) t GROUP BY t.v",
    "SELECT g AS k, 0 AS g, count(before)::INT AS v, 'l' AS s FROM "
    "(SELECT *, lag(k) OVER (PARTITION BY v, g ORDER BY k) AS before FROM {a} x) t GROUP BY t.g",
    "SELECT k, 0 AS g, count(before)::INT AS v, 'l' AS s FROM "
    "(SELECT *, lag(k) OVER (PARTITION BY v ORDER BY k) AS before FROM {a} x) t GROUP BY t.k",
    "SELECT x.* FROM {a} x JOIN (SELECT k, sum(v / 2) AS total FROM {b} z GROUP BY k) y ON x.v = y.total",
    "SELECT total::INT AS k, 0 AS g, count(*)::INT AS v, 't' AS s "
    "FROM (SELECT k, sum(v / 2) * 2 AS total FROM {a} x GROUP BY k) GROUP BY total",
]

# Shapes that a rewrite, or a stage under them, makes maintainable.
TOTALS = [
    "SELECT max(k) AS k, min(g) AS g, (sum(v) % 11)::INT AS v, count(*)::TEXT AS s FROM {a} x",
    "SELECT count(*) AS k, count(g) AS g, sum(v) AS v, 'all' AS s FROM {a} x WHERE k = {n}",
    "SELECT 1 AS k, sum(g - 1) AS g, sum(v - 4) AS v, 't' AS s FROM {a} x WHERE k < 3",
    "SELECT count(*) AS k, (avg(x.g) * 8)::INT AS g, sum(y.v) AS v, 'j' AS s FROM {a} x JOIN {b} y USING (k) "
    "HAVING count(*) > 20",
    "SELECT k, sum(g - 1) AS g, sum(v - 4) AS v, 'z' AS s FROM {a} x GROUP BY k",
    "SELECT k, count(*) AS g, sum(v) FILTER (v > {n}) AS v, s FROM {a} x GROUP BY ALL",
    "SELECT k, g, count(*)::INT AS v, max(s) AS s FROM {a} x GROUP BY ROLLUP (k, g)",
    "SELECT k, g, sum(v) + grouping(g) AS v, grouping(k, g)::TEXT AS s FROM {a} x WHERE v = {n} "
    "GROUP BY CUBE (k, g)",
    "SELECT k, g, avg(v)::INT AS v, s FROM {a} x GROUP BY GROUPING SETS ((k), (g, s)) HAVING count(*) > 1",
    "SELECT k, g, rank() OVER (ORDER BY count(*))::INT AS v, min(s) AS s FROM {a} x GROUP BY k, g",
    "SELECT k, sum(v) AS g, sum(sum(v)) OVER () % 7 AS v, 'o' AS s FROM {a} x GROUP BY k",
    "SELECT k, count(DISTINCT g) AS g, sum(v) AS v, 'h' AS s FROM {a} x GROUP BY k "
    "HAVING sum(v) > (SELECT avg(v) FROM {b} y)",
    "SELECT k, count(*) AS g, sum(v) AS v, min(s) AS s FROM {a} x GROUP BY k ORDER BY v DESC, k LIMIT 4",
    "SELECT k, g, 0 AS v, 'l' AS s FROM {a} x GROUP BY k, g ORDER BY sum(x.v), 1, x.g LIMIT 5 OFFSET {n}",
    "SELECT DISTINCT k, g, 1 AS v, s FROM {a} x ORDER BY ALL DESC LIMIT 6",
    "SELECT k, g, rank() OVER (PARTITION BY k ORDER BY v) AS v, s FROM {a} x ORDER BY ALL LIMIT 7",
    "SELECT count(DISTINCT k) AS k, count(DISTINCT g + v) AS g, sum(v) AS v, 'd' AS s FROM {a} x "
    "WHERE k > {n}",
    "SELECT count(DISTINCT s) AS k, 0 AS g, 0 AS v, 'e' AS s FROM {a} x WHERE k = {n} AND g = 1",
    "SELECT count(DISTINCT (x.k, y.s)) % 12 AS k, sum(y.g) AS g, max(x.v) AS v, 'j' AS s "
    "FROM {a} x LEFT JOIN {b} y USING (k, g) HAVING count(DISTINCT x.v) > {n}",
    "SELECT k, g, count(DISTINCT v) AS v, min(s) AS s FROM {a} x GROUP BY ROLLUP (k, g)",
    "SELECT count(DISTINCT k) AS k, g, count(*) + grouping(s) AS v, s FROM {a} x WHERE v = {n} "
    "GROUP BY CUBE (g, s)",
    "SELECT v % 3 AS k, g, count(DISTINCT x.k) AS v, 'a' AS s FROM {a} x GROUP BY GROUPING SETS ((1), (g))",
]
GROUPED = "(SELECT k, g, sum(v) AS v, 'g' AS s FROM {a} x GROUP BY k, g)"
FILTERED = [
    f"FROM {GROUPED} t WHERE k > {{n}} AND v > 2 AND s = 'g'",
    f"WITH t AS {GROUPED} SELECT x.k, y.g, y.v, x.s FROM t x JOIN t y USING (k) "
    "WHERE x.g = 1 AND y.g IN (0, 2)",
    f"WITH t AS {GROUPED} SELECT x.k, y.g, y.v, x.s FROM t x LEFT JOIN t y ON x.v = y.k "
    "WHERE x.g = 1 AND y.g IS DISTINCT FROM 2",
    f"FROM ({GROUPED} UNION ALL SELECT k, g, max(v), 'u' FROM {{b}} y GROUP BY ALL) t "
    "WHERE g BETWEEN 1 AND 2",
    f"FROM (FROM {GROUPED} t ORDER BY ALL LIMIT 9) u WHERE g = 1",
]
SET_OPERATIONS = [
    "SELECT * FROM {a} x UNION SELECT * FROM {b} y",
    "SELECT k, g, 1 AS v, s FROM {a} x UNION BY NAME SELECT g, k FROM {b} y",
    *(
        f"SELECT k % 4 AS k, g, 1 AS v, 's' AS s FROM {{a}} x {word} SELECT k, g, 1::BIGINT, 's' FROM {{b}} y"
        for word in ("EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL")
    ),
    "FROM {a} x UNION FROM {b} y EXCEPT FROM {c} z WHERE g = 1 ORDER BY k, 2, v DESC, s LIMIT 8",
    "SELECT DISTINCT ON (k) * FROM {a} x ORDER BY k, g, v, s",
    "SELECT DISTINCT ON (x.g, 4) v AS k, 0 AS g, k AS v, s FROM {a} x ORDER BY k DESC, v",
]
SUBQUERIES = [
    "SELECT * FROM {a} x WHERE k NOT IN (SELECT v FROM {b} y WHERE g = 1 AND k < 5)",
    "SELECT * FROM {a} x WHERE v > ALL (SELECT v FROM {b} y WHERE y.k = x.k)",
    "SELECT * FROM {a} x WHERE v = 1 OR EXISTS (FROM {b} y WHERE y.k = x.k AND y.g = 1)",
    "SELECT * FROM {a} x WHERE g = 1 OR k IN (SELECT v FROM {b} y WHERE g = 2)",
    "SELECT k, g, (k IN (SELECT v FROM {b} y WHERE y.g = x.g))::INT AS v, s FROM {a} x",
    "SELECT k, g, CASE WHEN EXISTS (FROM {b} y JOIN {c} z USING (v) WHERE y.k = x.k) THEN v END AS v, s "
    "FROM {a} x",
    "SELECT k, g, (SELECT max(v) FROM {b} y WHERE y.k = x.k) AS v, s FROM {a} x",
    "SELECT k, (SELECT count(*) + 1 FROM {b} y WHERE x.k = k AND g = x.g) AS g, v, s FROM {a} x",
    "SELECT k, g, (SELECT count(*) FROM {b} y WHERE y.k < x.k AND y.g = 1) AS v, s FROM {a} x",
    "SELECT g AS k, 0 AS g, count(*) AS v, 'q' AS s FROM {a} x "
    "WHERE v >= (SELECT min(v) + 1 FROM {b} y WHERE y.k = x.k AND s <> 'a') GROUP BY x.g",
    "FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.k = x.k AND NOT EXISTS (FROM {c} w WHERE w.k = y.v))",
    "SELECT k, x.g, y.v, x.s FROM {a} x FULL JOIN {b} y USING (k)",
    "SELECT x.k, y.g, y.v, x.s FROM {a} x FULL JOIN {b} y ON x.k = y.k AND x.v > y.v "
    "WHERE x.g IS DISTINCT FROM 1",
    "SELECT k, count(x.g) AS g, median(y.v)::INT AS v, 'f' AS s FROM {a} x FULL JOIN {b} y USING (k) "
    "GROUP BY k",
    "SELECT k, g, v, s FROM {a} x NATURAL JOIN (SELECT k, g FROM {b} y) z",
    "SELECT k, 1 AS g, v, name AS s FROM (UNPIVOT (SELECT k, g::INT AS g, v::INT AS w FROM {a} x) ON g, w "
    "INTO NAME name VALUE v)",
]
DRIVEN = [
    "SELECT x.k, x.g, y.v, x.s FROM {a} x ASOF LEFT JOIN {b} y ON x.g = y.g AND x.v >= y.v",
    "SELECT g AS k, g, max(y.v) AS v, 'a' AS s FROM {a} x ASOF JOIN {b} y USING (g, v) GROUP BY g",
    "SELECT k, a AS g, b AS v, 'p' AS s FROM (PIVOT {a} ON s IN ('a', 'b') USING sum(v) GROUP BY k)",
    "SELECT k, a AS g, b AS v, 'p' AS s FROM (SELECT k, s, v FROM {a} x) PIVOT (max(v) FOR s IN ('a', 'b'))",
    "SELECT x.k, y.v AS g, x.v, x.s FROM {a} x ASOF JOIN {b} y ON x.k > y.v WHERE y.v > 1",
    "SELECT DISTINCT x.k, y.v AS g, 1 AS v, x.s FROM {a} x ASOF LEFT JOIN {b} y ON x.g = y.g AND x.v < y.v",
]
REWRITTEN = TOTALS + FILTERED + SET_OPERATIONS + SUBQUERIES + DRIVEN
ALL = LOCAL + STACKED + REWRITTEN

# Shapes that look local and are not, or that only some changes reach locally.
TRAPS = [
    "SELECT * FROM {a} x WHERE v > (SELECT avg(v) FROM {b} y)",
    "SELECT * FROM {a} x WHERE v < (SELECT avg(v) FROM {b} y WHERE y.k = x.k)",
    "SELECT * FROM {a} x WHERE v < (SELECT sum(v) FROM {b} y WHERE y.k < x.k AND y.g = x.g)",
    "SELECT * FROM {a} x ORDER BY ALL LIMIT 9",
    # These have the same columns for as long as the values of g, or of k > 5, stay the same.
    "SELECT k, #2 AS g, #3 AS v, 'p' AS s FROM (PIVOT (FROM {a} x UNION ALL SELECT 0, 0, 0, 'a' "
    "UNION ALL SELECT 0, 1, 0, 'a') ON g USING sum(v) GROUP BY k)",
    "SELECT k, p.true_n AS g, p.true_top AS v, s FROM (PIVOT (FROM {a} x UNION ALL SELECT 0, 0, 9, 'a') "
    "ON v > 5 USING count(*) AS n, max(g) AS top GROUP BY k, s) p",
    "SELECT k, g, 1 AS v, s FROM {a} x WHERE g > 0 ORDER BY x.v, k, g, s LIMIT 5",
    "SELECT x.* FROM {a} x JOIN {b} y USING (k) ORDER BY 3 DESC, 1, 2, 4 LIMIT 3",
    "SELECT min(g) AS k, max(g) AS g, count(*)::INT AS v, min(s) AS s FROM {a} x GROUP BY x.k",
    "SELECT g AS k, v AS g, count(*) OVER (PARTITION BY k)::INT AS v, s FROM {a} x",
    "SELECT v AS k, g, v, s FROM {a} x QUALIFY count(*) OVER (PARTITION BY k) > 2",
    "SELECT k % 2 AS k, g, rank() OVER (PARTITION BY k % 2 ORDER BY count(*))::INT AS v, 'r' AS s "
    "FROM {a} x GROUP BY 1, 2",
    "SELECT v AS k, g, v, s FROM {a} x QUALIFY count(*) OVER (PARTITION BY x.k) > 2",
    "SELECT k, count(*) OVER (PARTITION BY k)::INT AS g, count(*) OVER (PARTITION BY g)::INT AS v, s "
    "FROM {a} x",
    "SELECT k, g, dense_rank() OVER (ORDER BY v) AS v, s FROM {a} x WHERE g = 1",
    "SELECT max(k) AS k, min(g) AS g, count(*)::INT AS v, 'all' AS s FROM {a} x GROUP BY ALL",
    "SELECT count(DISTINCT k) AS k, 0 AS g, median(v)::INT AS v, 'm' AS s FROM {a} x WHERE g = 1",
    "SELECT count(DISTINCT k) AS k, g, (avg(v) * 8)::INT AS v, 'a' AS s FROM {a} x GROUP BY ROLLUP (g)",
    "SELECT count(DISTINCT k) AS k, count(DISTINCT s) AS g, (avg(v) * 8)::INT AS v, 'a' AS s FROM {a} x",
    "SELECT k, g, count(DISTINCT v) AS v, 't' AS s FROM {a} x GROUP BY k, ROLLUP (k, g)",
    "SELECT k, g, count(DISTINCT v) AS v, 't' AS s FROM {a} x "
    "GROUP BY GROUPING SETS (ROLLUP (g), ROLLUP (k))",
    "SELECT 1 AS k, 2 AS g, count(DISTINCT v) AS v, 't' AS s FROM {a} x GROUP BY GROUPING SETS ((), ())",
    "WITH t AS (SELECT k, g, sum(v) AS v FROM {a} x GROUP BY ALL UNION ALL SELECT 6, 0, 1), "
    "p AS (PIVOT (FROM t WHERE k > 5) ON g, USING sum(v) GROUP BY k) "
    "SELECT k, t.g, p.\"0\" AS v, 'p' AS s FROM t LEFT JOIN p USING (k)",
    "WITH t AS (SELECT *, count(*) OVER (PARTITION BY g) AS n FROM {a} x), "
    "p AS (PIVOT (FROM (SELECT k, g, n FROM t)) ON g USING max(n) GROUP BY k) "
    "SELECT k, 0 AS g, count(*) AS v, 'p' AS s FROM (SELECT DISTINCT * FROM t) JOIN p USING (k) GROUP BY k",
    "SELECT k, count(DISTINCT k) AS g, count(DISTINCT g) AS v, 'k' AS s FROM {a} x GROUP BY ROLLUP (k)",
    "SELECT count(DISTINCT k) FILTER (g = 1) AS k, count(DISTINCT 1) AS g, sum(DISTINCT v) AS v, 'f' AS s "
    "FROM {a} x",
    "SELECT 1 AS k, 1 AS g, count(*) AS v, 'c' AS s FROM {a} x WHERE k = {n} AND g = 1 GROUP BY 1",
    "SELECT k, 0 AS g, count(*) AS v, 'd' AS s FROM {a} x GROUP BY GROUPING SETS ((k), (k), ())",
    "SELECT k, g, (SELECT v FROM {b} y WHERE y.k = x.k ORDER BY v LIMIT 1) AS v, s FROM {a} x",
    "SELECT k, (SELECT count(*) FROM {b} y WHERE y.k = x.k) AS g, sum(v) AS v, 'u' AS s "
    "FROM {a} x GROUP BY k",
    "SELECT k, (SELECT count(*) FROM {b} y) AS g, v, s FROM {a} x WHERE g IS NULL OR k < 4",
    "SELECT k, x.g, y.v, z.s FROM {a} x FULL JOIN {b} y USING (k) FULL JOIN {c} z USING (k) WHERE x.g = 1",
    "SELECT x.k, y.g, y.v, x.s FROM {a} x FULL JOIN {b} y ON x.k = y.k + 1",
    "SELECT x.k, y.g, z.v, x.s FROM {a} x LEFT JOIN ({b} y JOIN {c} z ON y.v = z.k AND z.g = 1) ON x.k = y.k",
    "WITH RECURSIVE r AS (SELECT k::INT AS k FROM {a} x WHERE g = 1 UNION SELECT y.v::INT % 12 FROM r "
    "JOIN {b} y USING (k)) SELECT k, 0 AS g, 0 AS v, 'r' AS s FROM r",
    "SELECT x.k, x.g, l.v, x.s FROM {a} x, LATERAL (SELECT count(*)::INT AS v FROM {b} y WHERE y.k = x.k) l",
    "SELECT x.k, l.g, l.v, x.s FROM {a} x, LATERAL (SELECT g, max(v) AS v FROM {b} y WHERE y.k = x.k "
    "GROUP BY g) l",
    "SELECT x.k, l.g, l.v, x.s FROM {a} x, LATERAL (SELECT g, v FROM {b} y WHERE y.k = x.k AND y.g = x.g) l",
    "FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.k = x.k LIMIT 1 OFFSET 1)",
]
