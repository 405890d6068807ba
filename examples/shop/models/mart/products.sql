SELECT product_id, product, sum(quantity) AS sold, sum(amount) AS revenue FROM staging.sales GROUP BY ALL
