SELECT r.month, r.category, r.revenue, b.budget, r.revenue - b.budget AS difference
FROM mart.monthly_revenue AS r
LEFT JOIN raw.budget AS b ON b.month_number = month(r.month) AND b.category = r.category
