//! Token sequences, and the one loop that runs them: schedule, run, sample, commit.
//!
//! The engine has a thread of its own, which sleeps when there is nothing to do. It reaches the model only through
//! [`Runner`], and keeps nothing between jobs but the cache: every job starts from the longest cached prefix.

mod active;
mod core;
mod draft;
mod job;
pub mod sampler;
mod schedule;
mod shift;
mod stepping;
#[cfg(test)]
mod tests;
mod tokens;

pub use self::core::{Core, Timings};
pub use job::{Finish, Flow, Generate, Goal, Job, Outcome, Sink};
pub use sampler::Sampling;
pub use tokens::Tokens;

use crate::cache::{Cache, Hold, Terms};
use crate::error::{Error, Result};
use crate::step::Runner;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most prompt tokens in one step.
    pub step_rows: usize,
    /// The most sequences in one step.
    pub sequences: usize,
}

pub struct Engine {
    commands: Sender<Command>,
    /// Commands that the engine hasn't seen yet. Background work gives way to them in the middle of a step.
    unseen: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

enum Command {
    Call(Box<dyn FnOnce(&mut Core) + Send>),
    Release(u64),
    Stop,
}

/// Keeps a sequence's K/V in the top tier for as long as it, or a clone of it, lives.
#[derive(Clone, Debug)]
pub struct Lease(#[allow(dead_code, reason = "only its drop matters")] Arc<LeaseNumber>);

#[derive(Debug)]
struct LeaseNumber(u64, Sender<Command>);

impl Drop for LeaseNumber {
    fn drop(&mut self) {
        let _ = self.1.send(Command::Release(self.0));
    }
}

/// The holds behind all leases.
struct Leases {
    holds: std::collections::HashMap<u64, Hold>,
    issued: u64,
    commands: Sender<Command>,
}

impl Leases {
    fn issue(&mut self, hold: Hold) -> Lease {
        self.issued += 1;
        self.holds.insert(self.issued, hold);
        Lease(Arc::new(LeaseNumber(self.issued, self.commands.clone())))
    }
}

impl Engine {
    pub fn start(runner: Box<dyn Runner>, cache: Cache, limits: Limits) -> Result<Self> {
        let (commands, inbox) = mpsc::channel();
        let unseen = Arc::new(AtomicUsize::new(0));
        let leases = Leases { holds: Default::default(), issued: 0, commands: commands.clone() };
        let core = Core::new(runner, cache, limits, leases, unseen.clone());
        let thread = std::thread::Builder::new().name("retake-engine".into()).spawn(move || serve(core, &inbox));
        let thread = thread
            .map_err(|cause| error!(Memory, "can't start a thread ({cause})").with_hint("close other programs"))?;
        Ok(Self { commands, unseen, thread: Some(thread) })
    }

    pub fn submit(&self, job: Job) {
        self.send(move |core| core.submit(job));
    }

    /// Runs `work` on the engine's thread, between two steps.
    pub fn call<T: Send + 'static>(&self, work: impl FnOnce(&mut Core) -> T + Send + 'static) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.send(move |core| drop(reply.send(work(core))));
        answer.recv().map_err(|_| stopped())
    }

    /// Cuts `erased` out of the K/V that is cached for `tokens`, and turns the later keys to their new positions.
    /// Gives the remaining tokens, which are marked as approximate if any K/V was moved.
    pub fn shift(&self, tokens: Tokens, erased: Range<usize>, terms: Terms) -> Result<(Tokens, Lease)> {
        self.call(move |core| core.shift(&tokens, erased, terms))?
    }

    fn send(&self, work: impl FnOnce(&mut Core) + Send + 'static) {
        self.unseen.fetch_add(1, Relaxed);
        // If the engine has stopped, this drops the work's channels, which is how its caller hears.
        let _ = self.commands.send(Command::Call(Box::new(work)));
    }
}

pub fn stopped() -> Error {
    error!(Device, "the engine has stopped").with_hint("start retake again")
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.unseen.fetch_add(1, Relaxed);
        let _ = self.commands.send(Command::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

fn serve(mut core: Core, inbox: &Receiver<Command>) {
    loop {
        let next = if core.is_idle() { inbox.recv().map_err(|_| TryRecvError::Disconnected) } else { inbox.try_recv() };
        match next {
            Ok(Command::Call(work)) => {
                core.unseen.fetch_sub(1, Relaxed);
                work(&mut core);
            }
            Ok(Command::Release(number)) => core.release(number),
            Ok(Command::Stop) | Err(TryRecvError::Disconnected) => return core.stop(),
            Err(TryRecvError::Empty) => core.step(),
        }
    }
}
