//! Takes a table's format, options and columns from its files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use leat_core::arrow::datatypes::{DataType, Field, Fields};
use leat_core::{Context, Error, Result};
use percent_encoding::percent_decode_str;

use super::listing::is_glob;
use super::read::{Compression, Sampler};
use super::{Files, parse_path};
use crate::format::csv::{Csv, loosely};
use crate::format::infer::{CsvSample, Findings, Tally, sql_type};
use crate::format::json::{Json, JsonSample};
use crate::format::notation::Notation;
use crate::format::{Syntax, find_field, without_byte_order_mark};
use crate::options::Options;
use crate::{Inferred, Table};

const MAX_COLUMNS: usize = 10_000;

const EXTENSIONS: [(&str, &str); 7] = [
    ("csv", "csv"),
    ("tsv", "csv"),
    ("json", "json"),
    ("jsonl", "json"),
    ("ndjson", "json"),
    ("parquet", "parquet"),
    ("avro", "avro"),
];

/// The format that a table's options, its first file's name or else that file's first byte point to.
pub fn infer_format(options: &BTreeMap<String, String>) -> Result<&'static str> {
    let is_configured =
        |format: &&str| options.keys().any(|key| key.split_once('.').is_some_and(|(of, _)| of == *format));
    if let Some(format) = EXTENSIONS.into_iter().map(|(_, format)| format).find(is_configured) {
        return Ok(format);
    }
    let path = options.get("path").ok_or_else(|| Error::invalid("the option 'path' is required"))?;
    let sampler = Sampler::new(&parse_path(path).map_err(Error::invalid)?, false, 1)?;
    let name = Compression::of(sampler.name()).map_or(sampler.name(), |(_, stem)| stem);
    let extension = Path::new(name).extension().unwrap_or_default();
    if let Some((_, format)) = EXTENSIONS.into_iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)) {
        return Ok(format);
    }
    let (bytes, _) = sampler.first_bytes()?;
    Ok(match without_byte_order_mark(&bytes).trim_ascii_start() {
        [b'P', b'A', b'R', b'1', 0x15, ..] => "parquet",
        [b'{' | b'[', ..] => "json",
        _ => "csv",
    })
}

impl Files {
    /// See [`Table::infer`].
    pub fn infer(self, table: &Table, zone: Arc<str>, spellings: &[String]) -> Result<Inferred> {
        let mut sampler = Sampler::new(&self.path, self.monitor_interval.is_some(), self.sample_bytes)?;
        sampler.encoding = self.encoding;
        let mut findings = Findings { options: table.options.clone(), remarks: Vec::new(), zone };
        let mut fields = match &self.format.syntax {
            Syntax::Csv(csv) => respelt(self.csv_fields(csv, &sampler, &mut findings)?, spellings),
            Syntax::Json(json) => self.json_fields(*json, &sampler, &mut findings)?,
            Syntax::Parquet(_) => merged(sampler.parquet_fields()?, &findings.zone),
            _ => return Err(Error::invalid(format!("a table of {} needs its columns listed", self.format.name))),
        };
        if fields.is_empty() {
            return Err(Error::data(format!("{} has no columns to infer", sampler.name())));
        }
        let partitions = self.partition_fields(&sampler, &fields, &mut findings);
        let partitioned_by = partitions.iter().map(|field| field.name().clone()).collect();
        fields.extend(partitions);
        Ok(Inferred { fields, partitioned_by, options: findings.options, remarks: findings.remarks })
    }

    fn csv_fields(&self, csv: &Csv, sampler: &Sampler, findings: &mut Findings) -> Result<Vec<Field>> {
        let head = sampler.head("csv")?;
        let names = csv.sniff(&head.text, head.is_all, findings).context(|| sampler.name())?;
        if names.len() > MAX_COLUMNS {
            return Err(Error::data(format!(
                "{} has over {MAX_COLUMNS} columns; declare those that you need",
                sampler.name()
            )));
        }
        findings.set("csv.strict-types", "true");
        let csv = Csv::parse(&mut Options::new(&findings.options)).map_err(|error| Error::invalid(error.message))?;

        let strings: Fields = names.iter().map(|name| Field::new(name, DataType::Utf8View, true)).collect();
        let (notation, mut sample) = (csv.notation, CsvSample::new(names));
        sampler.rows(csv.decoder(&strings, strings.clone())?, "csv", self.format.keeps_bad_rows, |rows, _| {
            sample.add(&rows.columns);
            Ok(())
        })?;
        sample.fields(notation, findings).context(|| sampler.name())
    }

    fn json_fields(&self, json: Json, sampler: &Sampler, findings: &mut Findings) -> Result<Vec<Field>> {
        let mut sample = JsonSample::default();
        sampler.rows(json.decoder(Fields::empty()), "json", self.format.keeps_bad_rows, |rows, records| {
            rows.offsets.iter().try_for_each(|&offset| sample.add(&records.describe(offset)?.1))
        })?;
        findings.set("json.strict-types", "true");
        sample.fields(json.notation, findings).context(|| sampler.name())
    }

    /// The columns that folders such as `day=2026-03-01`, below the table's path, give to every file.
    fn partition_fields(&self, sampler: &Sampler, stored: &[Field], findings: &mut Findings) -> Vec<Field> {
        let depth = self.path.ancestors().find(|path| !is_glob(path)).map_or(0, |root| root.iter().count());
        let pairs = |path: &'_ str| -> Vec<(String, String)> {
            let folders = Path::new(path).parent().into_iter().flatten().skip(depth);
            let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
            pairs.map(|(key, value)| (percent_decode_str(key).decode_utf8_lossy().into(), value.to_owned())).collect()
        };
        let files: Vec<_> = sampler.paths().map(pairs).collect();
        let mut fields: Vec<Field> = Vec::new();
        for (name, _) in files.first().into_iter().flatten() {
            let values = files.iter().map(|pairs| pairs.iter().rfind(|(key, _)| key == name).map(|(_, value)| value));
            let is_new = !stored.iter().chain(&fields).any(|field| field.name() == name);
            let Some(values) = values.collect::<Option<Vec<_>>>().filter(|_| is_new) else { continue };
            let mut tally = Tally::default();
            let values = values.into_iter().filter(|value| !self.partitioning.means_null(value));
            values.for_each(|value| tally.add(&percent_decode_str(value).decode_utf8_lossy()));
            fields.push(Field::new(name, findings.data_type(name, &tally, &Notation::default()), true));
        }
        fields
    }
}

/// A header is matched whatever its case and spacing, so a column can have the name that the script calls it by.
fn respelt(mut fields: Vec<Field>, spellings: &[String]) -> Vec<Field> {
    let mut by_name: BTreeMap<String, Vec<&mut Field>> = BTreeMap::new();
    fields.iter_mut().for_each(|field| by_name.entry(loosely(field.name())).or_default().push(field));
    for spelling in spellings {
        if let Some([field]) = by_name.get_mut(&loosely(spelling)).map(Vec::as_mut_slice)
            && !spellings.contains(field.name())
        {
            field.set_name(spelling);
        }
    }
    fields
}

/// The columns of all the files, each with the type that it first has.
fn merged(files: Vec<Fields>, zone: &Arc<str>) -> Vec<Field> {
    let mut merged = Fields::empty();
    for fields in files {
        let new = fields.iter().filter(|field| find_field(&merged, field.name()).is_none());
        let new: Vec<_> =
            new.map(|field| Field::new(field.name(), sql_type(field.data_type(), zone), true).into()).collect();
        merged = merged.iter().cloned().chain(new).collect();
    }
    merged.iter().map(|field| Field::clone(field)).collect()
}
