-- @unique_key: day
-- @push: reporting.dashboard.daily_revenue
SELECT day, count(DISTINCT order_id) AS orders, sum(amount) AS revenue FROM staging.sales GROUP BY day
