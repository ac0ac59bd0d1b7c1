-- Reads the orders once and writes two tables under out/, exactly once. From the project's root:
--
--     cargo run --release -- run examples/reports.sql
--
-- A second start finds the run finished. After a change to this script or its input, it replaces the files.

CREATE TABLE orders (
    id BIGINT,
    placed_at TIMESTAMP(0),
    customer ROW<id BIGINT, country STRING>,
    category STRING,
    product STRING,
    quantity INT,
    price DECIMAL(8, 2)
) WITH ('connector' = 'filesystem', 'path' = 'examples/orders.jsonl', 'format' = 'json');

CREATE TABLE sales (id BIGINT, placed_at TIMESTAMP(0), product STRING, amount DECIMAL(19, 2), country STRING)
PARTITIONED BY (country)
WITH ('connector' = 'filesystem', 'path' = 'out/sales', 'format' = 'parquet');

CREATE TABLE bestsellers (category STRING, product STRING, sold BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out/bestsellers', 'format' = 'csv');

EXECUTE STATEMENT SET
BEGIN
    INSERT OVERWRITE sales
    SELECT id, placed_at, product, quantity * price, customer.country FROM orders;

    INSERT OVERWRITE bestsellers
    SELECT category, product, sold
    FROM (
        SELECT *, ROW_NUMBER() OVER (PARTITION BY category ORDER BY sold DESC, product) AS place
        FROM (SELECT category, product, SUM(quantity) AS sold FROM orders GROUP BY category, product)
    )
    WHERE place = 1;
END;
