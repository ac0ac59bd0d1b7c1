//! A worker's HTTP address: its metrics, its health, its job's page, and reads of state.

mod metrics;
mod peers;
mod state;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::channel::oneshot;
use futures::future::select;
use leat_http::{Site, Token, require_token};

use crate::live::{Live, Sampler};
use crate::reads::Reads;
use crate::{Error, Job, Result, RunOptions};
pub(crate) use peers::Peers;
pub(crate) use state::JsonCodec;

/// Serves until it is dropped.
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// Listens, if the job has an address, until the result is dropped.
pub(crate) fn serve(job: &Job, options: &mut RunOptions, reads: &mut Reads) -> Result<Option<(Sampler, Endpoint)>> {
    let Some(address) = &job.http else { return Ok(None) };
    let live = Live::new(job, options, reads.control.clone())?;
    Ok(Some((live.sample(None)?, Endpoint::start(address, live, options, reads)?)))
}

impl Endpoint {
    /// Listens on `address`, which is `HOST:PORT`. It tells `options` where that is, and `reads` how to reach other workers.
    pub fn start(address: &str, live: Arc<Live>, options: &mut RunOptions, reads: &mut Reads) -> Result<Self> {
        let cannot_listen = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::InvalidInput => {
                Error::invalid(format!("cannot listen on `{address}`: give a host and a port, such as 127.0.0.1:9464"))
            }
            _ => Error::io(format!("cannot listen on {address}: {error}")),
        };
        let listener = TcpListener::bind(address).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        if options.address.is_none() {
            options.address = Some(advertised(address).map_err(cannot_listen)?);
        }
        let token = Token::find_or_create(&token_file(options))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_listen)?;
        reads.peers = Some(Peers::new(runtime.handle().clone(), token.clone(), options));
        let router = leat_http::guard(routes(live, reads.clone(), token), address);

        let (stop, stopped) = oneshot::channel();
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)
                .map_err(cannot_listen)?
                .tap_io(|stream| drop(stream.set_nodelay(true)))
        };
        let serve = move || drop(runtime.block_on(select(axum::serve(listener, router).into_future(), stopped)));
        let thread = std::thread::Builder::new().name("leat-http".to_owned()).spawn(serve).map_err(cannot_listen)?;
        Ok(Self { address, stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.stop = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// Other machines cannot call an address that stands for all of this one's.
fn advertised(address: SocketAddr) -> std::io::Result<String> {
    if !address.ip().is_unspecified() {
        return Ok(address.to_string());
    }
    Ok(format!("{}:{}", hostname::get()?.to_string_lossy(), address.port()))
}

/// It is in the state folder, so that workers there share a token. No job's default folder starts with a dot.
pub(crate) fn token_file(options: &RunOptions) -> PathBuf {
    options.state.as_ref().map_or_else(|| Path::new(".leat").join(".token"), |state| state.folder.join("token"))
}

fn routes(live: Arc<Live>, reads: Reads, token: Token) -> Router {
    Router::new()
        .route("/api/v1/state", get(state::get))
        .route(peers::PATH, post(state::forwarded))
        .with_state(reads)
        .route("/api/v1/rejects", get(async |live: State<Arc<Live>>| Json(live.rejects())))
        .route_layer(from_fn_with_state(token, require_token))
        .route("/api/v1/report", get(async |live: State<Arc<Live>>| Json(live.report())))
        .route("/metrics", get(async |live: State<Arc<Live>>| metrics::of(&live)))
        .route("/healthz", get("ok\n"))
        .merge(leat_http::pages(Site::Worker))
        .with_state(live)
}
