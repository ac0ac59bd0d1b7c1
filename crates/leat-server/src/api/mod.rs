//! The REST API. `openapi.json` describes it.

mod failure;
mod jobs;
mod monitoring;
mod report;
mod submit;
mod templates;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use leat_core::{Error, Result};
use leat_http::{Site, Token, require_token};
use tokio::sync::Semaphore;

use crate::server::Server;
pub use failure::Problem;
use failure::{Answer, Failure};
pub use jobs::JobPage;
pub use submit::Submission;
pub use templates::TemplatePage;

const MAX_BODY_BYTES: usize = 1 << 20;
const DEFAULT_PAGE: u32 = 50;
pub const MAX_PAGE: u32 = 1000;
/// The longest that a request waits for its turn and its work.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct App {
    server: Arc<Server>,
    /// Bounds the threads and database connections that requests use.
    store_turns: Arc<Semaphore>,
    /// Planning and reading a run may wait for files and services, so they cannot use up the store's turns.
    slow_turns: Arc<Semaphore>,
}

pub async fn serve(listener: std::net::TcpListener, server: Arc<Server>, token: Token) -> Result<()> {
    let app = App { server, store_turns: Arc::new(Semaphore::new(8)), slow_turns: Arc::new(Semaphore::new(8)) };
    let router = Router::new()
        .route("/api/v1/jobs", get(jobs::list).post(submit::submit))
        .route("/api/v1/jobs/{id}", get(jobs::show))
        .route("/api/v1/jobs/{id}/cancel", post(jobs::cancel))
        .route("/api/v1/jobs/{id}/definition", get(jobs::definition))
        .route("/api/v1/jobs/{id}/logs", get(jobs::logs))
        .route("/api/v1/jobs/{id}/report", get(report::report))
        .route("/api/v1/servers", get(monitoring::servers))
        .route("/api/v1/templates", get(templates::list))
        .route("/api/v1/templates/{name}", get(templates::show).put(templates::put).delete(templates::delete))
        .route("/metrics", get(monitoring::metrics))
        .route_layer(from_fn_with_state(token, require_token))
        .route("/healthz", get(monitoring::health))
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))))
        .with_state(app)
        .merge(leat_http::pages(Site::Server))
        .fallback(async || Failure::not_found("there is nothing at this path"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this path does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let router = leat_http::guard(router, listener.local_addr()?);
    let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}

impl App {
    /// Does work that uses the store.
    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Server) -> Answer<T> + Send + 'static) -> Answer<T> {
        self.in_turn(&self.store_turns, work).await
    }

    /// Does work that reads a user's files or services.
    async fn slow<T: Send + 'static>(&self, work: impl FnOnce(&Server) -> Answer<T> + Send + 'static) -> Answer<T> {
        self.in_turn(&self.slow_turns, work).await
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        work: impl FnOnce(&Server) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let server = self.server.clone();
        let done = tokio::time::timeout(PATIENCE, async {
            let turn = turns.clone().acquire_owned().await.map_err(Error::internal)?;
            let done = tokio::task::spawn_blocking(move || (work(&server), turn).0);
            done.await.map_err(Error::internal)?
        });
        done.await.map_err(|_| Error::unavailable(format!("the request took over {} s", PATIENCE.as_secs())))?
    }
}

fn page_size(limit: Option<u32>) -> Answer<u32> {
    let limit = Some(limit.unwrap_or(DEFAULT_PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    limit.ok_or_else(|| Failure::malformed(format!("`limit` must be from 1 to {MAX_PAGE}")))
}

/// Cuts a list that was read one item too long down to a page. Returns its last item if more follow.
fn cut_page<T>(items: &mut Vec<T>, size: u32) -> Option<&T> {
    let has_more = items.len() > size as usize;
    items.truncate(size as usize);
    items.last().filter(|_| has_more)
}
