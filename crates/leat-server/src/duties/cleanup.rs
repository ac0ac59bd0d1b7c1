//! Removes finished jobs after the keep time. Any server removes records; each removes its own staging folders.

use std::fs::{self, DirEntry};

use leat_core::time::whole_millis;
use leat_core::{Context, Result};

use super::each;
use crate::job::is_id;
use crate::server::Server;
use crate::time::Time;

pub fn sweep(server: &Server) -> Result<()> {
    let cutoff = Time(Time::now().0 - whole_millis(server.settings.keep));
    while server.store.remove_finished(cutoff)? {}
    let staging = server.folder.staging();
    each(fs::read_dir(&staging).context(|| staging.display())?, |entry| {
        let entry = entry?;
        if is_expired(server, &entry)? {
            fs::remove_dir_all(entry.path()).context(|| entry.path().display().to_string())?;
        }
        Ok(())
    })
}

/// Whether this is the folder of a job that has been removed. Its age saves asking about most.
fn is_expired(server: &Server, entry: &DirEntry) -> Result<bool> {
    let name = entry.file_name();
    let Some(id) = name.to_str().filter(|name| is_id(name)) else { return Ok(false) };
    let is_old = entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age >= server.settings.keep);
    Ok(is_old && server.store.job(id)?.is_none())
}
