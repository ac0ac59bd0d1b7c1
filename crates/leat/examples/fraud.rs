//! A fraud check inside a web service, which takes payments and serves the job's state.
//!
//! `cargo run -p leat --example fraud` follows `limits/`, whose JSON lines are like
//! `{"card": "A", "limit": 100}`, writes `alerts/`, and prints its address.
//!
//! | Request | Does |
//! |---|---|
//! | `POST /payments` | takes `{"card": "A", "amount": 60, "at": 1000}`, where `at` is in milliseconds |
//! | `GET /spent/A` | gives what the card has spent in the last hour |
//! | `POST /drain` | finishes the job, and ends the service |

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use leat::connect::{Inlet, InletSource, inlet};
use leat::{
    CallLimits, Context, Fallible, Flow, Handle, Job, MapState, SideInput, Table, Task, Timer, Timestamp, Uses,
};
use serde::{Deserialize, Serialize};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    card: String,
    amount: u32,
    at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Limit {
    card: String,
    limit: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Alert {
    card: String,
    spent: u64,
    risk: u64,
}

/// For each card, what it has spent at each moment of the last hour.
const RECENT: MapState<String, Timestamp, u64> = MapState::new("recent");

struct Check {
    limits: SideInput<String, u64>,
}

impl Task for Check {
    type Key = String;
    type Input = Payment;
    type Output = (String, u64);

    fn declare(&self, uses: &mut Uses<String>) {
        uses.state(RECENT);
        uses.side_input(&self.limits);
    }

    fn process(&self, Payment { card, amount, at }: Payment, cx: &mut Context<'_, Self>) -> Fallible {
        let Some(limit) = self.limits.get(cx, &card)? else { return Ok(cx.reject("the card is unknown")?) };
        let before = RECENT.get(cx, &at)?.unwrap_or(0);
        RECENT.insert(cx, &at, &(before + u64::from(amount)))?;
        cx.set_timer(Timer::EventTime(at + HOUR))?;
        let spent = RECENT.range(cx, at - HOUR..=at)?.iter().map(|(_, amount)| amount).sum();
        if spent > limit {
            cx.emit((card, spent))?;
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, cx: &mut Context<'_, Self>) -> Fallible {
        Ok(RECENT.remove(cx, &(timer.time() - HOUR))?)
    }
}

/// Stands for a call to a scoring service.
async fn score((card, spent): (String, u64)) -> Fallible<Alert> {
    tokio::time::sleep(Duration::from_millis(5)).await;
    Ok(Alert { card, spent, risk: (spent / 10).min(100) })
}

fn job(payments: InletSource<Payment>) -> leat::Result<Job> {
    let flow = Flow::new("fraud");
    let limits = flow
        .read("limits", Table::json("limits").option("source.monitor-interval", "1s"))
        .side_input("limits", |Limit { card, limit }| [(card, limit)]);
    flow.read("payments", payments)
        .event_time(Duration::from_secs(5), |payment| payment.at)
        .key_by(|payment| payment.card.clone())
        .process("check", Check { limits })
        .key_by(|(card, _)| card.clone())
        .map_async("score", CallLimits { concurrency: 32, timeout: Duration::from_secs(10) }, score)
        .write("alerts", Table::json("alerts"));
    flow.build()
}

type Service = State<(Inlet<Payment>, Handle)>;
type Reply<T> = Result<T, (StatusCode, String)>;

fn unavailable(error: leat::Error) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}

async fn pay(State((payments, _)): Service, Json(payment): Json<Payment>) -> Reply<StatusCode> {
    payments.send(payment).await.map(|()| StatusCode::ACCEPTED).map_err(unavailable)
}

async fn spent(State((_, job)): Service, Path(card): Path<String>) -> Reply<Json<u64>> {
    let recent = job.get("check", RECENT, &card).await.map_err(unavailable)?;
    Ok(Json(recent.iter().flatten().map(|(_, amount)| amount).sum()))
}

async fn drain(State((_, job)): Service) -> Reply<()> {
    job.drain(Duration::from_secs(30)).await.map(drop).map_err(unavailable)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible {
    let (payments, source) = inlet(1024);
    let job = job(source)?.state(".leat/fraud").start();
    let routes = Router::new()
        .route("/payments", post(pay))
        .route("/spent/{card}", get(spent))
        .route("/drain", post(drain))
        .with_state((payments, job.clone()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    let finished = job.finished();
    axum::serve(listener, routes).with_graceful_shutdown(async { drop(finished.await) }).await?;
    job.finished().await?;
    Ok(())
}
