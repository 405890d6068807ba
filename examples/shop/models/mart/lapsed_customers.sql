SELECT customer_id, last_day FROM mart.customers WHERE last_day < current_date - 7
