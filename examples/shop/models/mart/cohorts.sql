SELECT date_trunc('week', c.first_day)::DATE AS cohort, (s.day - c.first_day) // 7 AS week, sum(s.amount) AS revenue
FROM staging.sales AS s JOIN mart.customers AS c USING (customer_id)
GROUP BY ALL
