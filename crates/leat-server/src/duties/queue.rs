//! Starts waiting jobs, oldest first, while this server has room.

use leat_core::Result;

use super::tracker;
use crate::job::Record;
use crate::server::{Server, note};

pub fn dispatch(server: &Server) -> Result<()> {
    let room = server.settings.max_running_jobs.saturating_sub(server.local.load() as u32);
    let can_start = || !server.local.is_stopping() && server.lease.is_fresh();
    if room == 0 || !can_start() {
        return Ok(());
    }
    // A few at a time, so that a long queue does not hold up the tracking of jobs that run.
    for record in server.store.queued(&server.state_root.id, room.min(8))?.into_iter().take_while(|_| can_start()) {
        let claimed = server.store.swap(claim(server, record))?;
        server.local.bell.ring();
        let Some(record) = claimed else { continue };
        let job = &record.job;
        note(format_args!("job {} starts attempt {}", job.id, job.attempts.len()));
        server.counters.started(job);
        tracker::submit(server, &server.local, &record)?;
    }
    Ok(())
}

fn claim(server: &Server, mut record: Record) -> Record {
    record.session = Some(server.lease.session());
    record.directory.get_or_insert_with(|| server.directory.clone());
    if record.keeps_state {
        record.state_root = Some(server.state_root.id.clone());
        record.job.state = Some(server.state_root.of(&record.job.id).state);
    }
    let execution = server.local.execution_id(&record);
    record.started(execution, Some(server.folder.id.clone()))
}
