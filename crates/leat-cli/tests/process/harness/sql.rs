//! Scripts and rows that many tests share.

pub const STREAMING: &str = "SET 'execution.runtime-mode' = 'streaming';";
pub const FOLLOW: &str = ", 'source.monitor-interval' = '20 ms'";
pub const KEEP_BAD_ROWS: &str = ", 'json.ignore-parse-errors' = 'true'";

pub const COPY: &str = "SELECT k, v FROM events";
pub const SUMS: &str = "SELECT k, SUM(v) AS total FROM events GROUP BY k";
pub const MINUTES: &str = "
    SELECT DATE_FORMAT(window_start, 'mm:ss') AS opens, k, SUM(v) AS total
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
    GROUP BY window_start, window_end, k";

/// The `WITH` clause of a file table. Each further option starts with a comma.
pub fn files(path: &str, format: &str, options: &str) -> String {
    format!("WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}'{options})")
}

/// Declares `events`, over the JSON files in `in`.
pub fn events(options: &str) -> String {
    let with = files("in", "json", options);
    format!("CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) {with};\n")
}

/// Writes a query over `events` to `out`, as JSON.
pub fn job(options: &str, query: &str) -> String {
    format!("{}CREATE TABLE answer {} AS {query};", events(options), files("out", "json", ""))
}

/// Writes the changes of a query over `events` to `out`.
pub fn updating_job(options: &str, query: &str) -> String {
    format!("{}CREATE TABLE answer {} AS {query};", events(options), files("out", "debezium-json", ""))
}

/// Replaces `out` with the rows of `events`.
pub fn overwriting_job(options: &str) -> String {
    let with = files("out", "json", "");
    format!("{}CREATE TABLE answer (k STRING, v BIGINT) {with}; INSERT OVERWRITE answer {COPY};", events(options))
}

/// A time on one day in the past, in seconds from its midnight.
pub fn timestamp(second: u64) -> String {
    format!("2024-05-01 {:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60)
}

/// Lines of `events`, each from its key, value and second.
pub fn lines(events: &[(&str, i64, u64)]) -> String {
    events
        .iter()
        .map(|(k, v, second)| format!("{{\"k\":\"{k}\",\"v\":{v},\"ts\":\"{}\"}}\n", timestamp(*second)))
        .collect()
}

/// Lines with the key `a` and the values from 0, at ten a second.
pub fn many_lines(values: std::ops::Range<u64>) -> String {
    values.map(|v| lines(&[("a", v as i64, v / 10)])).collect()
}
