-- Add a line to data/orders.csv and run again: only the change flows through.
SELECT ordered_on, count(*) AS orders, sum(amount) AS revenue
FROM staging.orders
GROUP BY ordered_on
