-- Queries whose names, orders or subqueries are easy to get wrong. Each takes one line.
SELECT k, (SELECT max(v) FROM two), (SELECT count(*) FROM two y WHERE y.k = x.k) + 1 FROM one x
FROM (SELECT k, (SELECT max(v) FROM two y WHERE y.k = x.k), count(*) FROM one x GROUP BY k) ORDER BY ALL LIMIT 5
SELECT k, k, count(*), count(*) FROM one GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT 3
SELECT x.k, y.k, count(*) FROM one x JOIN two y USING (g) GROUP BY 1, 2 ORDER BY y.k, x.k LIMIT 3
SELECT -k AS k, sum(v) AS v FROM one GROUP BY one.k ORDER BY k + 0, v LIMIT 3
SELECT -k AS k, g FROM one ORDER BY k + 0, g LIMIT 3
SELECT -k AS k, k AS j, g FROM one ORDER BY k * 2, g LIMIT 3
SELECT k % 3 AS j, count(*) FROM one WHERE j > 0 GROUP BY ROLLUP (j)
SELECT k, k + 1 AS j, coalesce(g, -1) AS h, sum(k) FROM one GROUP BY ROLLUP (k, g)
SELECT k + 1, count(*) FROM one GROUP BY ROLLUP (k + 1, k)
SELECT count(*) FROM one GROUP BY ()
SELECT 1 FROM one HAVING count(*) > 20
SELECT 1 AS x FROM one ORDER BY count(*)
SELECT k, sum(v) t, t + 1 u FROM one GROUP BY k HAVING t > 2 ORDER BY u, k LIMIT 4
SELECT DISTINCT k FROM one ORDER BY k LIMIT 30%
SELECT k, sum(v) FROM one GROUP BY k ORDER BY 1 LIMIT (SELECT count(*) % 5 FROM two)
SELECT k, sum(v) FROM one GROUP BY k ORDER BY (SELECT count(*) FROM two WHERE two.k = one.k), 1 LIMIT 3
SELECT k FROM one ORDER BY (SELECT count(*) FROM two WHERE two.k = one.k), 1
SELECT #1, sum(#3) FROM one GROUP BY 1
SELECT max(COLUMNS('k|g')) FROM one
SELECT k, sum(COLUMNS('v|g')) FROM one GROUP BY k ORDER BY 1 LIMIT 4
SELECT list_transform([k, g], lambda e: e + v) AS l, count(*) FROM one GROUP BY ALL
SELECT * FROM one x WHERE EXISTS (FROM two y WHERE list_contains(list_transform([y.k], lambda e: e + 1), x.k))
SELECT k, ARRAY(SELECT v FROM two y WHERE y.k = x.k ORDER BY v) FROM one x
SELECT k, (SELECT sum(u) FROM unnest([x.v, x.g]) t(u)) FROM one x
SELECT x.k, u FROM one x, (SELECT unnest([x.v, x.g]) AS u)
SELECT * FROM one x JOIN (VALUES (1, 'a'), (2, 'b')) t(k, n) USING (k)
SELECT n, count(*) FROM one x JOIN (VALUES (1, 'a'), (2, 'b')) t(k, n) USING (k) GROUP BY n
SELECT r, count(k) FROM range(5) t(r) LEFT JOIN one ON k = r GROUP BY r
FROM one WHERE (k, g) IN (SELECT k, g FROM two)
FROM one WHERE (k, g) NOT IN (SELECT k, g FROM two)
FROM one x WHERE k IN (SELECT max(k) FROM two y WHERE y.g = x.g)
FROM one x WHERE k IN (SELECT k FROM two y WHERE y.g = x.g GROUP BY k HAVING count(*) > 1)
FROM one x WHERE EXISTS (SELECT count(*) FROM two y WHERE y.g = x.g)
FROM one x WHERE EXISTS (FROM two y WHERE y.k = x.k UNION FROM three z WHERE z.k = x.v)
FROM one x WHERE EXISTS (FROM two WHERE k = 3)
FROM one x WHERE EXISTS (FROM two y LEFT JOIN three z ON z.k = y.v WHERE y.k = x.k AND z.k IS NULL)
FROM one x WHERE EXISTS (FROM two y JOIN three z ON z.k = y.v AND z.g = x.g WHERE y.k = x.k)
FROM one x WHERE EXISTS (FROM (FROM two y WHERE y.k = x.k) t WHERE t.v > 3)
FROM one x WHERE EXISTS (WITH c AS (FROM two y WHERE y.k = x.k) FROM c)
FROM one x WHERE (SELECT count(*) FROM two y WHERE y.k = x.k AND y.v IN (SELECT v FROM three)) > 1
FROM one x WHERE (SELECT count(*) + x.g FROM two y WHERE y.k = x.k) > 3
FROM one x WHERE (SELECT count(*) FROM two y WHERE y.k = x.k AND x.g = x.v) > 0
FROM one x WHERE (k IN (SELECT k FROM two WHERE g = 1)) IN (SELECT v > 4 FROM three WHERE k = 2)
SELECT k, k IN (SELECT k FROM two WHERE g = 1) AS b FROM one WHERE b
SELECT k IN (SELECT k FROM two WHERE g = 1) AS b, count(*) FROM one GROUP BY 1
SELECT g, sum((k IN (SELECT k FROM two WHERE g = 1))::INT) FROM one GROUP BY 1
SELECT g, count(*) FROM one GROUP BY 1 HAVING g IN (SELECT v FROM two WHERE k < 4)
SELECT g, count(*) FROM one x GROUP BY 1 HAVING count(*) > (SELECT count(*) FROM two y WHERE y.g = x.g)
SELECT x.k, y.v FROM one x JOIN two y ON x.k = y.k AND y.v IN (SELECT v FROM three WHERE g = 1)
SELECT * FROM one x FULL JOIN two y USING (k, g)
SELECT k, count(*) FROM one x FULL JOIN (SELECT k, sum(v) t FROM two GROUP BY k) y USING (k) JOIN three z USING (k) GROUP BY k
SELECT x.k, y.v, z.v FROM one x JOIN three z USING (k, g) FULL JOIN two y ON y.k = x.k
SELECT k, count(*) FROM one x RIGHT JOIN two y USING (k) GROUP BY y.k
SELECT k, y.k, count(*) FROM one x NATURAL LEFT JOIN (SELECT k FROM two) y GROUP BY ALL
SELECT * FROM (one x JOIN two y USING (k)) j
SELECT one, count(*) FROM one GROUP BY ALL
SELECT count(one), max(one.k) FROM one
SELECT NULL AS n, k FROM one UNION SELECT NULL, k FROM two
SELECT NULL AS n, k FROM one INTERSECT SELECT NULL, k FROM two
SELECT k AS "{0}" FROM one EXCEPT SELECT k / 2 FROM two
SELECT k::TEXT FROM one INTERSECT SELECT k FROM two
SELECT k FROM one EXCEPT SELECT k FROM two WHERE g = 1 EXCEPT SELECT v FROM three WHERE g = 1
SELECT x.k FROM one x UNION SELECT v FROM two ORDER BY x.k
SELECT DISTINCT ON (k) k, sum(v) FROM one GROUP BY k, g ORDER BY k, sum(v)
SELECT DISTINCT ON (k) k, v FROM one ORDER BY v, k LIMIT 4
SELECT DISTINCT ON (k) k FROM one
SELECT DISTINCT ON (k) k, v FROM one ORDER BY ALL
SELECT DISTINCT ON (k) -k AS k, v FROM one ORDER BY v DESC
SELECT k, avg(v), avg(v * 1.5), avg(g::TINYINT), avg(to_days(v)), sum(v > 3) FROM one GROUP BY k ORDER BY 1 LIMIT 20
SELECT k, avg(v * 0.37) FROM one GROUP BY k ORDER BY 1 LIMIT 20
SELECT avg(v * 0.37), count_if(v > 7), bool_or(v > 7), bit_or(v) FROM one WHERE k < 3
SELECT k, sum(v ORDER BY g), min(v) FILTER (g = 1), count(*) FILTER (g = 1), count(1) FROM one GROUP BY k
SELECT k, max(v, 2) FROM one GROUP BY k ORDER BY 1 LIMIT 5
SELECT k, unnest([sum(v), 1]) AS u FROM one GROUP BY k ORDER BY 1, 2 LIMIT 5
SELECT unnest([k, g]) AS u FROM one ORDER BY u LIMIT 5
SELECT k, sum(v) FROM one GROUP BY k QUALIFY rank() OVER (ORDER BY sum(v) DESC) <= 2
SELECT *, v / sum(v) OVER () FROM (FROM one QUALIFY row_number() OVER (PARTITION BY k ORDER BY v, g, s) = 1)
PIVOT one ON s USING sum(v) GROUP BY k
PIVOT one ON s IN ('a', 'b'), g IN (1, 2) USING sum(v) AS t, count(*) AS n
FROM one PIVOT (count(*) FOR s IN ('a' AS v) GROUP BY g) p JOIN two USING (g)
SELECT g, sum(a) FROM (PIVOT one ON s IN ('a') USING sum(v) GROUP BY k, g) GROUP BY g
FROM one UNPIVOT INCLUDE NULLS (val FOR name IN (g, v))
SELECT count(*) FROM (SELECT DISTINCT * FROM one)
SELECT sum(n) FROM (SELECT count(*) n FROM one UNION ALL SELECT count(*) FROM two)
WITH a(x, y) AS (SELECT k, sum(v) FROM one GROUP BY 1) FROM a WHERE x > 3 AND y = (SELECT max(y) FROM a)
WITH one AS (SELECT k, count(*) v FROM one GROUP BY 1) SELECT * FROM one WHERE k = '3'
SELECT k, count(*) FROM one WHERE current_date > DATE '2000-01-01' GROUP BY k ORDER BY 1 LIMIT 2
SELECT s.upper() AS u, count(*) FROM one GROUP BY 1 ORDER BY 1 LIMIT 2
SELECT k, (SELECT count(*) FROM two y WHERE y.s = s.upper() AND x.k = y.k) FROM one x
FROM (SELECT 1 AS x FROM one ORDER BY count(*)) JOIN two ON x = k
SELECT s.upper() AS u, count(*) FROM one GROUP BY s ORDER BY 2, 1 LIMIT 2
SELECT t.* FROM (SELECT s AS u, min(k) AS k FROM one GROUP BY s) t JOIN two USING (k) WHERE t.u = s.upper()
SELECT k, avg(v::SMALLINT), avg(v::BIGINT) FILTER (g > 0) FROM one GROUP BY k ORDER BY 1 LIMIT 20
SELECT k, avg(v::TINYINT) FROM one GROUP BY k ORDER BY 1 LIMIT 20
