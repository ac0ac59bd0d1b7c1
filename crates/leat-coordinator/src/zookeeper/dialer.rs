//! Connecting to ZooKeeper: the login, TLS, and why it failed.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::{Error, Result};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use zookeeper_client::{self as zk, Client, Connector, TlsOptions};

use super::fault;
use crate::remote::tls;
use crate::remote::url::Url;

pub(super) struct Dialer {
    connector: Connector,
    addresses: String,
    hosts: Vec<(String, u16)>,
    tls: Option<TlsConnector>,
}

impl Dialer {
    pub fn new(url: &Url, timeout: Duration) -> Result<Self> {
        let mut connector = Client::connector().with_fail_eagerly().with_connection_timeout(timeout * 2 / 5);
        match (url.get("user"), url.get("password")) {
            (None, None) => {}
            (Some(user), Some(password)) => {
                connector = connector.with_auth("digest", format!("{user}:{password}").as_bytes())
            }
            (Some(_), None) => {
                return Err(Error::invalid("the user needs a password, there or in LEAT_ZOOKEEPER_PASSWORD"));
            }
            (None, Some(_)) => return Err(Error::invalid("the password needs a user")),
        }
        let has_files = url.get("sslrootcert").is_some() || tls::identity(url)?.is_some();
        let tls = match url.get("sslmode") {
            None if !has_files => None,
            Some("disable") => None,
            None | Some("verify-full") => {
                let authorities = tls::authorities(url.get("sslrootcert").unwrap_or(tls::SYSTEM))?;
                let config = tls::config(url, Some(authorities.clone()), true)?;
                connector = connector.with_tls(tls_options(url, &authorities)?);
                Some(TlsConnector::from(Arc::new(config)))
            }
            Some(_) => return Err(Error::invalid("sslmode must be disable or verify-full")),
        };
        Ok(Self { connector, addresses: url.describe_hosts(), hosts: url.hosts.clone(), tls })
    }

    /// Tries each server once. A `detached` session is not closed when its client is dropped.
    pub async fn dial(&self, session_length: Duration, detached: bool) -> Result<Client> {
        let connector = self.connector.clone().with_session_timeout(session_length);
        let connector = if detached { connector.with_detached() } else { connector };
        let client = match self.tls {
            Some(_) => connector.secure_connect(&self.addresses).await,
            None => connector.connect(&self.addresses).await,
        };
        match client {
            Err(zk::Error::NoHosts) => Err(self.diagnose().await),
            client => client.map_err(fault),
        }
    }

    /// The client library keeps the cause to itself. TLS counts as refused only if every server refuses it.
    async fn diagnose(&self) -> Error {
        let mut refusal = String::new();
        for (host, port) in &self.hosts {
            match self.probe(host, *port).await {
                Err(error) if tls::is_refusal(&error) => refusal = format!("TLS with {host}:{port} failed: {error}"),
                Err(error) => return Error::unavailable(format!("cannot connect to {host}:{port}: {error}")),
                Ok(()) => {
                    let causes = "it is starting, has no quorum or too many clients, or needs TLS";
                    return Error::unavailable(format!("{host}:{port} gives no session: {causes}"));
                }
            }
        }
        Error::invalid(refusal)
    }

    async fn probe(&self, host: &str, port: u16) -> io::Result<()> {
        let stream = TcpStream::connect((host, port)).await?;
        let Some(tls) = &self.tls else { return Ok(()) };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut stream = tls.connect(name, stream).await?;
        // With TLS 1.3, a server that dislikes the client's certificate says so only after the handshake.
        stream.write_all(b"srvr").await.ok();
        stream.read_u8().await.map(drop)
    }
}

fn tls_options(url: &Url, authorities: &tls::Certificates) -> Result<TlsOptions> {
    let pem =
        |der| format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
    let options = TlsOptions::new().with_pem_ca(&authorities.iter().map(pem).collect::<String>());
    let options = options.map_err(Error::invalid)?;
    let Some((certificate, key)) = tls::identity(url)? else { return Ok(options) };
    options.with_pem_identity(&fs::read_to_string(certificate)?, &fs::read_to_string(key)?).map_err(Error::invalid)
}
