//! A request on its way, for callers who block and for those who await.

use super::instance::Runtime;
use super::mailbox::{Finished, Mailbox};
use super::reply::{Event, Reply, Update};
use crate::engine::{Lease, Wishes};
use crate::error::Result;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How soon a caller who watches gets a chance to stop.
const TICK: Duration = Duration::from_millis(25);

/// A request that is running. It needs no thread and no particular executor, so any number can be in flight.
///
/// - Iterate it, or await [`next_update`](Self::next_update), to see the reply as it is made.
/// - Await it, or call [`wait`](Self::wait), for the whole reply. That works after its updates have been read, too.
/// - Drop it to cancel.
///
/// A request that is stopped before its first token ends with an error of the kind
/// [`Interrupted`](crate::ErrorKind::Interrupted).
///
/// ```no_run
/// # use retake::{Options, Prompt, Request, Runtime, Update};
/// # let runtime = Runtime::open(Options::new("smollm2-135m"))?;
/// let mut handle = runtime.submit(Request::new(Prompt::question("Name a planet."), &runtime.settings()))?;
/// for update in &mut handle {
///     if let Update::Text(text) = update {
///         print!("{text}");
///     }
/// }
/// println!(" ({:?})", handle.wait()?.finish_reason);
/// # Ok::<(), retake::Error>(())
/// ```
#[must_use = "dropping a handle cancels its request"]
pub struct Handle {
    mailbox: Arc<Mailbox>,
    wishes: Arc<Wishes>,
    runtime: Runtime,
}

impl Handle {
    pub(super) fn new(runtime: &Runtime, mailbox: Arc<Mailbox>, wishes: Arc<Wishes>) -> Self {
        Self { mailbox, wishes, runtime: runtime.clone() }
    }

    /// Ends the reply early. What there is of it still arrives.
    pub fn stop(&self) {
        self.wishes.cancel.store(true, Relaxed);
        self.resume();
    }

    /// Makes no more of the reply until [`resume`](Self::resume), and leaves its place and memory to other requests.
    /// A few updates may still arrive. The reply's bits are the same as without the pause.
    pub fn pause(&self) {
        self.wishes.pause.store(true, Relaxed);
    }

    /// Goes on after a [`pause`](Self::pause).
    pub fn resume(&self) {
        if self.wishes.pause.swap(false, Relaxed) {
            self.runtime.engine().wake();
        }
    }

    /// Blocks until the reply is whole. The reply is given once.
    pub fn wait(&mut self) -> Result<Reply> {
        block_on(None, |waker| self.mailbox.poll_closed(waker));
        self.take_reply()
    }

    /// Blocks until the reply is whole. `on_event` sees it as it is made, and stops it by returning `Break`.
    pub fn watch(&mut self, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        self.relay_events(on_event);
        self.take_reply()
    }

    /// Blocks until one of `handles` has its reply, and gives its index. Gives nothing if the time is up first, or if
    /// there are no handles.
    pub fn wait_for_any<'a>(handles: impl IntoIterator<Item = &'a mut Self>, timeout: Duration) -> Option<usize> {
        let handles: Vec<&mut Self> = handles.into_iter().collect();
        if handles.is_empty() {
            return None;
        }
        block_on(Instant::now().checked_add(timeout), |waker| {
            let ended = handles.iter().position(|handle| handle.mailbox.poll_closed(waker).is_ready());
            ended.map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// The next update, or none once the reply is whole. Dropping this future loses nothing.
    pub async fn next_update(&mut self) -> Option<Update> {
        std::future::poll_fn(|context| self.poll_update(context)).await
    }

    /// The same for a hand-written future or stream.
    pub fn poll_update(&mut self, context: &mut Context) -> Poll<Option<Update>> {
        self.mailbox.poll_update(context.waker())
    }

    /// Takes over the hold on the K/V of a request that has ended.
    pub(super) fn into_lease(self) -> Option<Lease> {
        self.mailbox.take_lease()
    }

    /// The outcome of a request that has ended.
    pub(super) fn take_finished(&self) -> Result<Finished> {
        self.mailbox.take_outcome().unwrap_or_else(|| {
            Err(error!(Request, "this handle has given its reply already").with_hint("keep the reply that it gave"))
        })
    }

    fn take_reply(&self) -> Result<Reply> {
        Ok(self.take_finished()?.reply)
    }

    pub(super) fn relay_events(&self, mut on_event: impl FnMut(Event) -> ControlFlow<()>) {
        loop {
            let flow = match block_on(Some(Instant::now() + TICK), |waker| self.mailbox.poll_update(waker)) {
                Some(Some(update)) => on_event(update.as_event()),
                Some(None) => return,
                None => on_event(Event::Waiting),
            };
            if flow.is_break() {
                self.stop();
            }
        }
    }
}

/// Blocks until all the replies are whole. Each event of one follows an [`Event::Take`], and `Break` stops them all.
pub(super) fn relay_takes(handles: &[Handle], mut on_event: impl FnMut(Event) -> ControlFlow<()>) {
    let mut running: Vec<usize> = (0..handles.len()).collect();
    while !running.is_empty() {
        let news = block_on(Some(Instant::now() + TICK), |waker| {
            let poll = |place: usize| handles[running[place]].mailbox.poll_update(waker).map(|update| (place, update));
            (0..running.len()).map(poll).find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let flows = match news {
            Some((place, Some(update))) => [on_event(Event::Take(running[place])), on_event(update.as_event())],
            Some((place, None)) => {
                running.remove(place);
                continue;
            }
            None => [on_event(Event::Waiting), ControlFlow::Continue(())],
        };
        if flows.iter().any(ControlFlow::is_break) {
            for handle in handles {
                handle.stop();
            }
        }
    }
}

impl Iterator for Handle {
    type Item = Update;

    fn next(&mut self) -> Option<Update> {
        block_on(None, |waker| self.mailbox.poll_update(waker)).flatten()
    }
}

impl Future for Handle {
    type Output = Result<Reply>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<Reply>> {
        ready!(self.mailbox.poll_closed(context.waker()));
        Poll::Ready(self.take_reply())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Sleeps between polls. Gives nothing if the deadline passes first.
fn block_on<T>(deadline: Option<Instant>, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(value) = poll(&waker) {
            return Some(value);
        }
        match deadline {
            Some(deadline) => thread::park_timeout(deadline.checked_duration_since(Instant::now())?),
            None => thread::park(),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
