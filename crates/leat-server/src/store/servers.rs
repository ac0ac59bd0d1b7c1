//! Leases. Each server has one row, and holds its jobs for as long as that row has its session.

use std::time::Duration;

use leat_core::Result;
use leat_core::time::whole_millis;
use serde::{Deserialize, Serialize};

use super::Store;
use super::database::json;
use crate::time::Time;

/// A server, as the others see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    pub id: String,
    pub address: String,
    pub started_at: Time,
    /// Servers with the same state root can resume each other's SQL jobs.
    pub state_root: String,
}

impl Store {
    /// Gives the server a lease. With `replace` that ends the session of its earlier process; without, it fails
    /// if the server has another session.
    pub fn take_lease(&self, peer: &Peer, session: &str, length: Duration, replace: bool) -> Result<bool> {
        let sql = format!(
            "INSERT INTO leat_server_leases VALUES ($1, $2, {} + $3, $4) ON CONFLICT (server)
             DO UPDATE SET session = excluded.session, expires_at = excluded.expires_at, peer = excluded.peer
             WHERE {replace} OR leat_server_leases.session = $2",
            self.database.dialect().now
        );
        self.database.change(&sql, &[peer.id.as_str().into(), session.into(), whole_millis(length).into(), json(peer)?])
    }

    /// Returns whether the session still exists. A lease that has lapsed is good until somebody revokes it.
    pub fn renew_lease(&self, session: &str, length: Duration) -> Result<bool> {
        let now = self.database.dialect().now;
        let sql = format!("UPDATE leat_server_leases SET expires_at = {now} + $2 WHERE session = $1");
        self.database.change(&sql, &[session.into(), whole_millis(length).into()])
    }

    pub fn release_lease(&self, session: &str) -> Result<()> {
        self.database.change("DELETE FROM leat_server_leases WHERE session = $1", &[session.into()]).map(drop)
    }

    /// Ends the sessions whose leases have lapsed, and returns the ids of their servers.
    pub fn revoke_lapsed_leases(&self) -> Result<Vec<String>> {
        let lapsed = format!("FROM leat_server_leases WHERE expires_at < {}", self.database.dialect().now);
        let mut revoked = Vec::new();
        for row in self.database.query(&format!("SELECT server {lapsed}"), &[])? {
            let server = row.text(0)?;
            if self.database.change(&format!("DELETE {lapsed} AND server = $1"), &[server.into()])? {
                revoked.push(server.to_owned());
            }
        }
        Ok(revoked)
    }

    /// The servers whose leases have not lapsed.
    pub fn peers(&self) -> Result<Vec<Peer>> {
        let now = self.database.dialect().now;
        let sql = format!("SELECT peer FROM leat_server_leases WHERE expires_at >= {now} ORDER BY server");
        self.database.query(&sql, &[])?.iter().map(|row| row.json(0)).collect()
    }
}
