//! Hands a handler its results one at a time, in the order in which they were recorded.
//!
//! A call is known by how often its name has come up. Branches that run at once reach their next calls
//! in the order in which they get their results, so that order must be the same on every replay. Each
//! result therefore waits for its turn, and a turn comes only when the handler can do nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::channel::oneshot;
use futures::task::AtomicWaker;
use parking_lot::Mutex;

/// A place in the order. An entry of the journal has an odd one, and the output before it the even one below.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order(u64);

impl Order {
    /// Behind all that has been recorded.
    pub const LAST: Order = Order(u64::MAX);

    pub fn of_entry(number: u64) -> Order {
        Order(2 * number + 1)
    }

    pub fn just_before(self) -> Order {
        Order(self.0.saturating_sub(1))
    }
}

#[derive(Default)]
struct Line {
    /// Those with one order go in the order of their arrival, which is the second number.
    waiting: BTreeMap<(Order, u64), oneshot::Sender<()>>,
    arrivals: u64,
    is_closed: bool,
}

#[derive(Default)]
pub struct Turns {
    line: Mutex<Line>,
    was_woken: AtomicBool,
    driver: AtomicWaker,
}

/// How a poll has left the handler.
pub enum Polled<T> {
    Done(T),
    /// It has more to do, and will be polled again.
    Active,
    /// It waits for something other than a turn.
    Idle,
}

impl Turns {
    pub async fn take(&self, order: Order) {
        let (give, turn) = oneshot::channel();
        {
            let Line { waiting, arrivals, is_closed: false } = &mut *self.line.lock() else {
                return;
            };
            *arrivals += 1;
            waiting.insert((order, *arrivals), give);
        }
        self.nudge();
        let _ = turn.await;
    }

    /// Lets everyone go, now that no handler is left to keep in order.
    pub fn close(&self) {
        *self.line.lock() = Line { is_closed: true, ..Line::default() };
    }

    /// Has the handler polled again, since a task that it spawned may be the caller.
    pub fn nudge(&self) {
        self.driver.wake();
    }

    /// Polls the handler, and gives the next turn if that leaves it with nothing to do.
    pub fn poll<T>(
        self: &Arc<Self>,
        context: &Context,
        handler: impl FnOnce(&mut Context) -> Poll<T>,
    ) -> Polled<T> {
        self.driver.register(context.waker());
        self.was_woken.store(false, Ordering::SeqCst);
        if let Poll::Ready(done) = handler(&mut Context::from_waker(&Waker::from(self.clone()))) {
            return Polled::Done(done);
        }
        // A task that has spent tokio's budget is woken only after its poll has returned.
        let is_active =
            self.was_woken.load(Ordering::SeqCst) || !tokio::task::coop::has_budget_remaining();
        if !is_active {
            let Some((_, turn)) = self.line.lock().waiting.pop_first() else { return Polled::Idle };
            let _ = turn.send(());
        }
        context.waker().wake_by_ref();
        Polled::Active
    }
}

impl Wake for Turns {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.nudge();
    }
}
