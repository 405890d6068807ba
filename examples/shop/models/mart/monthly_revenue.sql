SELECT date_trunc('month', day)::DATE AS month, category, sum(amount) AS revenue FROM staging.sales GROUP BY ALL
