//! Connecting to PostgreSQL: the URL, the environment, TLS and what errors mean.

use std::error::Error as _;
use std::time::Duration;
use std::{env, io};

use leat_core::{Context, Error, ErrorKind, Result};
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::remote::runtime::within;
use crate::remote::tls;
use crate::remote::url::Url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 8] = [
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
];

type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A database and the way to log in to it.
#[derive(Clone)]
pub struct Database {
    config: Config,
    tls: MakeRustlsConnect,
    place: String,
    timeout: Duration,
}

impl Database {
    /// Reads a `postgres://` URL, and libpq's variables for what it leaves out.
    pub fn parse(url: &str) -> Result<Self> {
        Self::new(&read_url(url, &[])?, DEFAULT_TIMEOUT)
    }

    pub(super) fn new(url: &Url, timeout: Duration) -> Result<Self> {
        let (mut config, place) = (Config::new(), url.describe());
        for (host, port) in &url.hosts {
            config.host(host).port(*port);
        }
        url.get("user").map(|user| config.user(user));
        url.get("password").map(|password| config.password(password));
        url.get("options").map(|options| config.options(options));
        config.application_name(url.get("application_name").unwrap_or("leat"));
        if !url.path.is_empty() {
            config.dbname(&url.path);
        }
        // Each host gets its turn, and a standby is passed over.
        config.connect_timeout(timeout / url.hosts.len() as u32).target_session_attrs(TargetSessionAttrs::ReadWrite);
        let (mode, tls) = security(url).context(|| &place)?;
        config.ssl_mode(mode);
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), place, timeout })
    }

    /// The URL without its login and parameters.
    pub fn describe(&self) -> String {
        self.place.clone()
    }

    /// Opens a connection, which a task of the caller's Tokio runtime drives. It gives up after ten seconds.
    pub async fn connect(&self) -> Result<Client> {
        let (client, connection) = self.open().await.context(|| &self.place)?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Names the database and the cause. The kind is `Unavailable` if a new connection may do better.
    pub fn fault(&self, error: tokio_postgres::Error) -> Error {
        let error = fault(error);
        Error::new(error.kind(), format!("{}: {error}", self.place))
    }

    pub(super) async fn open(&self) -> Result<(Client, Connection)> {
        within(self.timeout, async { self.config.connect(self.tls.clone()).await.map_err(fault) }).await
    }
}

pub(super) fn read_url(url: &str, further_parameters: &[&str]) -> Result<Url> {
    if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(Error::invalid("a database's URL starts with postgres://"));
    }
    let mut url = Url::parse(url, 5432, &[&PARAMETERS.map(|(name, _)| name), further_parameters].concat())?;
    for (name, variable) in PARAMETERS {
        url.fall_back(name, variable);
    }
    Ok(url)
}

fn security(url: &Url) -> Result<(SslMode, rustls::ClientConfig)> {
    let usual_file = env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
    let source = url.get("sslrootcert").or(usual_file.as_ref().and_then(|file| file.to_str()));
    let is_system = source == Some(tls::SYSTEM);
    let name = url.get("sslmode").unwrap_or(if is_system { "verify-full" } else { "prefer" });
    let mode = match name {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err(Error::invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
    };
    if is_system && name != "verify-full" {
        return Err(Error::invalid("sslrootcert=system needs sslmode=verify-full"));
    }
    if source.is_none() && name.starts_with("verify") {
        return Err(Error::invalid(format!("sslmode={name} needs sslrootcert=FILE or sslrootcert=system")));
    }
    let authorities = source.filter(|_| mode != SslMode::Disable).map(tls::authorities).transpose()?;
    Ok((mode, tls::config(url, authorities, name == "verify-full")?))
}

pub(super) fn fault(error: tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error() {
        let kind = match refusal.code().code().as_bytes() {
            // The connection, a rollback, resources, a shutdown or timeout, a busy lock, a primary that became a standby.
            [b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'3' | b'7', ..] | b"55P03" | b"25006" => {
                ErrorKind::Unavailable
            }
            // The login, the database, the schema, a limit, a privilege.
            [b'2', b'8', ..] | [b'3', b'D' | b'F', ..] | [b'5', b'4', ..] | b"42501" => ErrorKind::Invalid,
            _ => ErrorKind::Io,
        };
        return Error::new(kind, refusal.message());
    }
    let Some(cause) = error.source() else {
        return if error.is_closed() { Error::unavailable(error) } else { Error::internal(error) };
    };
    let passing = cause.downcast_ref::<io::Error>().is_some_and(|cause| !tls::is_refusal(cause));
    Error::new(if passing { ErrorKind::Unavailable } else { ErrorKind::Invalid }, format!("{error}: {cause}"))
}
