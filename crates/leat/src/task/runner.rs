//! Calls a task for each row and timer, and says where it failed.

use leat_core::arrow::array::{Array, AsArray};
use leat_core::arrow::datatypes::SchemaRef;
use leat_core::{Batch, Context as _, time};
use leat_engine::graph::Processor;
use leat_engine::{Clock, Scope};

use super::{Context, Declared, End, Task, Timer};
use crate::faults::{self, guarded, own};
use crate::timestamp::EVENT_TIMES;
use crate::{Result, Timestamp, encoding};

pub(crate) struct Runner<T> {
    pub(super) name: String,
    task: T,
    pub(super) declared: Declared,
    /// A record, and then event time if the input has it.
    pub(super) output: SchemaRef,
}

impl<T: Task> Runner<T> {
    pub fn new(name: &str, task: T, declared: Declared, output: SchemaRef) -> Self {
        Self { name: name.to_owned(), task, declared, output }
    }

    pub(super) fn has_event_time(&self) -> bool {
        self.output.fields().len() > 1
    }
}

impl<T: Task> Processor for Runner<T> {
    fn process(&self, batch: &Batch, scope: Scope<'_>) -> Result<()> {
        let (keys, values) = (batch.rows.column(0).as_binary_view(), batch.rows.column(1).as_binary_view());
        let times = self.has_event_time().then(|| time::millis(batch.rows.column(2))).transpose()?;
        let mut cx = Context::new(self, scope.shorten(), Some(batch));
        let result = guarded(|| {
            for row in 0..batch.len() {
                let time = times.as_ref().filter(|times| times.is_valid(row)).map(|times| times.value(row));
                cx.enter(keys.value(row), time, row);
                own(self.task.process(encoding::read(values.value(row))?, &mut cx))?;
            }
            Ok(())
        });
        let record = || encoding::describe::<T::Input>(values.value(cx.row));
        result.map_err(|error| faults::at_row(&error, &self.name, batch, cx.row, record))?;
        cx.flush()
    }

    fn on_timers(&self, scope: Scope<'_>) -> Result<()> {
        let mut cx = Context::new(self, scope.shorten(), None);
        while let Some(due) = cx.scope.next_timer()? {
            let (timer, time) = match due.clock {
                Clock::Event => (Timer::EventTime(Timestamp(due.time)), due.time),
                Clock::Wall => (Timer::WallClock(Timestamp(due.time)), cx.scope.latest_time()?),
            };
            cx.enter(&due.key, Some(time.clamp(*EVENT_TIMES.start(), *EVENT_TIMES.end())), 0);
            guarded(|| own(self.task.on_timer(timer, &mut cx)))
                .context(|| format!("{}, on the timer {timer:?} of the key {}", self.name, cx.key_text()))?;
        }
        cx.flush()
    }

    fn on_end(&self, scope: Scope<'_>) -> Result<()> {
        let mut end = End::new(Context::new(self, scope.shorten(), None))?;
        guarded(|| own(self.task.on_end_of_stream(&mut end)))
            .context(|| format!("{}, at the end of input", self.name))?;
        end.0.flush()
    }
}
