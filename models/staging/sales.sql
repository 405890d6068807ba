SELECT order_id, ordered_on, product, quantity * price AS amount
FROM raw.orders JOIN raw.products USING (product_id)
WHERE status = 'paid'
