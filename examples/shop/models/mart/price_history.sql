-- @kind: scd2
-- @unique_key: id
SELECT id, name, price FROM shop.public.products
