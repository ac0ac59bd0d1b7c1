//! JSON Lines and arrays, plain or as Debezium's change events.

mod debezium;
mod decode;
mod documents;
mod encode;
mod infer;
mod keys;
mod shortcuts;
mod syntax;

use std::sync::Arc;

use leat_core::arrow::datatypes::Fields;

pub use debezium::Debezium;
pub use infer::JsonSample;

use super::notation::Notation;
use super::{Decoder, Encoder, Style};
use crate::options::{Checked, Options};

#[derive(Clone, Copy, Default)]
pub struct Json {
    fails_on_missing_field: bool,
    omits_nulls: bool,
    style: Style,
    pub notation: Notation,
}

impl Json {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        options.allow("json.decode.json-parser.enabled", &["true", "false"])?;
        let fails_on_missing_field = options.flag("json.fail-on-missing-field")?;
        Ok(Self { fails_on_missing_field, ..Self::parse_shared(options, "json")? })
    }

    /// The options of every format that is built on JSON.
    fn parse_shared(options: &mut Options<'_>, format: &'static str) -> Checked<Self> {
        let key = |name: &str| format!("{format}.{name}");
        options.allow(&key("encode.decimal-as-plain-number"), &["true", "false"])?;
        // No map has a null key.
        options.allow(&key("map-null-key.mode"), &["FAIL", "DROP", "LITERAL"])?;
        options.text(&key("map-null-key.literal"));
        let style =
            options.choice(&key("timestamp-format.standard"), &[("SQL", Style::Sql), ("ISO-8601", Style::Iso)])?;
        let omits_nulls = options.flag(&key("encode.ignore-null-fields"))?;
        let notation = Notation::parse(options, format)?;
        Ok(Self { fails_on_missing_field: false, omits_nulls, style: style.unwrap_or_default(), notation })
    }

    pub fn decoder(self, fields: Fields) -> Arc<dyn Decoder> {
        Arc::new(decode::JsonDecoder { fields, json: self })
    }

    pub fn encoder(self, fields: Fields) -> Arc<dyn Encoder> {
        Arc::new(encode::JsonEncoder { fields, json: self })
    }
}
