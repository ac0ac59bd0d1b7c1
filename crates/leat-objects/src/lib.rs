//! The blocking view of an object store that leat's state and connectors share.

mod download;
mod failure;
mod patience;
mod runtime;
mod s3;
mod store;
mod unfinished;
mod upload;

pub use download::Download;
pub use object_store;
pub use s3::S3Url;
pub use store::{Object, Requests, Store};
