//! The flags that say where a job's state is.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::{Error, Result, State, Store};

#[derive(Args, Clone)]
pub struct Whereabouts {
    /// Where durable state is kept: a folder, or s3://BUCKET/PREFIX [default: .leat/JOB; none if the script writes no table]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// What workers agree through: zk://HOST:PORT/PATH or postgres://… [default: SQLite in the state folder]
    #[arg(long, value_name = "URL", env = "LEAT_COORDINATOR", hide_env_values = true)]
    pub coordinator: Option<String>,
}

impl Whereabouts {
    /// The state that the flags make of a job's `own`.
    pub fn state(&self, job: &str, own: Option<State>) -> Result<Option<State>> {
        let coordinator =
            self.coordinator.clone().filter(|url| !url.is_empty()).or_else(|| own.as_ref()?.coordinator.clone());
        let state = match self.state.as_ref().map(|path| (path, path.to_str().filter(|url| url.starts_with("s3://")))) {
            None => own,
            Some((folder, None)) => Some(folder.into()),
            Some(_) if coordinator.is_none() => {
                return Err(Error::invalid(
                    "state in S3 needs a coordinator that all workers reach; give one with --coordinator",
                ));
            }
            Some((_, Some(url))) => Some(State { store: Some(Store::s3(url)?), ..default_state(job).into() }),
        };
        Ok(state.map(|state| State { coordinator, ..state }))
    }

    /// The flags that lead to `state`, with no secret.
    pub fn flags(&self, state: &State) -> String {
        let coordinator = if state.coordinator.is_some() { " --coordinator …" } else { "" };
        format!("--state {}{coordinator}", self.state.as_ref().unwrap_or(&state.folder).display())
    }
}

/// `.leat/NAME`, with whatever could lead out of that folder written as `%XX`.
pub fn default_state(name: &str) -> PathBuf {
    let escape = |(at, letter): (usize, char)| match letter {
        '/' | '\\' | '%' | '\0'..' ' => format!("%{:02X}", u32::from(letter)),
        '.' if at == 0 => "%2E".to_owned(),
        _ => letter.to_string(),
    };
    Path::new(".leat").join(name.char_indices().map(escape).collect::<String>())
}
