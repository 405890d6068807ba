-- @description: Returns, as the warehouse drops them. Old files may be deleted.
-- @kind: append
SELECT "Order" AS order_id, "Product" AS product_id, "Returned on" AS returned_on, "Refund" AS refund
FROM 'data/returns/*.csv'
