-- @alert: share_refunded < 0.1
SELECT p.product, coalesce(sum(r.refund), 0) / any_value(p.revenue) AS share_refunded
FROM mart.products AS p LEFT JOIN raw.returns AS r USING (product_id)
GROUP BY ALL
