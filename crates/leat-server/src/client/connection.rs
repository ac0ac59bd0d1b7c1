//! Calls to a server, with its refusals as errors.

use std::path::{Path, PathBuf};
use std::time::Duration;

use leat_core::text::printable;
use leat_core::{Error, ErrorKind, Result, root_cause};
use leat_http::Token;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::api::Problem;
use crate::settings::{DEFAULT_DATA_DIR, TOKEN_FILE};
use crate::urls::without_password;

pub struct Connection {
    client: Client,
    server: Url,
    token: Token,
}

#[derive(Deserialize)]
struct Refusal {
    error: Problem,
}

impl Connection {
    pub fn new(server: Url, token_file: Option<PathBuf>) -> Result<Self> {
        let is_loopback = match server.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        // The token of a server on this machine goes to no other machine, and through no proxy.
        let file = token_file.or_else(|| is_loopback.then(|| Path::new(DEFAULT_DATA_DIR).join(TOKEN_FILE)));
        let token = file.map_or_else(Token::from_environment, |file| Token::find(&file))?.ok_or_else(|| {
            Error::invalid(
                "no token: set LEAT_TOKEN, or give --token-file the file `token` in the server's data folder",
            )
        })?;
        let mut client =
            Client::builder().timeout(Duration::from_secs(100)).redirect(reqwest::redirect::Policy::none());
        if is_loopback {
            client = client.no_proxy();
        }
        if server.scheme() == "http" {
            // Loading the system's certificates is slow, and fails where there are none.
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build().map_err(Error::io)?, server, token })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, String)]) -> Result<T> {
        self.call(self.request(Method::GET, path).query(query), None)?.json().map_err(|error| self.fault(&error))
    }

    /// An error in a script calls it `origin`.
    pub fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&impl Serialize>,
        origin: Option<&str>,
    ) -> Result<T> {
        let request = body.into_iter().fold(self.request(method, path), RequestBuilder::json);
        self.call(request, origin)?.json().map_err(|error| self.fault(&error))
    }

    pub fn delete(&self, path: &[&str]) -> Result<()> {
        self.call(self.request(Method::DELETE, path), None).map(drop)
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        self.client.request(method, url).bearer_auth(self.token.expose())
    }

    fn call(&self, request: RequestBuilder, origin: Option<&str>) -> Result<Response> {
        let response = request.send().map_err(|error| self.fault(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = match response.json() {
            _ if status == StatusCode::UNAUTHORIZED => "the server refuses the token; set LEAT_TOKEN to its own".into(),
            Ok(Refusal { error: Problem { message, line: Some(line), column: Some(column), .. } }) => {
                format!("{}, line {line}, column {column}: {message}", origin.unwrap_or("the script"))
            }
            Ok(Refusal { error }) => error.message,
            Err(_) => format!("{} answers {status}", without_password(self.server.as_str())),
        };
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        Err(Error::new(if is_passing { ErrorKind::Unavailable } else { ErrorKind::Invalid }, printable(&message)))
    }

    fn fault(&self, error: &reqwest::Error) -> Error {
        let server = without_password(self.server.as_str());
        Error::unavailable(format!("no answer from a leat server at {server}: {}", root_cause(error)))
    }
}
