//! Digests and text encodings.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use leat_core::text::quoted;
use leat_core::{Error, Result};
use sha2::Digest;

use super::Table;
use crate::scalar::function::{Bound, Call};
use crate::scalar::parameter::{Bytes, Int, Optional, Text};

pub(super) const FUNCTIONS: Table = &[
    ("md5", digest::<md5::Md5>),
    ("sha1", digest::<sha1::Sha1>),
    ("sha224", digest::<sha2::Sha224>),
    ("sha256", digest::<sha2::Sha256>),
    ("sha384", digest::<sha2::Sha384>),
    ("sha512", digest::<sha2::Sha512>),
    ("sha2", |call| match call.literal_integer(1)? {
        Some(224) => digest::<sha2::Sha224>(call),
        Some(256) => digest::<sha2::Sha256>(call),
        Some(384) => digest::<sha2::Sha384>(call),
        Some(512) => digest::<sha2::Sha512>(call),
        _ => Err(Error::invalid("SHA2 takes a string, and a length of 224, 256, 384 or 512")),
    }),
    ("to_base64", |call| call.write(Bytes, |bytes, out| BASE64_STANDARD.encode_string(bytes, out))),
    ("from_base64", |call| {
        call.write(Text, |text, out| {
            let decoded = ANY_PADDING.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            *out = decoded.ok_or_else(|| Error::data(format!("{} is not UTF-8 text in base64", quoted(text))))?;
            Ok(())
        })
    }),
    ("bin", |call| call.write(Int, |value, out| *out = format!("{value:b}"))),
    ("hex", |call| match call.types.first() {
        Some(given) if given.is_integer() => call.write(Int, |value, out| *out = format!("{value:X}")),
        _ => call.write(Bytes, |bytes, out| *out = hex::encode_upper(bytes)),
    }),
    ("unhex", |call| call.bytes(Text, |text| hex::decode(text).ok())),
    ("url_encode", |call| call.write(Text, |text, out| out.extend(form_urlencoded::byte_serialize(text.as_bytes())))),
    ("url_decode", |call| call.write(Text, |text, out| url_decode(text).map(|decoded| *out = decoded))),
];

const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

fn digest<D: Digest + 'static>(call: &Call<'_>) -> Result<Bound> {
    if call.name != "sha2" {
        call.arguments::<1>("one string")?;
    }
    call.write((Bytes, Optional(Int)), |(bytes, _), out| *out = hex::encode(D::digest(bytes)))
}

/// `None` if a `%` has no two hexadecimal digits after it, or the bytes are not UTF-8.
fn url_decode(text: &str) -> Option<String> {
    let spaced = text.replace('+', " ");
    let mut pieces = spaced.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
