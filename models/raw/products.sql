-- @constraint: unique(product_id)
SELECT product_id, product, price::DECIMAL(10, 2) AS price FROM 'data/products.csv'
