-- Naming another model is all it takes to depend on it.
SELECT order_id, ordered_on, shop, amount::DECIMAL(12, 2) AS amount
FROM raw.orders
WHERE status = 'paid'
