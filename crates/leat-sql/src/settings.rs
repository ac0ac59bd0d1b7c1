//! The `SET` statements of a script, which hold for all of it.

use std::time::Duration;

use datafusion_common::Result;
use leat_core::text::parse_duration;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Span;

use crate::error::{Locate, refuse, unknown};
use crate::scalar::Scalars;
use crate::script::{Property, Statement};

const KEYS: [&str; 7] = [
    "execution.checkpointing.interval",
    "execution.runtime-mode",
    "parallelism.default",
    "pipeline.dead-letter-table",
    "pipeline.name",
    "table.exec.state.ttl",
    "table.local-time-zone",
];

/// Flink's keys that change no result. One that ends in a dot stands for all that start with it.
const IGNORED: [&str; 33] = [
    "execution.batch-shuffle-mode",
    "execution.buffer-timeout",
    "execution.buffer-timeout.",
    "execution.checkpointing.aligned-checkpoint-timeout",
    "execution.checkpointing.incremental",
    "execution.checkpointing.max-concurrent-checkpoints",
    "execution.checkpointing.min-pause",
    "execution.checkpointing.mode",
    "execution.checkpointing.timeout",
    "execution.checkpointing.tolerable-failed-checkpoints",
    "execution.checkpointing.unaligned.",
    "jobmanager.",
    "pipeline.auto-watermark-interval",
    "pipeline.max-parallelism",
    "pipeline.object-reuse",
    "pipeline.operator-chaining",
    "pipeline.operator-chaining.",
    "rest.",
    "restart-strategy",
    "restart-strategy.",
    "sql-client.",
    "state.backend",
    "state.backend.",
    "table.dml-sync",
    "table.exec.mini-batch.",
    "table.exec.resource.",
    "table.exec.sink.keyed-shuffle",
    "table.exec.sink.upsert-materialize",
    "table.exec.source.idle-timeout",
    "table.exec.spill-compression.",
    "table.generated-code.",
    "table.optimizer.",
    "taskmanager.",
];

/// Flink's keys that would change results, or where state is kept.
const UNSUPPORTED: [&str; 10] = [
    "execution.checkpointing.dir",
    "execution.savepoint.",
    "execution.state-recovery.",
    "state.checkpoints.",
    "table.exec.emit.",
    "table.exec.legacy-cast-behaviour",
    "table.exec.sink.not-null-enforcer",
    "table.exec.sink.type-length-enforcer",
    "table.exec.source.cdc-events-duplicate",
    "table.sql-dialect",
];

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// Batch if every source is bounded.
    Automatic,
    /// As asked for at this place.
    Batch(Span),
    Streaming,
}

pub(crate) struct Settings {
    pub mode: Mode,
    pub scalars: Scalars,
    pub name: Option<String>,
    pub dead_letter_table: Option<Ident>,
    pub commit_interval: Option<Duration>,
    pub parallelism: Option<usize>,
    pub state_ttl: Option<Duration>,
}

impl Settings {
    pub fn of(statements: &[Statement]) -> Result<Self> {
        let scalars = Scalars::new("UTC").at(Span::empty())?;
        let mut settings = Self {
            mode: Mode::Automatic,
            scalars,
            name: None,
            dead_letter_table: None,
            commit_interval: None,
            parallelism: None,
            state_ttl: None,
        };
        let mut has_query = false;
        for statement in statements {
            match statement {
                Statement::Set(property) if has_query => {
                    let cause = "a script is one job, so SET must come before its first INSERT or query";
                    return Err(refuse(property.key.span, cause));
                }
                Statement::Set(property) => settings.set(property)?,
                Statement::CreateTable(table) => has_query |= table.query.is_some(),
                Statement::CreateView { .. } => {}
                Statement::Insert(_) | Statement::Select(..) => has_query = true,
            }
        }
        Ok(settings)
    }

    fn set(&mut self, Property { key, value }: &Property) -> Result<()> {
        let (text, span) = (value.value.as_str(), value.span);
        let among = |keys: &[&str]| {
            keys.iter().any(|known| *known == key.value || known.ends_with('.') && key.value.starts_with(known))
        };
        match key.value.as_str() {
            "execution.runtime-mode" => {
                self.mode = match text.to_lowercase().as_str() {
                    "automatic" => Mode::Automatic,
                    "batch" => Mode::Batch(span),
                    "streaming" => Mode::Streaming,
                    _ => return Err(refuse(span, "the mode must be 'streaming', 'batch' or 'automatic'")),
                }
            }
            "execution.checkpointing.interval" => match parse_duration(text).at(span)? {
                Duration::ZERO => return Err(refuse(span, "the interval must be greater than zero")),
                interval => self.commit_interval = Some(interval),
            },
            "parallelism.default" => match text.parse() {
                Ok(tasks @ 1..=1024) => self.parallelism = Some(tasks),
                _ => return Err(refuse(span, "the parallelism must be a whole number from 1 to 1024")),
            },
            "pipeline.dead-letter-table" => self.dead_letter_table = Some(value.clone()),
            "pipeline.name" => self.name = Some(text.to_owned()),
            "table.local-time-zone" => self.scalars = Scalars::new(text).at(span)?,
            "table.exec.state.ttl" => {
                self.state_ttl = Some(parse_duration(text).at(span)?).filter(|time| !time.is_zero())
            }
            _ if among(&IGNORED) => {}
            other if among(&UNSUPPORTED) => {
                return Err(refuse(key.span, format!("the setting `{other}` is not supported")));
            }
            other => return Err(refuse(key.span, unknown("setting", other, KEYS))),
        }
        Ok(())
    }
}
