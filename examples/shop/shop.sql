-- The application's database, with generated rows: 90 days of orders, up to now.
CREATE TABLE customers (id integer PRIMARY KEY, country text NOT NULL, password_hash text NOT NULL);
CREATE TABLE products (id integer PRIMARY KEY, name text NOT NULL, category text NOT NULL, price numeric(8, 2) NOT NULL);
CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    ordered_at timestamptz NOT NULL,
    status text NOT NULL
);
CREATE TABLE order_lines (
    order_id integer NOT NULL REFERENCES orders ON DELETE CASCADE,
    product_id integer NOT NULL REFERENCES products,
    quantity integer NOT NULL,
    price numeric(8, 2) NOT NULL
);

INSERT INTO customers SELECT n, (ARRAY['FR', 'DE', 'BE'])[n % 3 + 1], md5(n::text) FROM generate_series(1, 200) AS n;
INSERT INTO products VALUES
    (1, 'Green tea', 'tea', 6.50), (2, 'Black tea', 'tea', 5.00), (3, 'Espresso', 'coffee', 9.00), (4, 'Teapot', 'ware', 24.00);
INSERT INTO orders
SELECT n, n * 37 % 200 + 1, now() - (2160 - n) * interval '1 hour', CASE WHEN n % 25 = 0 THEN 'cancelled' ELSE 'paid' END
FROM generate_series(1, 2160) AS n;
INSERT INTO order_lines
SELECT o.id, p.id, o.id % 3 + 1, p.price FROM orders AS o JOIN products AS p ON (o.id + p.id) % 3 = 0;
