//! Errors as answers, and extractors whose refusals have the same shape.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::RETRY_AFTER;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use leat_core::{Error, ErrorKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Answer<T> = Result<T, Failure>;

pub struct Failure {
    status: StatusCode,
    problem: Problem,
}

/// The `error` of an answer.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub code: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
}

impl Failure {
    pub fn new(status: StatusCode, code: &str, message: impl Display) -> Self {
        Self {
            status,
            problem: Problem { code: code.to_owned(), message: message.to_string(), line: None, column: None },
        }
    }

    pub fn malformed(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "malformed", message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    pub fn in_script(line: u64, column: u64, message: String) -> Self {
        let problem = Problem { code: "invalid_script".to_owned(), message, line: Some(line), column: Some(column) };
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, problem }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::invalid(error),
            ErrorKind::Unavailable | ErrorKind::Io => Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", error),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(serde_json::json!({ "error": self.problem }))).into_response();
        if matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// A JSON body.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let refuse = |rejection: JsonRejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Failure::new(status, "too_large", format!("a body can have at most {} bytes", super::MAX_BODY_BYTES))
            }
            StatusCode::UNPROCESSABLE_ENTITY => Failure::invalid(rejection.body_text()),
            status => Failure::new(status, "malformed", rejection.body_text()),
        };
        Json::from_request(request, state).await.map(|Json(body)| Self(body)).map_err(refuse)
    }
}

/// The parameters of a query string.
pub struct Options<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let options = Query::try_from_uri(&parts.uri).map_err(|rejection| Failure::malformed(rejection.body_text()))?;
        Ok(Self(options.0))
    }
}

/// The id or name in a path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let segment = Path::from_request_parts(parts, state).await;
        Ok(Self(segment.map_err(|rejection| Failure::malformed(rejection.body_text()))?.0))
    }
}
