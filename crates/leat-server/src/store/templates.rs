//! Templates, by name.

use leat_core::Result;

use super::Store;
use super::database::json;
use crate::template::Template;

impl Store {
    /// Adds or replaces a template. Returns false if it is new, and there are `limit` others.
    pub fn put_template(&self, template: &Template, limit: u32) -> Result<bool> {
        self.database.change(
            "INSERT INTO leat_server_templates SELECT $1, $2
             WHERE (SELECT COUNT(*) FROM leat_server_templates WHERE name <> $1) < $3
             ON CONFLICT (name) DO UPDATE SET template = excluded.template",
            &[template.name.as_str().into(), json(template)?, i64::from(limit).into()],
        )
    }

    pub fn template(&self, name: &str) -> Result<Option<Template>> {
        let sql = "SELECT template FROM leat_server_templates WHERE name = $1";
        self.database.find(sql, &[name.into()], |row| row.json(0))
    }

    /// The templates whose names come after `name`, in the database's order.
    pub fn templates_after(&self, name: &str, limit: u32) -> Result<Vec<Template>> {
        let sql = "SELECT template FROM leat_server_templates WHERE name > $1 ORDER BY name LIMIT $2";
        self.database.query(sql, &[name.into(), i64::from(limit).into()])?.iter().map(|row| row.json(0)).collect()
    }

    /// Returns whether there was one.
    pub fn delete_template(&self, name: &str) -> Result<bool> {
        self.database.change("DELETE FROM leat_server_templates WHERE name = $1", &[name.into()])
    }
}
