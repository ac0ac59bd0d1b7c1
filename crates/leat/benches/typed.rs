//! Times typed jobs beside the same work in SQL, and checks that their answers agree.
//!
//! `cargo bench -p leat --bench typed -- DATA [NAME...]`, where `DATA` is a folder of Nexmark events.

use std::path::Path;
use std::time::{Duration, Instant};

use leat::{Context, End, Fallible, Flow, Job, ResultFormat, Table, Task, Timestamp, Uses, ValueState, Window};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 3;
const DELAY: Duration = Duration::from_secs(4);

type Build = fn(&Flow, Table, Table);

const CASES: [(&str, &str, Build); 4] = [
    ("q02", include_str!("../../../bench/nexmark/queries/q02.sql"), q02),
    ("q05", include_str!("../../../bench/nexmark/queries/q05.sql"), q05),
    ("q17", include_str!("../../../bench/nexmark/queries/q17.sql"), q17),
    ("count", "SELECT auction, COUNT(*) AS bids FROM bid GROUP BY auction", count),
];

fn q02(flow: &Flow, bids: Table, answer: Table) {
    #[derive(Serialize, Deserialize)]
    struct Bid {
        auction: i64,
        price: i64,
    }
    flow.read::<Bid>("bid", bids).filter(|bid| bid.auction % 123 == 0).write("answer", answer);
}

fn q05(flow: &Flow, bids: Table, answer: Table) {
    #[derive(Serialize, Deserialize)]
    struct Bid {
        auction: i64,
        ts: Timestamp,
    }
    let slide = Duration::from_secs(2);
    flow.read::<Bid>("bid", bids)
        .event_time(DELAY, |bid| bid.ts)
        .key_by(|bid| bid.auction)
        .window(Window::Hopping { size: Duration::from_secs(10), slide })
        .count("bids")
        .key_by(|bids| bids.start)
        .window(Window::Tumbling(slide))
        .aggregate(
            "busiest",
            |(most, auctions): &mut (u64, Vec<i64>), bids| keep_most(most, auctions, bids.value, [bids.key]),
            |(most, auctions), later| keep_most(most, auctions, later.0, later.1),
        )
        .flat_map(|busiest| busiest.value.1.into_iter().map(move |auction| (busiest.key, auction, busiest.value.0)))
        .write("answer", answer);
}

fn keep_most(most: &mut u64, auctions: &mut Vec<i64>, bids: u64, others: impl IntoIterator<Item = i64>) {
    if bids > *most {
        auctions.clear();
        *most = bids;
    }
    if bids == *most {
        auctions.extend(others);
    }
}

#[derive(Serialize, Deserialize)]
struct Prices {
    /// The numbers of low, middling and high bids.
    bids: [u64; 3],
    lowest: i64,
    highest: i64,
    total: i64,
}

fn q17(flow: &Flow, bids: Table, answer: Table) {
    #[derive(Serialize, Deserialize)]
    struct Bid {
        auction: i64,
        price: i64,
        ts: Timestamp,
    }
    const DAY: i64 = 86_400_000;
    flow.read::<Bid>("bid", bids)
        .key_by(|bid| (bid.auction, bid.ts.0.div_euclid(DAY)))
        .map_values(|Bid { price, .. }| {
            let bids = [price < 10_000, (10_000..1_000_000).contains(&price), price >= 1_000_000].map(u64::from);
            Prices { bids, lowest: price, highest: price, total: price }
        })
        .reduce("prices", |prices, later| {
            prices.bids.iter_mut().zip(later.bids).for_each(|(bids, more)| *bids += more);
            (prices.lowest, prices.highest) = (prices.lowest.min(later.lowest), prices.highest.max(later.highest));
            prices.total += later.total;
        })
        .map(|((auction, day), Prices { bids: [low, middle, high], lowest, highest, total })| {
            let (mut date, bids) = (Timestamp(day * DAY).to_string(), low + middle + high);
            date.truncate("2026-03-01".len());
            (auction, date, bids, low, middle, high, lowest, highest, total as f64 / bids as f64, total)
        })
        .write("answer", answer);
}

const BIDS: ValueState<i64, u64> = ValueState::new("bids");

#[derive(Serialize, Deserialize)]
struct BidOn {
    auction: i64,
}

struct Count;

impl Task for Count {
    type Key = i64;
    type Input = BidOn;
    type Output = (i64, u64);

    fn declare(&self, uses: &mut Uses<i64>) {
        uses.state(BIDS);
    }

    fn process(&self, _: BidOn, cx: &mut Context<'_, Self>) -> Fallible {
        BIDS.update(cx, |bids| *bids += 1)?;
        Ok(())
    }

    fn on_end_of_stream(&self, end: &mut End<'_, Self>) -> Fallible {
        end.for_each_key(BIDS, |cx| {
            let bids = BIDS.get(cx)?.unwrap_or_default();
            Ok(cx.emit((cx.key()?, bids))?)
        })
    }
}

fn count(flow: &Flow, bids: Table, answer: Table) {
    flow.read::<BidOn>("bid", bids).key_by(|bid| bid.auction).process("count", Count).write("answer", answer);
}

/// The job in SQL and in Rust. Each writes CSV into its folder, if it has one.
fn jobs(data: &Path, query: &str, build: Build, folders: Option<[&Path; 2]>) -> Fallible<[Job; 2]> {
    let quoted = |path: &Path| path.display().to_string().replace('\'', "''");
    let (sink, answer) = match folders {
        Some([sql, typed]) => {
            (format!("'filesystem', 'format' = 'csv', 'path' = '{}'", quoted(sql)), Table::csv(typed))
        }
        None => ("'blackhole'".to_owned(), Table::new("blackhole")),
    };
    let script = format!(
        "CREATE TABLE bid (auction BIGINT, price BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
         WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '{}');
         CREATE TABLE answer WITH ('connector' = {sink}) AS\n{}",
        quoted(&data.join("bid")),
        query.split("-- batch reference").next().unwrap_or(query),
    );
    let flow = Flow::new("typed");
    build(&flow, Table::json(data.join("bid")), answer);
    Ok([Job::from_sql(&script, "query", ResultFormat::Json)?, flow.build()?])
}

/// The seconds that a job takes with durable commits.
fn time(job: &Job) -> Fallible<f64> {
    let (state, started) = (tempfile::tempdir()?, Instant::now());
    job.clone().state(state.path()).start().finished().wait()?;
    Ok(started.elapsed().as_secs_f64())
}

fn sorted_lines(folder: &Path) -> Fallible<Vec<String>> {
    let mut lines = Vec::new();
    for file in std::fs::read_dir(folder)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "csv") {
            lines.extend(std::fs::read_to_string(path)?.lines().map(str::to_owned));
        }
    }
    lines.sort_unstable();
    Ok(lines)
}

fn main() -> Fallible {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let Some(data) = arguments.next() else {
        println!("usage: cargo bench -p leat --bench typed -- DATA [NAME...]");
        return Ok(());
    };
    let (data, names) = (Path::new(&data), arguments.collect::<Vec<_>>());
    println!("job       rows    SQL s  typed s  ratio");
    for (name, query, build) in
        CASES.into_iter().filter(|case| names.is_empty() || names.iter().any(|name| name == case.0))
    {
        let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
        for job in jobs(data, query, build, Some([folders[0].path(), folders[1].path()]))? {
            time(&job)?;
        }
        let rows = sorted_lines(folders[0].path())?;
        if rows.is_empty() || rows != sorted_lines(folders[1].path())? {
            return Err(format!("{name}: the answers differ, or are empty").into());
        }
        let (jobs, mut best) = (jobs(data, query, build, None)?, [f64::INFINITY; 2]);
        for (side, job) in jobs.iter().enumerate().cycle().take(2 * ROUNDS) {
            best[side] = best[side].min(time(job)?);
        }
        println!("{name:<6} {:>7} {:>8.2} {:>8.2} {:>6.2}", rows.len(), best[0], best[1], best[1] / best[0]);
    }
    Ok(())
}
