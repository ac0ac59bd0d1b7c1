//! The async step.

use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{FutureExt, StreamExt, TryStreamExt};
use hashbrown::HashMap;
use leat_core::Batch;
use leat_core::arrow::array::AsArray;
use leat_core::arrow::datatypes::SchemaRef;
use leat_engine::Scope;
use leat_engine::graph::Processor;

use super::keyed::add_process;
use super::{KeyedStream, Stream, TIME};
use crate::encoding::{self, Encoded};
use crate::flow::Code;
use crate::{Error, Fallible, Key, Record, Result, faults, pending};

/// The bounds of an async step.
#[derive(Clone, Copy, Debug)]
pub struct CallLimits {
    /// The most calls in flight.
    pub concurrency: usize,
    /// How long one call may take. A longer one fails the job.
    pub timeout: Duration,
}

impl<K: Key, T: Record> KeyedStream<K, T> {
    /// Replaces each value with the result of an async call.
    ///
    /// A key's calls run one after another, and results keep the order of the values. A commit waits
    /// for the calls in flight. After a crash the uncommitted calls are made again, and each value
    /// still has one committed result.
    ///
    /// The futures are polled on one of the job's threads, in the context of the tokio runtime that the
    /// job was built or started in, if there is one.
    pub fn map_async<U: Record, F: Future<Output = Fallible<U>>>(
        self,
        name: &str,
        limits: CallLimits,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> Stream<U> {
        let flow = self.0.flow.share();
        if limits.concurrency == 0 {
            flow.draft().refuse(format!("the concurrency of {name} must be at least 1"));
        }
        let (code, step) = (flow.draft().code.clone(), name.to_owned());
        add_process(&flow, name, format!("call {name}"), self.into_pairs(TIME), &[], true, |output| Calls {
            name: step,
            limits,
            call,
            code,
            output,
            input: PhantomData,
        })
    }
}

struct Calls<T, C> {
    name: String,
    limits: CallLimits,
    call: C,
    code: Code,
    output: SchemaRef,
    input: PhantomData<fn(T)>,
}

impl<T: Record, U: Record, F: Future<Output = Fallible<U>>, C: Fn(T) -> F> Calls<T, C> {
    async fn call(&self, batch: &Batch, row: usize) -> Result<(usize, U)> {
        let value = batch.rows.column(1).as_binary_view().value(row);
        let call = async { faults::own((self.call)(encoding::read(value)?).await) };
        let timeout = pending::delay(self.limits.timeout);
        let result = match select(pin!(AssertUnwindSafe(call).catch_unwind()), timeout).await {
            Either::Left((result, _)) => result.unwrap_or_else(|panic| Err(faults::panicked(panic))),
            Either::Right(_) => Err(Error::io(format!("the call took more than {:?}", self.limits.timeout))),
        };
        let blame = |error| faults::at_row(&error, &self.name, batch, row, || encoding::describe::<T>(value));
        Ok((row, result.map_err(blame)?))
    }
}

impl<T: Record, U: Record, F: Future<Output = Fallible<U>>, C: Fn(T) -> F + Send + Sync> Processor for Calls<T, C> {
    fn process(&self, batch: &Batch, mut scope: Scope<'_>) -> Result<()> {
        let (mut lanes, mut lane_of) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for (row, key) in batch.rows.column(0).as_binary_view().bytes_iter().enumerate() {
            let lane = *lane_of.entry(key).or_insert(lanes.len());
            lanes.resize_with(lane_of.len(), Vec::new);
            lanes[lane].push(row);
        }
        let in_turn = |rows| futures::stream::iter(rows).then(|row| self.call(batch, row)).try_collect::<Vec<_>>();
        let all = futures::stream::iter(lanes).map(in_turn).buffer_unordered(self.limits.concurrency).try_concat();
        let runtime = self.code.runtime.lock().clone();
        let mut results = {
            let _context = runtime.as_ref().map(tokio::runtime::Handle::enter);
            futures::executor::block_on(all)?
        };
        results.sort_unstable_by_key(|(row, _)| *row);
        let mut values = Encoded::default();
        results.iter().try_for_each(|(_, result)| values.push(result))?;
        let columns = [&[values.finish()], &batch.rows.columns()[2..]].concat();
        scope.emit(batch.with_columns(self.output.clone(), columns)?)
    }
}
