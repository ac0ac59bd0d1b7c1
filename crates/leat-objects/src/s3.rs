//! Opens `s3://bucket/prefix`.

use leat_core::{Context, Error, Result};
use object_store::path::Path;

use crate::Store;

/// The parts of `s3://bucket/key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct S3Url<'a> {
    /// The bucket's name.
    pub bucket: &'a str,
    /// A file or folder in it, with no slash at either end. It is taken as it is written, with no `%` escapes.
    pub key: &'a str,
}

impl<'a> S3Url<'a> {
    /// `None` if it does not start with `s3://`. An error does not quote the text, which may hold keys.
    pub fn parse(text: &'a str) -> Result<Option<Self>> {
        let Some(rest) = text.strip_prefix("s3://") else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !bucket.chars().all(is_allowed) {
            return Err(Error::invalid(
                "a bucket's name must follow s3://; the endpoint and keys go in the AWS_* environment variables",
            ));
        }
        if key.starts_with('/') || Path::parse(key).is_err() {
            return Err(Error::invalid("an S3 path cannot have a control character, or an empty, '.' or '..' part"));
        }
        Ok(Some(Self { bucket, key: key.trim_end_matches('/') }))
    }
}

impl Store {
    /// The store at `s3://bucket/prefix`, as the `AWS_*` environment variables describe it. This
    /// takes the `s3` feature.
    pub fn s3(url: &str) -> Result<Self> {
        let variables = std::env::vars_os();
        Self::s3_with(url, variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())))
    }

    /// As [`s3`](Self::s3), with these variables in place of the environment.
    pub fn s3_with(url: &str, variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self> {
        let parts = S3Url::parse(url)?.ok_or_else(|| Error::invalid("an S3 URL starts with s3://"))?;
        let variables = variables.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().into()));
        let objects = client::open(parts, variables.collect()).context(|| format!("cannot open {url}"))?;
        Ok(Self::new(objects, url.trim_end_matches('/')))
    }
}

#[cfg(not(feature = "s3"))]
mod client {
    use std::sync::Arc;

    use leat_core::{Error, Result};
    use object_store::ObjectStore;

    pub fn open(_: super::S3Url<'_>, _: Vec<(String, String)>) -> Result<Arc<dyn ObjectStore>> {
        Err(Error::invalid("leat was built without its `s3` feature"))
    }
}

#[cfg(feature = "s3")]
mod client {
    use std::sync::Arc;

    use leat_core::{Error, Result};
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
    use object_store::path::Path;
    use object_store::prefix::PrefixStore;
    use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
    use url::Url;

    use crate::failure::cause;

    /// Enough to save an upload in parts from starting again for one busy reply. Outages are the store's to ride out.
    const QUICK_RETRIES: usize = 2;

    pub fn open(url: super::S3Url<'_>, variables: Vec<(String, String)>) -> Result<Arc<dyn ObjectStore>> {
        let mut builder = AmazonS3Builder::new()
            .with_client_options(ClientOptions::new().with_timeout_disabled())
            .with_retry(RetryConfig { max_retries: QUICK_RETRIES, ..RetryConfig::default() })
            .with_disable_bulk_delete(true);
        for (name, value) in variables.iter().filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()) {
            let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
            if value.contains(char::is_control) {
                return Err(Error::invalid(format!("{name} has a line break or another control character")));
            }
            builder = builder.with_config(key, value);
        }
        check_endpoint(&builder)?;
        let bucket = builder.with_bucket_name(url.bucket).build().map_err(|error| Error::invalid(cause(error)))?;
        Ok(Arc::new(PrefixStore::new(bucket, Path::parse(url.key).map_err(Error::invalid)?)))
    }

    fn check_endpoint(builder: &AmazonS3Builder) -> Result<()> {
        let setting = |key| builder.get_config_value(&key);
        let Some(endpoint) = setting(Key::S3Endpoint).or_else(|| setting(Key::Endpoint)) else { return Ok(()) };
        let allows_http = setting(Key::Client(ClientConfigKey::AllowHttp)).is_some_and(|value| value != "false");
        match Url::parse(&endpoint).as_ref().map(Url::scheme) {
            Ok("https") => Ok(()),
            Ok("http") if allows_http => Ok(()),
            Ok("http") => Err(Error::invalid("the endpoint is not encrypted; set AWS_ALLOW_HTTP=true to use it")),
            _ => Err(Error::invalid("AWS_ENDPOINT_URL is not a URL that starts with https:// or http://")),
        }
    }
}
