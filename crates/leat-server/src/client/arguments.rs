//! The command line of `leat job`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use url::Url;

use crate::job::Status;
use crate::settings::DEFAULT_LISTEN;

/// The arguments of `leat job`.
#[derive(Args)]
pub struct Arguments {
    /// Any of the servers
    #[arg(long, global = true, value_name = "URL", env = "LEAT_SERVER", value_parser = server)]
    #[arg(default_value = format!("http://{DEFAULT_LISTEN}"))]
    pub(super) server: Url,
    /// The server's token, unless LEAT_TOKEN is set [default for loopback: that of a server in this folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) token_file: Option<PathBuf>,
    #[command(subcommand)]
    pub(super) action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Submit a job, and print its id
    Submit(Submit),
    /// List jobs, newest first
    List {
        /// Only those with this status
        #[arg(long)]
        status: Option<Status>,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a job
    Show {
        id: String,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print what a job has written to standard output and standard error
    Logs {
        id: String,
        /// Go on until the job has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for a job's end, and exit with 1 unless it succeeded
    Wait { id: String },
    /// Cancel a job, and print its status
    Cancel { id: String },
    /// Manage templates
    #[command(subcommand)]
    Template(TemplateAction),
}

#[derive(Args)]
#[group(skip)]
#[command(group(ArgGroup::new("what").args(["script", "sql", "template", "track"]).required(true)))]
pub struct Submit {
    /// The job's script, or - for standard input
    #[arg(value_name = "JOB.sql")]
    pub script: Option<PathBuf>,
    /// The script itself
    #[arg(short = 'e', long = "execute", value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Option<String>,
    /// Run this template
    #[arg(long, value_name = "NAME")]
    pub template: Option<String>,
    /// A value for one of the template's parameters
    #[arg(short, long = "parameter", value_name = "NAME=VALUE", value_parser = parameter)]
    pub parameters: Vec<(String, String)>,
    /// Track the run with this state, whose workers are started elsewhere
    #[arg(long, value_name = "DIR|s3://…")]
    pub track: Option<String>,
    /// The tracked run's coordinator
    #[arg(long, value_name = "URL", env = "LEAT_COORDINATOR", hide_env_values = true)]
    pub coordinator: Option<String>,
    /// The job's name [default: the script's or the template's]
    #[arg(long)]
    pub name: Option<String>,
    /// An idempotency key: the same request with the same key gives the same job
    #[arg(long)]
    pub key: Option<String>,
    /// Wait for the job's end, and exit with 1 unless it succeeded
    #[arg(long)]
    pub wait: bool,
}

#[derive(Subcommand)]
pub enum TemplateAction {
    /// Register or replace a template
    Put {
        name: String,
        /// The template, or - for standard input
        #[arg(value_name = "FILE.json")]
        file: PathBuf,
    },
    /// List the templates
    List,
    /// Print a template
    Show { name: String },
    /// Delete a template. Jobs that were made from it go on
    Delete { name: String },
}

fn server(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("it must be a URL such as http://HOST:PORT")
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it has no `=`")
}
