-- @unique_key: customer_id
SELECT customer_id, min(day) AS first_day, max(day) AS last_day, sum(amount) AS spent FROM staging.sales GROUP BY ALL
