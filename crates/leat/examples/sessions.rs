//! Finds users' sessions with SQL, between steps in Rust.
//!
//! `cargo run -p leat --features sql --example sessions` reads `clicks/`, whose JSON lines are like
//! `{"user": "ann", "url": "/shop/hats", "at": "2026-03-01 09:00:00"}`.

use std::time::Duration;

use leat::connect::outlet;
use leat::{Flow, Table, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Click {
    user: String,
    url: String,
    at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Session {
    user: String,
    window_start: Timestamp,
    clicks: u64,
    sections: u64,
}

const SESSIONS: &str = "
    SELECT `user`, window_start, COUNT(*) AS clicks, COUNT(DISTINCT section(url)) AS sections
    FROM TABLE(SESSION(TABLE clicks PARTITION BY `user`, DESCRIPTOR(rowtime), INTERVAL '30' MINUTE))
    GROUP BY `user`, window_start, window_end";

fn main() -> leat::Result<()> {
    let (flow, (sink, lines)) = (Flow::new("sessions"), outlet(1024));
    flow.read::<Click>("clicks", Table::json("clicks"))
        .event_time(Duration::from_secs(10), |click| click.at)
        .filter(|click| !click.user.starts_with("bot-"))
        .view("clicks");
    flow.function("section", |url: String| Ok(url.split('/').nth(1).map(str::to_owned)));
    flow.sql("sessions", SESSIONS)
        .map(|Session { user, window_start, clicks, sections }| {
            format!("{user:?} from {window_start}: {clicks} clicks in {sections} sections")
        })
        .write("lines", sink);

    let job = flow.build()?.start();
    while let Some(line) = lines.recv_blocking() {
        println!("{line}");
    }
    job.finished().wait().map(drop)
}
