-- @constraint: unique(order_id)
SELECT order_id, ordered_on, customer, amount::DECIMAL(12, 2) AS amount
FROM raw.orders
WHERE status = 'paid'
