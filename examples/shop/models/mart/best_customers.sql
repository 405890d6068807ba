FROM mart.customers ORDER BY spent DESC, customer_id LIMIT 10
