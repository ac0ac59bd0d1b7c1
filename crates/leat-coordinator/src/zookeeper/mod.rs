//! The coordinator in a ZooKeeper ensemble.

mod dialer;
mod layout;
mod records;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leat_core::{Context, Error, Result};
use zookeeper_client::{self as zk, Acls, AddWatchMode, Client, CreateMode, EventType, MultiWriteError, SessionState};

use self::dialer::Dialer;
use self::layout::{FORMAT, FORMAT_NODE, MEMBERS, RECORDS};
use crate::remote::runtime::Task;
use crate::remote::url::Url;
use crate::remote::{Events, Roll, Service, Session, Step};
use crate::{Record, Version};

const PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// How much later than the session timeout a dead worker may be seen to go.
const EXPIRY_SLACK: Duration = Duration::from_millis(300);

/// The servers, and one job's node there.
pub(crate) struct Ensemble {
    dialer: Dialer,
    root: String,
    place: String,
    acls: Acls<'static>,
    timeout: Duration,
    tick: OnceLock<Duration>,
}

impl Ensemble {
    pub(crate) fn parse(url: &str, timeout: Duration) -> Result<Self> {
        let mut url = Url::parse(url, 2181, &PARAMETERS)?;
        if url.get("user").is_some() {
            url.fall_back("password", "LEAT_ZOOKEEPER_PASSWORD");
        }
        let (place, root) = (url.describe(), format!("/{}", url.path.trim_end_matches('/')));
        if root.split('/').skip(1).any(|name| ["", ".", ".."].contains(&name) || name.contains(char::is_control)) {
            return Err(Error::invalid("it needs the path of the job's node, as in /leat/orders")).context(|| place);
        }
        let acls = if url.get("user").is_some() { Acls::creator_all() } else { Acls::anyone_all() };
        let dialer = Dialer::new(&url, timeout).context(|| &place)?;
        Ok(Self { dialer, root, place, acls, timeout, tick: OnceLock::new() })
    }

    /// A server ends sessions only on its ticks, two seconds apart by default, so we ask for that much less. It does
    /// not tell its tick, but the longest session that it grants is twenty of them unless configured otherwise.
    async fn session_length(&self) -> Result<Duration> {
        let tick = match self.tick.get() {
            Some(tick) => *tick,
            None => {
                let longest = self.dialer.dial(Duration::from_secs(120), false).await?.session_timeout();
                *self.tick.get_or_init(|| longest / 20)
            }
        };
        Ok((self.timeout + EXPIRY_SLACK).saturating_sub(tick).clamp(self.timeout * 2 / 3, self.timeout))
    }

    async fn attach(&self, client: Client, events: Arc<Events>) -> Result<Connection> {
        client.sync(&self.root).await.map_err(fault)?;
        let client = self.prepare_nodes(client).await?;
        let mut listeners = Vec::new();
        for folder in [RECORDS, MEMBERS] {
            let mut watch = client.watch(folder, AddWatchMode::PersistentRecursive).await.map_err(fault)?;
            let events = events.clone();
            listeners.push(Task::spawn(async move {
                while watch.changed().await.event_type != EventType::Session {
                    events.changed();
                }
                events.beat_now();
            }));
        }
        Ok(Connection { client, acls: self.acls, listeners })
    }

    async fn prepare_nodes(&self, client: Client) -> Result<Client> {
        let options = CreateMode::Persistent.with_acls(self.acls);
        let job =
            client.clone().chroot(&self.root).map_err(|_| Error::invalid("ZooKeeper does not allow this path"))?;
        loop {
            match job.get_data(FORMAT_NODE).await {
                Ok((format, _)) if format == FORMAT.as_bytes() => return Ok(job),
                Ok((format, _)) => return Err(crate::other_format(format.escape_ascii(), FORMAT)),
                Err(zk::Error::NoNode) => {}
                Err(error) => return Err(fault(error)),
            }
            client.mkdir(&self.root, &options).await.map_err(fault)?;
            let mut nodes = job.new_multi_writer();
            nodes.add_create(FORMAT_NODE, FORMAT.as_bytes(), &options).map_err(fault)?;
            layout::folders().try_for_each(|folder| nodes.add_create(&folder, &[], &options)).map_err(fault)?;
            match nodes.commit().await {
                Ok(_) | Err(MultiWriteError::OperationFailed { index: 0, source: zk::Error::NodeExists }) => {}
                Err(MultiWriteError::OperationFailed { source: zk::Error::NodeExists, .. }) => {
                    return Err(Error::invalid("the node holds something else; give the job a path of its own"));
                }
                Err(error) => return Err(fault(error)),
            }
        }
    }
}

impl Service for Ensemble {
    type Session = Connection;

    /// A lost connection is followed by a new session, which takes over the old one's memberships. That works after
    /// an outage of any length, so it is the only way. The old session is left to expire, for closing it would end them.
    async fn open(&self, events: Arc<Events>) -> Result<Connection> {
        let client = self.dialer.dial(self.session_length().await?, true).await?;
        while_connected(&client, self.attach(client.clone(), events)).await
    }

    fn describe(&self) -> String {
        self.place.clone()
    }
}

pub(crate) struct Connection {
    client: Client,
    acls: Acls<'static>,
    /// They end when the connection does.
    listeners: Vec<Task>,
}

impl Session for Connection {
    fn is_closed(&self) -> bool {
        self.client.state() != SessionState::SyncConnected || self.listeners.iter().any(Task::is_finished)
    }

    async fn read(&self, prefix: &str, known: &[Record]) -> Result<Vec<Record>> {
        while_connected(&self.client, records::read(&self.client, prefix, known)).await
    }

    async fn swap(&self, steps: &[Step<'_>]) -> Result<Option<Version>> {
        while_connected(&self.client, records::swap(&self.client, steps, self.acls)).await
    }

    async fn memberships(&self) -> Result<Vec<String>> {
        while_connected(&self.client, async { self.client.list_children(MEMBERS).await.map_err(fault) }).await
    }

    async fn beat(&self, roll: &Roll) -> Result<Option<Duration>> {
        while_connected(&self.client, self.settle(roll)).await
    }
}

impl Connection {
    /// Makes this session the owner of each present member's node, and removes the nodes of those that left.
    async fn settle(&self, roll: &Roll) -> Result<Option<Duration>> {
        let mut again = None;
        for name in roll.present.iter().chain(&roll.left) {
            let (node, stays) = (format!("{MEMBERS}/{name}"), roll.present.contains(name));
            let owner = self.client.check_stat(&node).await.map_err(fault)?.map(|stat| stat.ephemeral_owner);
            if owner == stays.then_some(self.client.session_id().0) {
                continue;
            }
            let mut change = self.client.new_multi_writer();
            if owner.is_some() {
                change.add_delete(&node, None).map_err(fault)?;
            }
            if stays {
                change.add_create(&node, &[], &CreateMode::Ephemeral.with_acls(self.acls)).map_err(fault)?;
            }
            match change.commit().await.map_err(zk::Error::from) {
                Ok(_) => {}
                // The old session has just expired, and taken its node with it.
                Err(zk::Error::NoNode) if owner.is_some() => again = Some(Duration::ZERO),
                Err(error) => return Err(fault(error)),
            }
        }
        Ok(again)
    }
}

/// The client library would hold a request back while it tries to connect again.
async fn while_connected<T>(client: &Client, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut connection = client.state_watcher();
    if connection.state() != SessionState::SyncConnected {
        return Err(fault(zk::Error::ConnectionLoss));
    }
    tokio::select! {
        biased;
        result = work => result,
        _ = connection.changed() => Err(fault(zk::Error::ConnectionLoss)),
    }
}

fn fault(error: impl Into<zk::Error>) -> Error {
    use zk::Error::*;
    match error.into() {
        NoAuth | AuthFailed => Error::invalid("access refused: the user or the password is wrong, or missing"),
        ConnectionLoss => Error::unavailable("the connection was lost"),
        NoNode => Error::corrupt("the job's nodes have been deleted"),
        Unimplemented => Error::invalid("leat needs ZooKeeper 3.6 or later"),
        error @ (BadArguments(_) | InvalidAcl) => Error::invalid(error),
        error @ (NoHosts | Timeout | SessionExpired | SessionMoved | ClientClosed | NotReadOnly | Throttled
        | Custom(_)) => Error::unavailable(error),
        error => Error::io(error),
    }
}
