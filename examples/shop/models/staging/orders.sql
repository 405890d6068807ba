-- @unique_key: id
-- @fresh: ordered_at 6h
SELECT id, customer_id, ordered_at, status FROM shop.public.orders
