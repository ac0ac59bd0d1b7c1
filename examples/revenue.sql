-- Each hour's revenue by category, from a made-up shop's orders. From the project's root:
--
--     cargo run --release -- run examples/revenue.sql
--
-- To follow the file as it grows, add 'source.monitor-interval' = '1s' and drop the ORDER BY.

CREATE TABLE orders (
    placed_at TIMESTAMP(0),
    customer ROW<id BIGINT, country STRING>,
    category STRING,
    quantity INT,
    price DECIMAL(8, 2),
    -- Orders arrive up to a minute out of order.
    WATERMARK FOR placed_at AS placed_at - INTERVAL '1' MINUTE
) WITH ('connector' = 'filesystem', 'path' = 'examples/orders.jsonl', 'format' = 'json');

SELECT
    DATE_FORMAT(window_start, 'yyyy-MM-dd HH:mm') AS hour_from,
    category,
    COUNT(*) AS orders,
    COUNT(DISTINCT customer.id) AS customers,
    SUM(quantity * price) AS revenue
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed_at), INTERVAL '1' HOUR))
GROUP BY window_start, window_end, category
ORDER BY hour_from, revenue DESC;
