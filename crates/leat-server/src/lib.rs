//! The job server and its client: `leat server` and `leat job`.
//!
//! Servers agree only through their database, the `store`. The `api` writes requests there, and a
//! server's `duties` carry them out through its `executor`s, for as long as it holds its `lease`.

mod api;
mod bell;
mod client;
mod counters;
mod duties;
mod executor;
mod folder;
mod job;
mod lease;
mod server;
mod settings;
mod state;
mod store;
mod template;
mod time;
mod urls;

use leat_core::Result;

/// The subcommands that this crate adds to `leat`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Run jobs for a team, behind a REST API and a web console
    Server(settings::Settings),
    /// Submit, watch and cancel jobs on a server
    Job(client::Arguments),
}

impl Command {
    /// Carries it out. A server starts its SQL jobs as `run` subcommands of the present executable.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Server(settings) => server::serve(settings),
            Self::Job(arguments) => client::run(arguments),
        }
    }
}
