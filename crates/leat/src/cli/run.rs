//! `leat run`: runs the job on other threads, while this one minds signals and shows progress.

use std::io::IsTerminal;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::{Activity, Control, Error, ErrorKind, Job, Notice, Request, Result};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::signals::Signals;
use super::subject::Planned;
use super::whereabouts::default_state;
use super::{arguments, report, terminal};

const REFRESH: Duration = Duration::from_millis(100);
/// Work that is done sooner than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn run(
    plan: impl FnOnce() -> Result<Planned>,
    arguments: &arguments::Run<impl clap::Args>,
    trim: fn(),
) -> Result<()> {
    let started = Instant::now();
    let Planned { job, mut options } = plan()?;
    let first_remarks = job.remarks();
    terminal::warn(first_remarks.clone());
    options.state = arguments.whereabouts.state(&options.name, options.state.take())?;
    if options.state.as_ref().is_some_and(|state| state.coordinator.is_some()) {
        // The state folder may be on another machine.
        options.local_dir.get_or_insert_with(|| default_state(&options.name).join("local"));
    }
    options.standbys = arguments.standbys.map_or(options.standbys, usize::from);
    options.rack = arguments.rack.clone().or(options.rack);
    options.session_timeout = arguments.session_timeout.unwrap_or(options.session_timeout);
    (options.local_dir, options.memory) =
        (arguments.local_dir.clone().or(options.local_dir), arguments.memory.or(options.memory));
    options.snapshot_interval = arguments.snapshot_interval.unwrap_or(options.snapshot_interval);
    options.drop_states.extend_from_slice(&arguments.drop_states);
    options.threads = arguments.threads.map_or(options.threads, |threads| threads.get().into());
    options.commit_interval = arguments.commit_interval.unwrap_or(options.commit_interval);
    (options.key, options.new_run) = (arguments.key.clone().or(options.key), arguments.new_run || options.new_run);
    (options.upgrade, options.catch_up) =
        (arguments.upgrade || options.upgrade, arguments.catch_up || options.catch_up);

    let (control, mut signals, (sender, result)) = (Arc::<Control>::default(), Signals::catch()?, mpsc::channel());
    let _watched = arguments.watch.start(&job, &mut options, &control)?;
    let outcome = std::thread::scope(|scope| {
        let (job, options, control) = (&job, &options, &control);
        scope.spawn(move || sender.send(job.run(options, control)).ok());
        let mut progress = Progress { job, bar: None, template: "" };
        loop {
            let received = result.recv_timeout(REFRESH);
            control.take_notices().iter().for_each(|notice| progress.tell(notice));
            match received {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::internal("the job's thread panicked")),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
            if options.memory.is_some() {
                trim();
            }
            if let Some(waited) = signals.since_first() {
                control.request(Request::Suspend);
                progress.hide();
                if waited > PATIENCE && signals.let_the_next_kill() {
                    terminal::note(
                        "Stopping at the next commit, once any other workers have this one's tasks. Another signal stops at once.",
                    );
                }
            } else if started.elapsed() > PATIENCE {
                progress.show(control.activity());
            }
        }
    });
    terminal::warn(job.remarks().into_iter().skip(first_remarks.len()));
    // A closed pipe is a quiet ending only if nothing else was left to write.
    let is_failure = |error: &Error| error.kind() == ErrorKind::OutputClosed && !job.only_shows();
    let outcome = outcome.map_err(|error| if is_failure(&error) { Error::io(error) } else { error })?;
    let flags = options.state.as_ref().map(|state| arguments.whereabouts.flags(state));
    let has_heirs = signals.since_first().is_some() && control.status().is_some_and(|run| !run.workers.is_empty());
    terminal::note(&report::summary(&outcome, flags.as_deref(), has_heirs, started.elapsed()));
    Ok(())
}

struct Progress<'a> {
    job: &'a Job,
    bar: Option<ProgressBar>,
    template: &'static str,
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
        if std::mem::replace(&mut self.template, template) != template {
            self.hide();
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(size).with_style(style).with_position(done);
            // What was done before the bar appeared must not count towards the rate.
            bar.tick();
            bar.reset_eta();
            bar
        });
        bar.update(|state| {
            state.set_len(size);
            state.set_pos(done);
        });
        bar.set_message(format!("{} rows", HumanCount(activity.rows)));
    }

    fn tell(&mut self, notice: &Notice) {
        if let Some(text) = report::notice(notice) {
            self.hide();
            terminal::note(&(self.job.mask)(&text));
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
