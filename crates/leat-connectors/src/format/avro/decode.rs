//! Decodes records of one schema, and finds the bad ones among them.

use std::ops::Range;

use arrow_avro::errors::AvroError;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use leat_core::arrow::array::{Array, RecordBatch, StructArray, UInt32Array, new_empty_array};
use leat_core::arrow::compute::{concat, take};
use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::{Context, Error, Result};

use super::resolve::{Resolver, shares_a_field};
use super::schema::Type;
use crate::format::{Fault, Rows, conform};

/// The columns that are read from a table.
#[derive(Clone)]
pub struct Columns {
    pub stored: Fields,
    pub wanted: Fields,
}

impl Columns {
    /// The writer's schema as that of a row. Keys are often bare strings or numbers.
    pub fn as_row(&self, schema: Type) -> Result<Type> {
        match (&schema, &self.stored[..]) {
            (Type::Record { .. }, _) => Ok(schema),
            (_, [only]) => Ok(schema.into_record(only.name())),
            _ => Err(Error::data("it is not a record, so it can fill only one column")),
        }
    }

    /// Whether a newer schema could have names or defaults that matter to records of this one.
    pub fn need_more_than(&self, writer: &Type) -> bool {
        let mut resolver = Resolver::default();
        resolver.reader(writer, &DataType::Struct(self.wanted.clone()), None);
        resolver.lacks_fields
    }

    /// Puts rows that were decoded apart in the order of their records.
    pub fn merge(&self, mut parts: Vec<Rows>) -> Result<Rows> {
        let mut faults: Vec<_> = parts.iter_mut().flat_map(|part| std::mem::take(&mut part.faults)).collect();
        faults.sort_by_key(|fault| fault.record);
        parts.retain(|part| !part.offsets.is_empty());
        let mut offsets: Vec<u32> = parts.iter().flat_map(|part| &part.offsets).copied().collect();
        let order = (!offsets.is_sorted()).then(|| {
            let mut order: Vec<u32> = (0..offsets.len() as u32).collect();
            order.sort_by_key(|&row| offsets[row as usize]);
            offsets.sort();
            UInt32Array::from(order)
        });
        let columns = self.wanted.iter().enumerate().map(|(index, field)| {
            let pieces: Vec<&dyn Array> = parts.iter().map(|part| &*part.columns[index]).collect();
            match &order {
                _ if pieces.is_empty() => Ok(new_empty_array(field.data_type())),
                Some(order) => take(&concat(&pieces)?, order, None),
                None => concat(&pieces),
            }
        });
        Ok(Rows { columns: columns.collect::<Result<_, _>>()?, offsets, weights: None, faults })
    }
}

/// A record's bytes, with the number by which [`Rows`] refer to it.
pub type Datum<'a> = (u32, &'a [u8]);

pub struct DatumDecoder {
    writer: SchemaStore,
    reader: AvroSchema,
    columns: Columns,
}

impl DatumDecoder {
    /// `writer` is a record. A failure is about the data.
    pub fn new(writer: &Type, newer: Option<&Type>, columns: &Columns) -> Result<Self> {
        if !shares_a_field(writer, &columns.stored, newer) {
            let fields = if let Type::Record { fields, .. } = writer { &fields[..] } else { &[] };
            let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
            return Err(Error::data(format!("it has none of the table's columns, but {}", names.join(", "))));
        }
        let reader = Resolver::default().reader(writer, &DataType::Struct(columns.wanted.clone()), newer);
        let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        store.set(Fingerprint::Id(0), AvroSchema::new(writer.to_json().to_string()))?;
        let reader = AvroSchema::new(reader.to_json().to_string());
        let decoder = Self { writer: store, reader, columns: columns.clone() };
        let no_rows = StructArray::from(RecordBatch::new_empty(decoder.start()?.schema()));
        conform(&no_rows, &columns.wanted).map_err(Error::data)?;
        Ok(decoder)
    }

    /// Decodes records whose bounds are known.
    pub fn decode(&self, datums: &[Datum<'_>]) -> Result<Rows> {
        let (mut parts, mut pending) = (Vec::new(), vec![datums]);
        while let Some(some) = pending.pop() {
            // After a failure the library's decoder holds half a row, so each attempt has its own.
            let mut decoder = self.start()?;
            let unread = some.iter().enumerate().find_map(|(at, datum)| Some((at, read(&mut decoder, datum.1).err()?)));
            if let Some((at, error)) = unread {
                parts.push(fault(some[at].0, error));
                pending.extend([&some[at + 1..], &some[..at]].into_iter().filter(|rest| !rest.is_empty()));
                continue;
            }
            match (self.finish(decoder, some), some) {
                (Ok(rows), _) => parts.push(rows),
                (Err(error), [only]) => parts.push(fault(only.0, error)),
                (Err(_), _) => pending.extend([&some[some.len() / 2..], &some[..some.len() / 2]]),
            }
        }
        self.columns.merge(parts)
    }

    /// Decodes blocks that each hold so many records back to back, and says where each record is.
    /// A record that cannot be read to its end hides those after it, and so is an error.
    pub fn decode_blocks(&self, blocks: &[(usize, Range<usize>)], bytes: &[u8]) -> Result<(Rows, Vec<Range<usize>>)> {
        let (mut decoder, mut places) = (self.start()?, Vec::new());
        for (count, block) in blocks {
            let mut start = block.start;
            for _ in 0..*count {
                let len = decoder.decode(&bytes[start..block.end]).map_err(cause).context(|| "a block is damaged")?;
                places.push(start..start + len);
                start += len;
            }
            if start < block.end {
                return Err(Error::data("a block is damaged: it has bytes after its last record"));
            }
        }
        let datums: Vec<_> = (0..).zip(places.iter().map(|place| &bytes[place.clone()])).collect();
        Ok((self.finish(decoder, &datums).or_else(|_| self.decode(&datums))?, places))
    }

    fn start(&self) -> Result<Decoder> {
        ReaderBuilder::new()
            .with_decoder_mode(DecoderMode::UnframedDatum)
            .with_batch_size(usize::MAX)
            .with_utf8_view(true)
            .with_writer_schema_store(self.writer.clone())
            .with_reader_schema(self.reader.clone())
            .build_decoder()
            .map_err(Error::data)
    }

    fn finish(&self, mut decoder: Decoder, datums: &[Datum<'_>]) -> Result<Rows> {
        let Some(rows) = decoder.flush().map_err(cause)? else { return self.columns.merge(Vec::new()) };
        let columns = conform(&rows.into(), &self.columns.wanted)?;
        Ok(Rows { columns, offsets: datums.iter().map(|datum| datum.0).collect(), ..Rows::default() })
    }
}

/// The result of decoding one bad record.
pub fn fault(record: u32, reason: impl ToString) -> Rows {
    Rows { faults: vec![Fault { record: record as usize, at: None, reason: reason.to_string() }], ..Rows::default() }
}

fn read(decoder: &mut Decoder, datum: &[u8]) -> Result<()> {
    let len = decoder.decode(datum).map_err(cause).context(|| "it does not fit its Avro schema")?;
    match datum.len() - len {
        0 => Ok(()),
        left => Err(Error::data(format!("it does not fit its Avro schema: {left} bytes are left over"))),
    }
}

fn cause(error: AvroError) -> Error {
    match error {
        AvroError::EOF(_) => Error::data("it ends too soon"),
        AvroError::ParseError(cause) => Error::data(cause),
        other if other.to_string().contains("UTF-8") => Error::data("a string is not UTF-8"),
        other => Error::data(other),
    }
}
