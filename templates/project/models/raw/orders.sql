-- A model is one SELECT. This file, models/raw/orders.sql, gives the table raw.orders.
SELECT * FROM 'data/orders.csv'
