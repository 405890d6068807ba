SELECT * FROM 'data/orders.csv'
