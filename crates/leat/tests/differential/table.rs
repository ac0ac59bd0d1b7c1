//! Input tables: their rows, and the lines of their files.

use rusqlite::types::Value;
use serde_json::{Value as Json, json};

use crate::dice::Dice;
use crate::types::Type;

/// Times and spans of time are mostly multiples of this, so that rows often fall on boundaries.
pub const TICK: i64 = 250;

pub const WORDS: [&str; 8] =
    ["", "a", "ab", "B", "été", "with, a comma", "longer than an inline string", "longer than an inline string, too"];

/// `ts` has the watermark, and `due` has none. A CSV table lacks `tags`.
const COLUMNS: [(&str, Type, &str); 10] = [
    ("id", Type::Int, "BIGINT"),
    ("ts", Type::Time, "TIMESTAMP(3)"),
    ("k", Type::Int, "INT"),
    ("v", Type::Int, "BIGINT"),
    ("s", Type::Text, "STRING"),
    ("price", Type::Money, "DECIMAL(8, 2)"),
    ("x", Type::Float, "DOUBLE"),
    ("ok", Type::Bool, "BOOLEAN"),
    ("due", Type::Time, "TIMESTAMP(3)"),
    ("tags", Type::List, "ARRAY<BIGINT>"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Csv,
    Changelog,
}

pub type Row = Vec<Value>;

pub struct Table {
    pub name: String,
    pub format: Format,
    pub files: usize,
    /// Each line with the number of its file. In this order no row is behind the watermark, whichever
    /// files have adopted it, unless the table was made for batch mode.
    pub lines: Vec<(usize, String)>,
    /// The rows that are left at the end.
    pub rows: Vec<Row>,
    delay: i64,
    has_key: bool,
}

/// How a table's values are spread.
struct Spread<'a> {
    dice: &'a Dice,
    nulls: i64,
    hot: i64,
    keys: i64,
    disorder: i64,
    /// The chance that time moves from one row to the next.
    pace: i64,
    clock: i64,
}

impl Table {
    pub fn generate(dice: &Dice, name: String, format: Format, len: usize, origin: i64, unsorted: bool) -> Self {
        let (delay, files) = (TICK * dice.pick(&[0, 1, 4, 20]), dice.pick(&[1, 1, 2, 3, 4, 5]));
        let has_key = format == Format::Changelog && dice.percent(50);
        let mut table = Self { name, format, files, lines: vec![], rows: vec![], delay, has_key };
        let mut spread = Spread {
            dice,
            nulls: dice.pick(&[0, 5, 15, 40]),
            hot: dice.pick(&[0, 30, 70]),
            keys: dice.pick(&[2, 6, 3 + len as i64 / 4]),
            disorder: if unsorted { delay + 40 * TICK } else { delay },
            pace: if len > 500 { dice.pick(&[1, 10, 50]) } else { dice.pick(&[30, 60, 90]) },
            clock: origin,
        };
        for id in 0..len as i64 {
            let mut row = spread.row(id);
            row.truncate(table.columns().count());
            if format == Format::Changelog && !table.rows.is_empty() && dice.percent(45) {
                table.change(dice, row);
            } else if !has_key && !table.rows.is_empty() && dice.percent(8) && table.last_is_on_time(&spread) {
                table.insert(table.rows[table.rows.len() - 1].clone());
            } else {
                table.insert(row);
            }
        }
        table
    }

    pub fn columns(&self) -> impl Iterator<Item = (&'static str, Type)> {
        self.declared().iter().map(|&(name, ty, _)| (name, ty))
    }

    /// What stands between the brackets of its `CREATE TABLE`.
    pub fn schema(&self) -> String {
        let mut parts: Vec<_> = self.declared().iter().map(|(name, _, ty)| format!("{name} {ty}")).collect();
        if self.format != Format::Changelog {
            parts.push(format!(
                "pt AS PROCTIME(), WATERMARK FOR ts AS ts - INTERVAL '{}' SECOND",
                self.delay as f64 / 1e3
            ));
        }
        parts.extend(self.has_key.then(|| "PRIMARY KEY (id) NOT ENFORCED".to_owned()));
        parts.join(", ")
    }

    fn declared(&self) -> &'static [(&'static str, Type, &'static str)] {
        &COLUMNS[..COLUMNS.len() - usize::from(self.format == Format::Csv)]
    }

    fn last_is_on_time(&self, spread: &Spread) -> bool {
        matches!(self.rows[self.rows.len() - 1][1], Value::Integer(time) if time >= spread.clock - spread.disorder)
    }

    fn insert(&mut self, row: Row) {
        let line = match self.format {
            Format::Json => self.object(&row),
            Format::Changelog => json!({"before": null, "after": self.object(&row), "op": "c"}),
            Format::Csv => return self.insert_csv(row),
        };
        self.lines.push((self.file_of(&row), line.to_string()));
        self.rows.push(row);
    }

    fn insert_csv(&mut self, row: Row) {
        let field = |((_, ty), value): ((_, Type), _)| match ty.to_json(value) {
            Json::Null => String::new(),
            other => other.to_string(),
        };
        self.lines.push((self.file_of(&row), self.columns().zip(&row).map(field).collect::<Vec<_>>().join(",")));
        self.rows.push(row);
    }

    /// Deletes a row, or gives it some of the values of `fresh`.
    fn change(&mut self, dice: &Dice, fresh: Row) {
        let before = self.rows.swap_remove(dice.count(0..=self.rows.len() - 1));
        let line = if dice.percent(40) {
            json!({"before": self.object(&before), "after": null, "op": "d"})
        } else {
            let mixed =
                before.iter().zip(fresh).skip(1).map(|(old, new)| if dice.percent(40) { new } else { old.clone() });
            let after: Row = std::iter::once(before[0].clone()).chain(mixed).collect();
            let line = json!({"before": self.object(&before), "after": self.object(&after), "op": "u"});
            self.rows.push(after);
            line
        };
        self.lines.push((self.file_of(&before), line.to_string()));
    }

    /// All changes of a row are in one file. Some files get long runs of rows, and others few.
    fn file_of(&self, row: &Row) -> usize {
        let Value::Integer(id) = row[0] else { unreachable!("every row has an id") };
        (id * id / 7 + id / 16) as usize % (self.files + 2) % self.files
    }

    fn object(&self, row: &Row) -> Json {
        Json::Object(self.columns().zip(row).map(|((name, ty), value)| (name.to_owned(), ty.to_json(value))).collect())
    }
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Changelog => "debezium-json",
        }
    }
}

impl Spread<'_> {
    fn row(&mut self, id: i64) -> Row {
        let dice = self.dice;
        if dice.percent(self.pace) {
            self.clock += TICK * if dice.percent(5) { dice.int(8..=40) } else { dice.int(1..=4) };
        }
        let jitter = dice.pick(&[0, 0, 0, 0, 1, -1]);
        // Many rows come as late as they may, right on the watermark.
        let behind = if dice.percent(25) { self.disorder } else { TICK * dice.int(-2..=self.disorder / TICK) + jitter };
        let behind = behind.clamp(0, self.disorder);
        let text = if dice.percent(3) { "long ".repeat(dice.count(20..=70)) } else { dice.pick(&WORDS).to_owned() };
        let tags: Vec<_> = (0..dice.int(0..=3)).map(|_| (!dice.percent(self.nulls)).then(|| dice.int(0..=5))).collect();
        let nullable = [
            Value::Integer(if dice.percent(self.hot) { 1 } else { dice.int(0..=self.keys) }),
            Value::Integer(dice.int(-5..=20)),
            Value::Text(text),
            Value::Integer(dice.int(-10..=30) * 35),
            Value::Real(dice.int(-20..=40) as f64 / 4.0),
            Value::Integer(dice.int(0..=1)),
            Value::Integer(self.clock + TICK * dice.int(-20..=20)),
            Value::Text(json!(tags).to_string()),
        ];
        let nullable = nullable.map(|value| if dice.percent(self.nulls) { Value::Null } else { value });
        [Value::Integer(id), Value::Integer(self.clock - behind)].into_iter().chain(nullable).collect()
    }
}
