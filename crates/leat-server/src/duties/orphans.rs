//! Revokes lapsed leases, and decides what becomes of the jobs that no lease covers.

use leat::RunStatus;
use leat_core::Result;

use super::each;
use crate::executor::LocalExecutor;
use crate::job::{Ending, Record, Status};
use crate::server::{Server, note};

pub fn settle(server: &Server) -> Result<()> {
    // After an outage of the database every lease has lapsed, so the owners first get their time to renew.
    let is_steady = server.lease.is_steady();
    if is_steady {
        for id in server.store.revoke_lapsed_leases()? {
            note(format_args!("the lease of server {id} has lapsed"));
        }
    }
    each(server.store.orphans(LocalExecutor::NAME)?, |record| {
        let is_reachable = record.state_root.as_ref() == Some(&server.state_root.id);
        if let (false, Some(root)) = (is_reachable, &record.state_root)
            && (!is_steady || server.store.peers()?.iter().any(|peer| peer.state_root == *root))
        {
            return Ok(());
        }
        let ending = fate(server, &record, is_reachable);
        if server.end(record, ending)? {
            server.local.bell.ring();
        }
        Ok(())
    })
}

fn fate(server: &Server, record: &Record, is_reachable: bool) -> Ending {
    let loss = record.job.server.as_ref().map(|owner| format!("its server {owner} died or lost its lease"));
    if record.job.status == Status::Cancelling {
        // Cancelling the run also stops a worker that a frozen server has left running.
        let run = is_reachable.then(|| server.state_root.of(&record.job.id).conclude(&record.job.id, true));
        if run.is_some_and(|run| run.is_ok_and(|run| run.status == RunStatus::Finished)) {
            return Ending::succeeded();
        }
        let loss = loss.map_or(String::new(), |loss| format!("; {loss}"));
        return Ending::new(Status::Cancelled, format!("cancelled on request{loss}"));
    }
    let loss = loss.unwrap_or_default();
    match (is_reachable, record.keeps_state) {
        (true, _) => Ending::new(Status::Queued, loss),
        (false, true) => Ending::new(Status::Failed, format!("{loss}, and no other server can reach its state")),
        (false, false) => Ending::new(Status::Failed, loss),
    }
}
