//! All that a seed stands for: tables, queries and settings, and the script that they make.

use std::fmt::Write;
use std::path::Path;

use crate::dialect::Dialect;
use crate::dice::Dice;
use crate::oracle::Oracle;
use crate::query::{Generator, Rel, ancestry};
use crate::table::{Format, TICK, Table};

const LARGE_EVERY: u64 = 50;

/// Whether a seed has enough rows to split pages of state, and to fire in several batches.
pub fn is_large(seed: u64) -> bool {
    seed.is_multiple_of(LARGE_EVERY)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Batch,
    /// Streaming, over files that end.
    Streaming,
    /// Streaming, over files that are followed until the job is drained.
    Following,
}

pub struct Case {
    pub seed: u64,
    pub mode: Mode,
    pub is_large: bool,
    pub tables: Vec<Table>,
    pub oracle: Oracle,
    /// The relations to write, each to a sink of its own.
    pub results: Vec<Rel>,
    parallelism: Option<usize>,
    uses_views: bool,
    /// Whether a result that cannot have retractions goes to a sink that would refuse them.
    uses_plain_sinks: bool,
}

impl Case {
    pub fn generate(seed: u64) -> Self {
        let dice = Dice::new(seed);
        let mode = dice.pick(&[Mode::Batch, Mode::Streaming, Mode::Streaming, Mode::Following, Mode::Following]);
        let is_large = is_large(seed);
        // The first origin makes times cross zero.
        let origin = dice.pick(&[-40 * TICK, 1_700_000_000_000]);
        let formats =
            [dice.pick(&[Format::Json, Format::Csv]), dice.pick(&[Format::Json, Format::Csv]), Format::Changelog];
        let table = |(number, format)| {
            let len = match dice.int(0..=19) {
                _ if is_large && number != 1 => dice.count(12_000..=20_000),
                0 => dice.count(0..=1),
                1 | 2 => dice.count(300..=1200),
                _ => dice.count(5..=120),
            };
            Table::generate(&dice, format!("t{number}"), format, len, origin, mode == Mode::Batch)
        };
        let tables: Vec<_> = formats.into_iter().enumerate().map(table).collect();
        let oracle = Oracle::new(&tables);
        let generator = Generator::new(&dice, &oracle, &tables, mode != Mode::Following, origin);
        let last = generator.relation(dice.count(1..=if is_large { 2 } else { 4 }), false);
        // The steps that are also written are shared, and keep all their columns.
        let steps = ancestry(&last.step.inputs);
        let mut results = dice.some(steps.iter().filter(|relation| !relation.step.sql.is_empty()), 0..=1);
        results.push(last);
        if is_large {
            let turn = 2 * (seed / LARGE_EVERY) as usize;
            results.extend((turn..turn + 2).filter_map(|turn| generator.in_turn(turn)));
        }
        let parallelism = dice.pick(&[None, Some(1), Some(1), Some(2), Some(3), Some(5)]);
        let (uses_views, uses_plain_sinks) = (dice.percent(50), dice.percent(30));
        Self { seed, mode, is_large, tables, oracle, results, parallelism, uses_views, uses_plain_sinks }
    }

    /// The tables that `results` read.
    pub fn inputs(&self, results: &[Rel]) -> Vec<&Table> {
        let used = ancestry(results);
        self.tables.iter().filter(|table| used.iter().any(|relation| relation.name == table.name)).collect()
    }

    pub fn may_retract(&self, result: &Rel) -> bool {
        self.mode != Mode::Batch && !result.step.append_only
    }

    /// Each table and each result has a folder of its name in `folder`.
    pub fn script(&self, results: &[Rel], folder: &Path) -> String {
        let files = |name: &str, format: Format| {
            format!(
                "'connector' = 'filesystem', 'path' = '{}', 'format' = '{}'",
                folder.join(name).display(),
                format.name()
            )
        };
        let mut script = String::new();
        let mut add = |statement: String| writeln!(script, "{};", Dialect::Leat.render(&statement)).unwrap();
        if self.mode == Mode::Streaming {
            add("SET 'execution.runtime-mode' = 'streaming'".to_owned());
        }
        if let Some(tasks) = self.parallelism {
            add(format!("SET 'parallelism.default' = '{tasks}'"));
        }
        let follow = if self.mode == Mode::Following { ", 'source.monitor-interval' = '1 ms'" } else { "" };
        for table in self.inputs(results) {
            add(format!(
                "CREATE TABLE {} ({}) WITH ({}{follow})",
                table.name,
                table.schema(),
                files(&table.name, table.format)
            ));
        }
        let steps_before = |results: &[Rel]| {
            let inputs: Vec<_> = results.iter().flat_map(|result| result.step.inputs.clone()).collect();
            ancestry(&inputs).into_iter().filter(|relation| !relation.step.sql.is_empty())
        };
        for view in steps_before(results).filter(|_| self.uses_views) {
            add(format!("CREATE VIEW {} AS {}", view.name, view.step.sql));
        }
        let mut inserts = String::new();
        for result in results {
            let columns =
                result.step.columns.iter().map(|column| format!("{} {}", column.sql, column.ty.declaration()));
            let format =
                if self.uses_plain_sinks && !self.may_retract(result) { Format::Json } else { Format::Changelog };
            let (columns, options) = (columns.collect::<Vec<_>>().join(", "), files(&result.name, format));
            add(format!("CREATE TABLE out_{} ({columns}) WITH ({options})", result.name));
            let steps = steps_before(std::slice::from_ref(result)).filter(|_| !self.uses_views);
            let steps: Vec<_> =
                steps.map(|relation| format!("{} AS ({})\n", relation.name, relation.step.sql)).collect();
            let with = if steps.is_empty() { String::new() } else { format!("WITH {}", steps.join(", ")) };
            inserts += &format!("INSERT INTO out_{}\n{with}{};\n", result.name, result.step.sql);
        }
        add(format!("EXECUTE STATEMENT SET BEGIN\n{inserts}END"));
        script
    }
}
