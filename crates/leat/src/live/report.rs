//! All that the console shows of a job.

use leat_core::text::TimestampText;
use leat_engine::StageOutline;
use serde::Serialize;

use super::Live;
use super::history::Sample;
use crate::columns::TIMESTAMP;
use crate::job::Mask;
use crate::{Reject, RejectKind, Status, TaskStatus, Totals, Unit};

/// The most characters that a report has of a reject's reason or record.
const MAX_EXCERPT: usize = 1000;

/// A job as the console shows it. It is for serializing, as JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    format: u32,
    job: String,
    /// The worker that made the report.
    worker: Option<String>,
    bounded: bool,
    stages: Vec<StageOutline>,
    /// Absent until the worker has joined its run.
    pub(super) status: Option<Status>,
    rows: Totals,
    input: Option<Progress>,
    /// What the worker has yet to read, of the tables that count in `unread_unit`.
    pub(super) unread: Option<u64>,
    unread_unit: Option<Unit>,
    restore: Option<Progress>,
    history: Vec<Sample>,
    /// Absent for a reader without the token.
    rejects: Option<Vec<Excerpt>>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Progress {
    done: u64,
    size: u64,
}

/// A reject, cut to a bounded size.
#[derive(Clone, Debug, Serialize)]
pub struct Excerpt {
    kind: RejectKind,
    place: Option<String>,
    reason: String,
    record: String,
}

impl Excerpt {
    fn new(reject: &Reject, mask: &Mask) -> Self {
        let cut = |text: &str| match text.char_indices().nth(MAX_EXCERPT) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.to_owned(),
        };
        let place = reject.place.as_ref().map(|place| mask(&place.to_string()));
        Self { kind: reject.kind, place, reason: cut(&reject.reason), record: cut(&reject.record) }
    }
}

/// What a run's record tells, without its workers: no graph, rates or rejected rows.
impl From<Status> for Report {
    fn from(status: Status) -> Self {
        let report = Self {
            format: 1,
            job: status.job.clone(),
            worker: None,
            bounded: false,
            stages: Vec::new(),
            rows: status.rows.clone(),
            status: Some(status),
            input: None,
            unread: None,
            unread_unit: None,
            restore: None,
            history: Vec::new(),
            rejects: Some(Vec::new()),
        };
        Self { history: vec![Sample::of(&report)], ..report }
    }
}

impl Report {
    pub(super) fn with_rejects(self, rejects: Vec<Excerpt>) -> Self {
        Self { rejects: Some(rejects), ..self }
    }
}

impl Live {
    /// The report, with nothing in it that quotes a row.
    pub fn report(&self) -> Report {
        Report { history: self.history.lock().samples(), ..self.figures() }
    }

    /// The latest rejects, oldest first.
    pub fn rejects(&self) -> Vec<Excerpt> {
        self.control.latest_rejects().iter().map(|reject| Excerpt::new(reject, &self.mask)).collect()
    }

    /// The report without its history.
    pub(super) fn figures(&self) -> Report {
        let activity = self.control.activity();
        let mut status = self.control.status();
        let mut rows = self.control.totals();
        rows.first_ahead_of_clock = None;
        if let Some(status) = &mut status {
            (status.run.reason, status.rows.first_ahead_of_clock) = (None, None);
            for split in status.tasks.iter_mut().filter_map(|task| task.waiting_for.as_mut()) {
                *split = (self.mask)(split);
            }
        }
        // Beside a topic, files are usually side inputs.
        let backlogs = self.control.backlogs();
        let in_unit = |unit| backlogs.iter().filter(move |backlog| backlog.unit == unit);
        let unit = [Unit::Records, Unit::Bytes].into_iter().find(|&unit| in_unit(unit).next().is_some());
        Report {
            format: 1,
            job: self.name.clone(),
            worker: self.control.worker_id(),
            bounded: self.is_bounded,
            stages: self.stages.clone(),
            status,
            rows,
            input: unit.map(|_| Progress { done: activity.done, size: activity.size }),
            unread: unit.map(|unit| in_unit(unit).map(|backlog| backlog.unread).sum()),
            unread_unit: unit,
            restore: activity.restoring.map(|(done, size)| Progress { done, size }),
            history: Vec::new(),
            rejects: None,
        }
    }
}

/// The least watermark of the tasks that have one, in milliseconds since 1970.
pub fn watermark<'a>(tasks: impl IntoIterator<Item = &'a TaskStatus>) -> Option<i64> {
    let text = TimestampText::new(&TIMESTAMP).ok()?;
    tasks.into_iter().filter_map(|task| text.parse(task.watermark.as_ref()?).ok()).min()
}
