//! Answers that blocking and async code can both wait for.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use futures_timer::Delay;

use crate::{Error, Result, faults};

/// An answer that is on its way. Await it in any runtime, or [`wait`](Self::wait) for it. The work
/// goes on whether or not you do.
#[must_use = "the answer may be an error"]
pub struct Pending<T>(BoxFuture<'static, Result<T>>);

impl<T: Send + 'static> Pending<T> {
    /// Blocks until the answer is there.
    pub fn wait(self) -> Result<T> {
        futures::executor::block_on(self)
    }

    pub(crate) fn new(answer: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(answer.boxed())
    }

    /// The result of work that blocks, which gets a thread of its own.
    pub(crate) fn spawn(work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let (sender, answer) = oneshot::channel();
        let thread =
            std::thread::Builder::new().name("leat".to_owned()).spawn(|| drop(sender.send(faults::guarded(work))));
        Self::new(async {
            thread.map_err(|error| Error::io(format!("cannot start a thread: {error}")))?;
            answer.await.map_err(Error::internal)?
        })
    }
}

/// A year stands for any longer time, which could overflow the clock.
pub(crate) const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub(crate) fn delay(time: Duration) -> Delay {
    Delay::new(time.min(YEAR))
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.poll_unpin(context)
    }
}
