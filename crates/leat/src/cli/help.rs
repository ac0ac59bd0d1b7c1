//! The examples in `leat --help`, and completions for shells.

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

use super::terminal;
use crate::Result;

pub const COMPLETIONS: &str = "completions";

const EXAMPLES: &str = r#"Examples:
  leat run -e "SELECT region, SUM(amount) FROM 'orders.csv' GROUP BY region"
  leat run job.sql          Run a job, or go on from its last commit
  leat status job.sql       See where it stands
  leat help run             See the options and examples of a command"#;

const COMMAND_EXAMPLES: [(&str, &str); 8] = [
    (
        "run",
        r#"leat run -e "SELECT * FROM 'orders.csv' LIMIT 5" --format csv
  leat run job.sql                    Run it, or go on from its last commit
  leat run job.sql --catch-up         Read what is there now, and exit
  leat run job.sql --run 2026-03-02   Run it once for this key, however often it is started
  leat run job.sql --upgrade          Keep the state after an edit"#,
    ),
    (
        "explain",
        r#"leat explain job.sql
  leat explain -e "SELECT * FROM 'orders.csv'"   See the columns that are inferred"#,
    ),
    ("status", "leat status job.sql\n  leat status --state .leat/job --json"),
    ("rejects", "leat rejects job.sql\n  leat rejects job.sql --json > rejects.jsonl"),
    ("suspend", "leat suspend job.sql"),
    ("drain", "leat drain job.sql"),
    ("cancel", "leat cancel job.sql"),
    (
        COMPLETIONS,
        "leat completions bash > ~/.local/share/bash-completion/completions/leat
  leat completions zsh > ~/.zfunc/_leat
  leat completions fish > ~/.config/fish/completions/leat.fish",
    ),
];

/// Adds the examples, and the command that prints completions.
pub fn extend(leat: Command) -> Command {
    let shell = Arg::new("SHELL").required(true).value_parser(value_parser!(Shell));
    let footer = format!("{EXAMPLES}\n\n{}", leat.get_after_help().cloned().unwrap_or_default());
    let leat = leat.subcommand(Command::new(COMPLETIONS).about("Print completions for a shell").arg(shell));
    COMMAND_EXAMPLES.into_iter().fold(leat.after_help(footer), |leat, (name, examples)| {
        leat.mut_subcommand(name, |command| command.after_help(format!("Examples:\n  {examples}")))
    })
}

pub fn print_completions(mut leat: Command, arguments: &ArgMatches) -> Result<()> {
    // Written straight to a closed pipe, it would panic.
    let mut script = Vec::new();
    clap_complete::generate(
        *arguments.get_one::<Shell>("SHELL").expect("it is required"),
        &mut leat,
        "leat",
        &mut script,
    );
    terminal::print(String::from_utf8_lossy(&script).replace('\t', "    ").trim_end())
}
