//! What a running job shows of itself: a report, in a file or over HTTP.

mod history;
mod report;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use leat_engine::StageOutline;
use parking_lot::Mutex;

use crate::{Control, Error, Job, Result, RunOptions};
use history::History;
pub use report::Report;
#[cfg(feature = "http")]
pub(crate) use report::watermark;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// A job at work in this process.
pub(crate) struct Live {
    pub control: Arc<Control>,
    pub name: String,
    is_bounded: bool,
    stages: Vec<StageOutline>,
    history: Mutex<History>,
    mask: crate::job::Mask,
}

/// Samples a job each second until it is dropped, and then once more.
pub(crate) struct Sampler {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Live {
    pub fn new(job: &Job, options: &RunOptions, control: Arc<Control>) -> Result<Arc<Self>> {
        let (name, is_bounded, stages) = (options.name.clone(), job.is_bounded(), job.stages()?);
        Ok(Arc::new(Self { control, name, is_bounded, stages, history: Mutex::default(), mask: job.mask.clone() }))
    }

    /// Keeps the history that reports have and, if there is a `file`, the latest report in it.
    pub fn sample(self: &Arc<Self>, file: Option<PathBuf>) -> Result<Sampler> {
        let live = self.clone();
        let sample = move || {
            let figures = live.figures();
            live.history.lock().add(&figures, &live.control.own_totals());
            file.as_deref().map_or(Ok(()), |file| live.write(file))
        };
        sample()?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("leat-report".to_owned()).spawn(move || {
            let mut goes_on = true;
            while goes_on {
                goes_on = stopped.recv_timeout(SAMPLE_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout);
                // The file could be written at the start. If it cannot now, that is no reason to stop the job.
                sample().ok();
            }
        });
        Ok(Sampler { stop, thread: Some(thread.map_err(Error::io)?) })
    }

    /// Replaces the file at once, with one that only its owner can read, since rejects are users' data.
    fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_vec(&self.report().with_rejects(self.rejects())).map_err(Error::internal)?;
        let replace = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
            file.write_all(&text)?;
            Ok(file.into_temp_path().persist(path)?)
        };
        replace().map_err(|error| Error::io(format!("cannot write the report to {}: {error}", path.display())))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop.send(()).ok();
        self.thread.take().map(JoinHandle::join);
    }
}
