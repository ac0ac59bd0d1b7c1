//! SQLite, which holds every table and the result of every step of a query.

use rusqlite::{Connection, params_from_iter};

use crate::dialect::Dialect;
use crate::table::{Row, Table};

pub struct Oracle(Connection);

impl Oracle {
    /// Besides the tables it has `numbers`, whose column `n` counts from 0.
    pub fn new(tables: &[Table]) -> Self {
        let oracle = Self(Connection::open_in_memory().unwrap());
        oracle.execute(
            "PRAGMA case_sensitive_like = ON; BEGIN; CREATE TABLE numbers (n INTEGER PRIMARY KEY);
             WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 99) INSERT INTO numbers SELECT n FROM up",
        );
        for table in tables {
            let names: Vec<_> = table.columns().map(|(name, _)| name).collect();
            oracle.execute(&format!("CREATE TABLE {} ({})", table.name, names.join(", ")));
            let insert = format!("INSERT INTO {} VALUES ({})", table.name, vec!["?"; names.len()].join(", "));
            let mut insert = oracle.0.prepare(&insert).unwrap();
            for row in &table.rows {
                insert.execute(params_from_iter(row)).unwrap();
            }
        }
        oracle
    }

    pub fn execute(&self, statements: &str) {
        let statements = Dialect::Sqlite.render(statements);
        self.0.execute_batch(&statements).unwrap_or_else(|error| panic!("SQLite refuses {statements}: {error}"));
    }

    pub fn rows(&self, query: &str) -> Vec<Row> {
        let query = Dialect::Sqlite.render(query);
        let mut statement = self.0.prepare(&query).unwrap_or_else(|error| panic!("SQLite refuses {query}: {error}"));
        let width = statement.column_count();
        let rows = statement.query_map([], |row| (0..width).map(|column| row.get(column)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    }

    pub fn count(&self, query: &str) -> usize {
        match self.rows(&format!("SELECT COUNT(*) FROM ({query})"))[0][0] {
            rusqlite::types::Value::Integer(count) => count as usize,
            _ => unreachable!("a count is an integer"),
        }
    }
}
