//! `leat run`: runs the job on other threads, while this one minds signals and shows progress.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use leat::{Activity, Control, Error, Job, Notice, Request, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::script::Planned;
use crate::{arguments, report, terminal};

const REFRESH: Duration = Duration::from_millis(100);
/// Work that is done sooner than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn run(arguments: &arguments::Run) -> Result<()> {
    let started = Instant::now();
    let Planned { job, mut options } = arguments.source.plan(arguments.format)?;
    options.state = arguments.state.clone().map(Into::into).or(options.state);
    (options.local_dir, options.memory) = (arguments.local_dir.clone(), arguments.memory);
    options.snapshot_interval = arguments.snapshot_interval.unwrap_or(options.snapshot_interval);
    options.drop_states.clone_from(&arguments.drop_states);
    options.threads = arguments.threads.map_or(options.threads, |threads| threads.get().into());
    options.commit_interval = arguments.commit_interval.unwrap_or(options.commit_interval);
    (options.key, options.new_run) = (arguments.key.clone(), arguments.new_run);
    (options.upgrade, options.catch_up) = (arguments.upgrade, arguments.catch_up);

    let (control, interrupted, (sender, result)) = (Control::default(), catch_signals()?, mpsc::channel());
    let outcome = std::thread::scope(|scope| {
        let (job, options, control) = (&job, &options, &control);
        scope.spawn(move || sender.send(job.run(options, control)));
        let mut progress = Progress { job, bar: None };
        loop {
            let received = result.recv_timeout(REFRESH);
            control.take_notices().iter().for_each(|notice| progress.tell(notice));
            match received {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::internal("the job's thread panicked")),
                Err(mpsc::RecvTimeoutError::Timeout) if interrupted.load(Ordering::Relaxed) => {
                    control.request(Request::Suspend)
                }
                Err(mpsc::RecvTimeoutError::Timeout) if started.elapsed() > PATIENCE => {
                    progress.show(control.activity())
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
        }
    })?;
    terminal::note(&report::summary(&outcome, options.state.as_ref().map(|state| &*state.folder), started.elapsed()));
    Ok(())
}

/// Returns the flag that SIGINT and SIGTERM set. A second signal ends the process at once.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, interrupted.clone())?;
        flag::register(signal, interrupted.clone())?;
    }
    // With a handler, a write past the file size limit fails as on a full disk, and does not kill us.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(interrupted)
}

struct Progress<'a> {
    job: &'a Job,
    bar: Option<ProgressBar>,
}

impl Progress<'_> {
    fn show(&mut self, activity: Activity) {
        // Rows on the same terminal would run into the bar. A bounded result comes after its input is read.
        let shows_rows = self.job.prints() || self.job.written_tables().is_empty();
        let rows_are_due = self.job.prints() || !self.job.is_bounded() || activity.done >= activity.size;
        if shows_rows && rows_are_due && activity.restoring.is_none() && std::io::stdout().is_terminal() {
            return self.hide();
        }
        let (template, (done, size)) = match (activity.restoring, self.job.is_bounded()) {
            (Some(transfer), _) => ("{wide_bar} {percent:>3}%  restoring {decimal_total_bytes}", transfer),
            (None, true) => {
                ("{wide_bar} {percent:>3}%  {msg}  {decimal_bytes_per_sec}  {eta} left", (activity.done, activity.size))
            }
            (None, false) => ("{spinner} {msg}  {elapsed}", (0, 0)),
        };
        let bar = self.bar.get_or_insert_with(|| ProgressBar::new(size).with_position(done));
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.update(|state| {
            state.set_len(size);
            state.set_pos(done);
        });
        bar.set_message(format!("{} rows", HumanCount(activity.rows)));
    }

    fn tell(&mut self, notice: &Notice) {
        if let Some(text) = report::notice(notice) {
            self.hide();
            terminal::note(&text);
        }
    }

    fn hide(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.hide();
    }
}
