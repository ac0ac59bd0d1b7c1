//! The routes that give out state: one for people and programs, and one for other workers.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leat_engine::Answer;
use leat_http::refusal;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::peers::{Forwarded, Found};
use crate::reads::{Keys, Query, Reads, undeclared};
use crate::{Error, ErrorKind, KeyedState, Reading, Result, encoding};

/// Turns JSON into a state's key, and its packed contents into JSON.
#[derive(Clone, Copy)]
pub(crate) struct JsonCodec {
    key: fn(&str) -> Result<Vec<u8>>,
    contents: fn(&[u8]) -> Result<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    step: String,
    state: String,
    key: String,
    #[serde(default)]
    nearest: bool,
}

pub struct Failure(Error);

impl JsonCodec {
    pub fn of<S: KeyedState>() -> Self {
        Self {
            key: |text| {
                let wrong =
                    |error| Error::invalid(format!("`key` must be the key as JSON, with text in quotes: {error}"));
                encoding::key_bytes(&serde_json::from_str::<S::Key>(text).map_err(wrong)?)
            },
            contents: |packed| serde_json::value::to_raw_value(&S::unpack(packed)?).map_err(Error::data),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, code) = match self.0.kind() {
            ErrorKind::Invalid => (StatusCode::BAD_REQUEST, "invalid"),
            ErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "failed"),
        };
        refusal(status, code, &self.0.to_string())
    }
}

/// What a key has, from whichever worker has it.
pub async fn get(
    State(reads): State<Reads>,
    options: Result<axum::extract::Query<Options>, QueryRejection>,
) -> Result<Json<Reading<Option<Box<RawValue>>>>, Failure> {
    let Options { step, state, key, nearest } = options.map_err(|error| Error::invalid(error.body_text()))?.0;
    let json = reads.declared(&step, &state).ok_or_else(|| undeclared(&step, &state))?.json;
    let query = Query { step, state, keys: Keys::One((json.key)(&key)?), takes_copies: nearest };
    let Reading { value, lag } =
        reads.anywhere(query).await?.ok_or_else(|| Error::unavailable("the job has stopped"))?;
    Ok(Json(Reading { value: value.first().map(|(_, packed)| (json.contents)(packed)).transpose()?, lag }))
}

/// Answers another worker from this one alone, so that a read never goes round in circles.
pub async fn forwarded(State(reads): State<Reads>, body: axum::body::Bytes) -> Result<Vec<u8>, Failure> {
    let Forwarded { run, partitions, query } = encoding::read(&body).map_err(Error::invalid)?;
    if run != reads.control.run_id() {
        return Err(Error::unavailable("it is not working on this run").into());
    }
    let answer = reads.here(&query, Some(partitions)).await?.filter(|answer| answer.elsewhere.is_empty());
    let Answer { mut pairs, lag, .. } = answer.ok_or_else(|| Error::unavailable("it no longer has the task"))?;
    query.keys.merge(&mut pairs);
    let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    Ok(encoding::to_bytes(&Found { pairs, lag })?)
}
