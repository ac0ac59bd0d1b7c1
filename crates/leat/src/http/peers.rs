//! Forwards reads of state to the workers that own it.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::header::AUTHORIZATION;
use axum::http::{Request, StatusCode};
use futures::future::{Either, select, try_join_all};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use leat_core::root_cause;
use leat_engine::{Answer, Elsewhere, Pairs};
use leat_http::Token;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use crate::pending::YEAR;
use crate::reads::{Query, Reads, out_of_reach};
use crate::{Bytes, Control, Error, ErrorKind, Pending, Reading, Result, RunOptions, encoding};

pub const PATH: &str = "/api/v1/state/forwarded";
const RETRY: Duration = Duration::from_millis(100);
/// The time that a read allows for a task to move, once its owner is known to be gone.
const FAILOVER: Duration = Duration::from_secs(30);

/// A read of some partitions, for the worker that is believed to own them.
#[derive(Serialize, Deserialize)]
pub struct Forwarded {
    /// Another job's worker may have taken the address.
    pub run: Option<String>,
    pub partitions: Vec<usize>,
    pub query: Query,
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub pairs: Vec<(Bytes, Bytes)>,
    pub lag: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Peers {
    /// It knows neither proxies nor redirects, so the token goes only to the address on record.
    client: Client<HttpConnector, Body>,
    runtime: tokio::runtime::Handle,
    token: Token,
    patience: Duration,
}

impl Peers {
    pub fn new(runtime: tokio::runtime::Handle, token: Token, options: &RunOptions) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let patience = options.session_timeout.min(YEAR) + 2 * options.commit_interval.min(YEAR) + FAILOVER;
        Self { client: Client::builder(TokioExecutor::new()).build(connector), runtime, token, patience }
    }

    /// Reads what is here, and asks owners for the rest. It starts again if one of them has lost a task or died.
    pub fn route(&self, reads: Reads, query: Query) -> Pending<Option<Reading<Pairs>>> {
        let (peers, mut here) = (self.clone(), reads.here(&query, None));
        let routed = self.runtime.spawn(async move {
            let mut deadline = None;
            loop {
                let Some(answer) = here.await? else { return Ok(None) };
                let deadline = *deadline.get_or_insert(Instant::now() + peers.patience);
                match peers.complete(answer, &query, &reads.control, deadline).await {
                    Err(error) if error.kind() == ErrorKind::Unavailable && Instant::now() + RETRY < deadline => {}
                    reading => return reading.map(Some),
                }
                sleep(RETRY).await;
                here = reads.here(&query, None);
            }
        });
        // The runtime ends with the job.
        Pending::new(async {
            routed.await.unwrap_or_else(|error| if error.is_panic() { Err(Error::internal(error)) } else { Ok(None) })
        })
    }

    async fn complete(
        &self,
        here: Answer,
        query: &Query,
        control: &Control,
        deadline: Instant,
    ) -> Result<Reading<Pairs>> {
        let mut owners: BTreeMap<&str, Vec<&Elsewhere>> = BTreeMap::new();
        here.elsewhere.iter().for_each(|task| owners.entry(&task.worker).or_default().push(task));
        let asked = owners.into_iter().map(async |(worker, tasks)| {
            let address = tasks[0].address.as_deref().ok_or_else(|| out_of_reach(tasks[0]))?;
            let partitions = tasks.iter().map(|task| task.partition).collect();
            let read = Forwarded { run: control.run_id(), partitions, query: query.clone() };
            let (answer, left) = (pin!(self.ask(address, &read)), pin!(has_left(control, worker)));
            let found = match timeout_at(deadline, select(answer, left)).await {
                Ok(Either::Left((found, _))) => found,
                Ok(Either::Right(_)) | Err(_) => Err(Error::unavailable("it does not answer")),
            };
            found.map_err(|error| {
                Error::new(error.kind(), format!("cannot read from worker {worker} at {address}: {error}"))
            })
        });
        let mut reading = Reading { value: here.pairs, lag: here.lag };
        for Found { pairs, lag } in try_join_all(asked.collect::<Vec<_>>()).await? {
            reading.value.extend(pairs.into_iter().map(|(key, value)| (key.into_vec(), value.into_vec())));
            reading.lag = reading.lag.max(lag);
        }
        query.keys.merge(&mut reading.value);
        Ok(reading)
    }

    async fn ask(&self, address: &str, read: &Forwarded) -> Result<Found> {
        let request = Request::post(format!("http://{address}{PATH}"))
            .header(AUTHORIZATION, format!("Bearer {}", self.token.expose()))
            .body(encoding::to_bytes(read)?.into())
            .map_err(Error::invalid)?;
        let response = self.client.request(request).await.map_err(|error| Error::unavailable(root_cause(&error)))?;
        let status = response.status();
        let body = to_bytes(Body::new(response.into_body()), usize::MAX).await.map_err(Error::unavailable)?;
        let cause = || {
            let refusal = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
            refusal["error"]["message"].as_str().map_or_else(|| status.to_string(), str::to_owned)
        };
        match status {
            StatusCode::OK => encoding::read(&body),
            StatusCode::UNAUTHORIZED => Err(Error::invalid("it has another token; give all workers one LEAT_TOKEN")),
            StatusCode::SERVICE_UNAVAILABLE => Err(Error::unavailable(cause())),
            _ if status.is_client_error() => Err(Error::invalid(cause())),
            _ => Err(Error::io(cause())),
        }
    }
}

/// A frozen worker keeps its connections open, so only the run's record shows that it is gone.
async fn has_left(control: &Control, worker: &str) {
    loop {
        sleep(RETRY).await;
        if control.status().is_none_or(|status| status.workers.iter().all(|live| live != worker)) {
            return;
        }
    }
}
