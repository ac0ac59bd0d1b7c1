//! Runs futures on one thread, in virtual time. Seeded delays decide their order.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// Virtual time. A call to a service takes a few.
pub type Ticks = u64;

/// SplitMix64, so that no upgrade of a library changes what a seed does.
pub struct Dice(Cell<u64>);

/// Wakes a thread that waits for it, or the next that does.
#[derive(Clone, Default)]
pub struct Bell(Rc<Cell<bool>>);

/// What the threads of one process share.
#[derive(Default)]
pub struct Life {
    pub is_over: Cell<bool>,
    pub frozen_until: Cell<Ticks>,
}

struct Thread {
    future: Pin<Box<dyn Future<Output = ()>>>,
    life: Rc<Life>,
    wake_at: Ticks,
    bell: Option<Bell>,
}

#[derive(Default)]
pub struct Executor {
    now: Cell<Ticks>,
    spawned: RefCell<Vec<Thread>>,
    /// What the thread that has just been polled waits for.
    wish: Cell<(Ticks, Option<Bell>)>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Cell::new(seed))
    }

    pub fn roll(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mixed = (self.0.get() ^ (self.0.get() >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn within(&self, range: RangeInclusive<u64>) -> u64 {
        range.start() + self.roll() % (range.end() - range.start() + 1)
    }

    pub fn below(&self, count: usize) -> usize {
        self.roll() as usize % count
    }

    pub fn percent(&self, chance: u64) -> bool {
        self.roll() % 100 < chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

impl Bell {
    pub fn ring(&self) {
        self.0.set(true);
    }
}

impl Executor {
    pub fn now(&self) -> Ticks {
        self.now.get()
    }

    pub fn spawn(&self, life: Rc<Life>, future: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(Thread { future: Box::pin(future), life, wake_at: self.now(), bell: None });
    }

    pub async fn sleep(&self, ticks: Ticks) {
        self.suspend(self.now() + ticks, None).await;
    }

    pub async fn wait(&self, bell: &Bell, deadline: Ticks) {
        self.suspend(deadline, Some(bell.clone())).await;
        bell.0.set(false);
    }

    async fn suspend(&self, until: Ticks, bell: Option<Bell>) {
        self.wish.set((until, bell));
        let mut has_waited = false;
        poll_fn(|_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Runs until `main` is over, and returns a hash of the schedule.
    pub fn run(&self, main: &Life) -> u64 {
        let (mut threads, mut hash) = (Vec::new(), 0_u64);
        while !main.is_over.get() {
            threads.append(&mut self.spawned.borrow_mut());
            threads.retain(|thread| !thread.life.is_over.get());
            let due = |thread: &Thread| {
                let is_rung = thread.bell.as_ref().is_some_and(|bell| bell.0.get());
                thread.life.frozen_until.get().max(if is_rung { self.now() } else { thread.wake_at })
            };
            let (due, at) = threads.iter().map(due).zip(0..).min().expect("the main thread is there");
            self.now.set(self.now().max(due));
            hash = hash.wrapping_mul(31).wrapping_add(self.now() << 8 | at as u64);
            // It goes to the back, so that threads which are due together take turns.
            let mut thread = threads.remove(at);
            if thread.future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                (thread.wake_at, thread.bell) = self.wish.take();
                threads.push(thread);
            }
        }
        self.spawned.take();
        hash
    }
}
