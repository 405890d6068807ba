SELECT ordered_on, count(*) AS orders, sum(amount) AS revenue
FROM staging.sales
GROUP BY ordered_on
