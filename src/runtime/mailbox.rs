//! Where the engine's thread leaves a request's updates and its outcome, and whom it wakes. It never blocks the engine.

use super::reply::{Reply, Update};
use crate::engine::{self, Lease};
use crate::error::Result;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

#[derive(Default)]
pub struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    updates: VecDeque<Update>,
    is_closed: bool,
    outcome: Option<Result<Finished>>,
    /// If the request asked to hold its K/V, however it ended.
    lease: Option<Lease>,
    /// Woken by the next update, or by the end.
    reader: Option<Waker>,
    /// Woken only by the end, so that a caller who wants only the reply costs nothing for each token.
    waiter: Option<Waker>,
}

pub struct Finished {
    pub reply: Reply,
    /// Each token's logits, if they were asked for.
    pub logits: Vec<Vec<f32>>,
}

/// The engine's end of a mailbox, which tells the caller even if the engine dies with the request.
pub struct Outlet(pub Arc<Mailbox>);

impl Deref for Outlet {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        &self.0
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.close(Err(engine::stopped()));
    }
}

impl Mailbox {
    pub fn post(&self, updates: impl IntoIterator<Item = Update>) {
        let mut state = self.state();
        state.updates.extend(updates);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    pub fn hold(&self, lease: Option<Lease>) {
        self.state().lease = lease;
    }

    pub fn take_lease(&self) -> Option<Lease> {
        self.state().lease.take()
    }

    /// Only the first outcome counts.
    pub fn close(&self, outcome: Result<Finished>) {
        let mut state = self.state();
        if state.is_closed {
            return;
        }
        state.is_closed = true;
        state.outcome = Some(outcome);
        let wakers = [state.reader.take(), state.waiter.take()];
        drop(state);
        for waker in wakers.into_iter().flatten() {
            waker.wake();
        }
    }

    pub fn poll_update(&self, waker: &Waker) -> Poll<Option<Update>> {
        let mut state = self.state();
        if state.updates.is_empty() && !state.is_closed {
            state.reader = Some(waker.clone());
            return Poll::Pending;
        }
        Poll::Ready(state.updates.pop_front())
    }

    pub fn poll_closed(&self, waker: &Waker) -> Poll<()> {
        let mut state = self.state();
        if state.is_closed {
            return Poll::Ready(());
        }
        state.waiter = Some(waker.clone());
        Poll::Pending
    }

    pub fn take_outcome(&self) -> Option<Result<Finished>> {
        self.state().outcome.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
