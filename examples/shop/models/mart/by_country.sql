SELECT country, category, sum(amount) AS revenue FROM staging.sales GROUP BY ROLLUP (country, category)
