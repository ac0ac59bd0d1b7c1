//! The part of Confluent's schema registry API that reading and writing take.
//!
//! Only two answers make an error about data: that there is no schema with an id, and a schema that
//! cannot be used. An outage is `Unavailable`, and anything else stops the job.

mod connection;

use std::collections::BTreeSet;

use leat_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::json;

use super::schema::Type;
use crate::options::{Checked, Options};
use connection::{Connection, Refusal};

const NO_SUCH_SUBJECT: u32 = 40401;
const NO_SUCH_SCHEMA: u32 = 40403;
const MAX_REFERENCES: usize = 200;

/// The key of an option, which older scripts spell with `schema-registry.` in it.
pub fn key(options: &mut Options<'_>, name: &str) -> String {
    let older = format!("avro-confluent.schema-registry.{name}");
    if options.text(&older).is_some() { older } else { format!("avro-confluent.{name}") }
}

pub struct Registry {
    connection: Connection,
    /// Whether a writer may add its schema to a subject.
    registers: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Version>>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

impl Registry {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        let registers = options.flag_or("avro-confluent.properties.auto.register.schemas", true)?;
        Ok(Self { connection: Connection::parse(options)?, registers })
    }

    pub fn schema(&self, id: u32) -> Result<Type> {
        match self.connection.call(&["schemas", "ids", &id.to_string()], None)? {
            Ok(entry) => self.with_references(entry),
            Err(Refusal { code: Some(NO_SUCH_SCHEMA), .. }) => Err(Error::data("the registry has no such schema")),
            Err(refusal) => Err(refusal.error),
        }
    }

    /// The latest schema of `subject` or, if there is no such subject, of the only one that has the schema `id`.
    pub fn latest(&self, id: u32, subject: Option<&str>) -> Result<Option<Type>> {
        if let Some(latest) = subject.map(|subject| self.latest_of(subject)).transpose()?.flatten() {
            return Ok(Some(latest));
        }
        let versions: Vec<Version> =
            match self.connection.call(&["schemas", "ids", &id.to_string(), "versions"], None)? {
                Ok(versions) => versions,
                Err(Refusal { is_not_found: true, .. }) => Vec::new(),
                Err(refusal) => return Err(refusal.error),
            };
        match &versions[..] {
            [first, rest @ ..] if rest.iter().all(|other| other.subject == first.subject) => {
                self.latest_of(&first.subject)
            }
            _ => Ok(None),
        }
    }

    /// The id of the schema, which is added to the subject if it is new.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let path = if self.registers { &["subjects", subject, "versions"][..] } else { &["subjects", subject] };
        let registered: Registered =
            self.connection.call(path, Some(&json!({"schema": schema})))?.map_err(|refusal| refusal.error)?;
        Ok(registered.id)
    }

    fn latest_of(&self, subject: &str) -> Result<Option<Type>> {
        match self.connection.call(&["subjects", subject, "versions", "latest"], None)? {
            // It is not the fault of an old record if a later schema cannot be used.
            Ok(entry) => self.with_references(entry).map(Some).map_err(|error| match error.kind() {
                ErrorKind::Data => Error::io(format!("the latest schema of the subject {subject}: {error}")),
                _ => error,
            }),
            Err(Refusal { code: Some(NO_SUCH_SUBJECT), .. }) => Ok(None),
            Err(refusal) => Err(refusal.error),
        }
    }

    fn with_references(&self, entry: Entry) -> Result<Type> {
        if let Some(other) = entry.schema_type.as_ref().filter(|name| *name != "AVRO") {
            return Err(Error::data(format!("it is a {other} schema, not an Avro one")));
        }
        let mut references = Vec::new();
        self.fetch_references(&entry, &mut BTreeSet::new(), &mut references)?;
        Type::parse(&entry.schema, &references)
    }

    /// Each text comes after those that it refers to.
    fn fetch_references(&self, entry: &Entry, seen: &mut BTreeSet<Version>, texts: &mut Vec<String>) -> Result<()> {
        for reference in entry.references.iter().flatten() {
            if seen.len() >= MAX_REFERENCES {
                return Err(Error::data(format!("it refers to over {MAX_REFERENCES} other schemas")));
            }
            if seen.insert(reference.clone()) {
                let path = ["subjects", &reference.subject, "versions", &reference.version.to_string()];
                let entry: Entry = self.connection.call(&path, None)?.map_err(|refusal| refusal.error)?;
                self.fetch_references(&entry, seen, texts)?;
                texts.push(entry.schema);
            }
        }
        Ok(())
    }
}
