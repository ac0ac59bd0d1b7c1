//! What leat's servers and workers share over HTTP: the token, guards against other web pages,
//! Prometheus's text format, and the console's pages.

mod guard;
mod metrics;
mod pages;
mod token;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

pub use guard::guard;
pub use metrics::{Family, Metrics};
pub use pages::{Site, pages};
pub use token::{Token, require_token};

/// The answer to a request that failed: `{"error": {"code": …, "message": …}}`.
pub fn refusal(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(serde_json::json!({ "error": { "code": code, "message": message } }))).into_response()
}
