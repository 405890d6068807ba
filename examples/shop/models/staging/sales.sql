-- @description: One row for each line of a paid order.
-- @constraint: amount >= 0
SELECT
    o.id AS order_id, o.customer_id, c.country, o.ordered_at::DATE AS day,
    p.id AS product_id, p.name AS product, p.category, l.quantity, l.quantity * l.price AS amount
FROM staging.orders AS o
JOIN shop.public.order_lines AS l ON l.order_id = o.id
JOIN shop.public.products AS p ON p.id = l.product_id
JOIN shop.public.customers AS c ON c.id = o.customer_id
WHERE o.status = 'paid'
