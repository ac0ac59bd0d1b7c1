//! The names of a sink's files.
//!
//! A published file is `part-STAMP-JOB-RUN-WRITER.EXT`. The stamp is the time in milliseconds, raised
//! above every other in the folder, so names sort in commit order whatever the clock does.

use std::ffi::OsStr;
use std::path::Path;

use leat_core::{SinkContext, time};
use xxhash_rust::xxh3::xxh3_64;

use crate::files::listing::Listed;

const STAMP_DIGITS: usize = 13;

#[derive(Clone)]
pub struct Names {
    job: String,
    run: String,
    writer: String,
    extension: &'static str,
    log: String,
    spared: Vec<String>,
    staged_prefix: String,
    last_stamp: u64,
}

/// What the name of a published file says.
pub struct Published<'a> {
    stamp: u64,
    job: &'a str,
    pub run: &'a str,
}

impl<'a> Published<'a> {
    pub fn parse(path: &'a Path) -> Option<Self> {
        let (stem, extension) = path.file_name()?.to_str()?.split_once('.')?;
        let ["part", stamp, job, run, writer] = stem.split('-').collect::<Vec<_>>()[..] else { return None };
        // A copy such as `….json.bak` is the user's own file.
        let is_ours = stamp.len() == STAMP_DIGITS
            && writer.bytes().all(|byte| byte.is_ascii_hexdigit())
            && extension.bytes().all(|byte| byte.is_ascii_lowercase());
        Some(Self { stamp: stamp.parse().ok().filter(|_| is_ours)?, job, run })
    }
}

impl Names {
    pub fn new(context: &SinkContext, extension: &'static str, present: &Listed) -> Self {
        let SinkContext { job, location, run, log, sink, spared } = context;
        let stamps = present.iter().filter_map(|(path, _)| Some(Published::parse(path)?.stamp));
        Self {
            job: tag(job),
            run: run.clone(),
            writer: tag(&format!("{location}-{log}-{sink}")),
            extension,
            log: log.clone(),
            spared: spared.clone(),
            staged_prefix: format!(".staged-{location}-"),
            last_stamp: stamps.max().unwrap_or(0),
        }
    }

    /// The staged and the published name of a new file.
    pub fn next(&mut self) -> (String, String) {
        self.last_stamp = (self.last_stamp + 1).max(time::now() as u64);
        let Self { job, run, writer, extension, log, staged_prefix, last_stamp: stamp, .. } = self;
        (
            format!("{staged_prefix}{log}-{stamp}-{writer}"),
            format!("part-{stamp:0STAMP_DIGITS$}-{job}-{run}-{writer}.{extension}"),
        )
    }

    /// Whether this worker, or an earlier one that is not spared, staged the file, in any run with this state location.
    pub fn is_staged(&self, name: &OsStr) -> bool {
        let log = name.to_str().and_then(|name| name.strip_prefix(&self.staged_prefix)?.split('-').next());
        log.is_some_and(|log| log <= self.log.as_str() && !self.spared.iter().any(|spared| spared == log))
    }

    pub fn is_from_earlier_run(&self, path: &Path) -> bool {
        Published::parse(path).is_some_and(|name| name.job == self.job && name.run != self.run)
    }
}

fn tag(text: &str) -> String {
    format!("{:012x}", xxh3_64(text.as_bytes()) >> 16)
}
