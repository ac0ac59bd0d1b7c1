//! Where a schema registry is, how to log in to it, and what its failures mean.

use std::error::Error as _;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::{Context, Error, ErrorKind, Result};
use reqwest::blocking::Client;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Certificate, Identity, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::key;
use crate::OptionError;
use crate::options::{Checked, Options};

/// Short, because a job that is told to stop waits for the request.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const TRUSTSTORE: &str = "avro-confluent.ssl.truststore.location";
const KEYSTORE: &str = "avro-confluent.ssl.keystore.location";

pub struct Connection {
    /// Tried in turn. None has a user or a password in it.
    urls: Vec<Url>,
    authorization: Option<HeaderValue>,
    truststore: Option<String>,
    keystore: Option<String>,
    client: OnceLock<Client>,
}

/// An answer other than success, which asking again would not change.
pub struct Refusal {
    /// The registry's own code, which tells its answers from those of another server.
    pub code: Option<u32>,
    pub is_not_found: bool,
    pub error: Error,
}

#[derive(Deserialize)]
struct Complaint {
    error_code: u32,
    message: String,
}

impl Connection {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        for store in ["keystore", "truststore"] {
            options.refuse(&format!("avro-confluent.ssl.{store}.password"), "give a PEM file that is not encrypted")?;
        }
        let url = key(options, "url");
        let urls = options.parsed(&url, |text| text.split(',').map(parse_url).collect())?;
        Ok(Self {
            authorization: parse_login(options)?,
            truststore: options.text(TRUSTSTORE).map(str::to_owned),
            keystore: options.text(KEYSTORE).map(str::to_owned),
            urls: urls.ok_or_else(|| options.missing(&url))?,
            client: OnceLock::new(),
        })
    }

    /// Posts `body`, or else gets.
    pub fn call<T: DeserializeOwned>(&self, path: &[&str], body: Option<&Value>) -> Result<Result<T, Refusal>> {
        let mut outages = Vec::new();
        for url in &self.urls {
            match self.call_at(url, path, body) {
                Err(error) if error.kind() == ErrorKind::Unavailable => outages.push(error.to_string()),
                answer => return answer,
            }
        }
        Err(Error::unavailable(outages.join("; ")))
    }

    fn call_at<T: DeserializeOwned>(
        &self,
        base: &Url,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<Result<T, Refusal>> {
        let place = || format!("the schema registry at {}", base.as_str().trim_end_matches('/'));
        let (status, answer) = self.exchange(base, path, body).context(place)?;
        if status.is_success() {
            let unreadable = |_| Error::io(format!("{} does not answer as a schema registry does", place()));
            return serde_json::from_slice(&answer).map(Ok).map_err(unreadable);
        }
        let complaint = serde_json::from_slice::<Complaint>(&answer).ok();
        let mut message = format!("{} answered {status} for /{}", place(), path.join("/"));
        match (status, &complaint) {
            // Such an answer may repeat the login.
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                message += "; check 'avro-confluent.basic-auth.user-info' or 'avro-confluent.bearer-auth.token'";
            }
            (_, Some(complaint)) => message += &format!(": {}", complaint.message),
            (_, None) => {}
        }
        if status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
            return Err(Error::unavailable(message));
        }
        let (code, is_not_found) = (complaint.map(|complaint| complaint.error_code), status == StatusCode::NOT_FOUND);
        Ok(Err(Refusal { code, is_not_found, error: Error::io(message) }))
    }

    fn exchange(&self, base: &Url, path: &[&str], body: Option<&Value>) -> Result<(StatusCode, Vec<u8>)> {
        let mut url = base.clone();
        url.path_segments_mut().map_err(|()| Error::internal("an HTTP URL has a path"))?.pop_if_empty().extend(path);
        let client = self.client()?;
        let request = match body {
            Some(body) => {
                client.post(url).header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json").body(body.to_string())
            }
            None => client.get(url),
        };
        let response = request.send().map_err(failure)?;
        let (status, mut answer) = (response.status(), Vec::new());
        response.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).map_err(Error::unavailable)?;
        Ok((status, answer))
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let headers: HeaderMap = self.authorization.iter().map(|login| (AUTHORIZATION, login.clone())).collect();
        let mut builder = Client::builder().timeout(TIMEOUT).default_headers(headers);
        if let Some(path) = &self.truststore {
            let parse = |pem: &[u8]| Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
            builder = builder.tls_certs_only(read_pem(path, "certificate", parse)?);
        } else if self.urls.iter().all(|url| url.scheme() == "http") {
            // Plain HTTP must work on a machine that has no certificates.
            builder = builder.tls_certs_only([]);
        }
        if let Some(path) = &self.keystore {
            builder =
                builder.identity(read_pem(path, "certificate and private key", |pem| Identity::from_pem(pem).ok())?);
        }
        let client = builder.build().map_err(|error| Error::io(failure(error)))?;
        Ok(self.client.get_or_init(|| client))
    }
}

fn read_pem<T>(path: &str, contents: &str, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
    let pem = std::fs::read(path).context(|| path)?;
    parse(&pem).ok_or_else(|| Error::io(format!("{path} has no {contents} in PEM form; JKS and PKCS #12 are not read")))
}

/// Waiting may mend a connection, but not a certificate.
fn failure(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => cause.source(),
    });
    let is_tls = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData)
    };
    let kind = if causes.clone().any(is_tls) { ErrorKind::Io } else { ErrorKind::Unavailable };
    Error::new(kind, causes.last().map_or_else(|| error.to_string(), ToString::to_string))
}

/// No message quotes the text, which may have a password in it.
fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    match url.ok_or("it is not an http:// or https:// URL")? {
        url if url.username().is_empty() && url.password().is_none() => Ok(url),
        _ => Err("a login belongs in 'avro-confluent.basic-auth.user-info', which is kept out of messages and state"),
    }
}

fn parse_login(options: &mut Options<'_>) -> Checked<Option<HeaderValue>> {
    const TOKEN: &str = "avro-confluent.bearer-auth.token";
    options.allow("avro-confluent.basic-auth.credentials-source", &["USER_INFO"])?;
    options.allow("avro-confluent.bearer-auth.credentials-source", &["STATIC_TOKEN"])?;
    let login = match (options.text("avro-confluent.basic-auth.user-info"), options.text(TOKEN)) {
        (None, None) => return Ok(None),
        (Some(user), None) => format!("Basic {}", BASE64_STANDARD.encode(user)),
        (None, Some(token)) => format!("Bearer {}", token.trim()),
        (Some(_), Some(_)) => return Err(OptionError::at(TOKEN, "give either a token or a user, not both")),
    };
    let mut login = HeaderValue::try_from(login).map_err(|_| OptionError::at(TOKEN, "it has a control character"))?;
    login.set_sensitive(true);
    Ok(Some(login))
}
