//! The thread that engines run on, and each engine's handle. The thread sleeps when no engine has a job.

use super::core::{Core, Limits};
use super::draft::Scout;
use super::job::Job;
use super::lease::{Lease, LeaseId, Leases};
use super::rota::{EngineId, Rota};
use super::tokens::Tokens;
use crate::cache::{Cache, Terms};
use crate::error::{Error, Result};
use crate::step::Runner;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

pub struct Driver {
    commands: Sender<Command>,
    /// Calls that the thread hasn't seen yet. Background work gives way to them in the middle of a step.
    unseen: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

/// One model's jobs and cache. Dropping it ends the jobs, and finishes writing the K/V.
pub struct Engine {
    driver: Arc<Driver>,
    id: EngineId,
    pulse: Weak<()>,
}
enum Command {
    Call(Box<dyn FnOnce(&mut Rota) + Send>),
    Release(EngineId, LeaseId),
    Stop,
}

impl Driver {
    pub fn start() -> io::Result<Self> {
        let (commands, inbox) = mpsc::channel();
        let unseen = Arc::new(AtomicUsize::new(0));
        let rota = Rota::new(unseen.clone());
        let thread = thread::Builder::new().name("retake-engine".into()).spawn(move || serve(rota, &inbox))?;
        Ok(Self { commands, unseen, thread: Some(thread) })
    }

    /// Returns once all engines have evicted what their budgets no longer allow.
    pub fn fit_budgets(&self) -> Result<()> {
        self.call(|rota| {
            rota.fit_budgets();
            Some(())
        })
    }

    /// If `work` is never run, it is dropped with its channels, which is how its caller hears.
    fn send(&self, work: impl FnOnce(&mut Rota) + Send + 'static) {
        self.unseen.fetch_add(1, Relaxed);
        let _ = self.commands.send(Command::Call(Box::new(work)));
    }

    fn call<T: Send + 'static>(&self, work: impl FnOnce(&mut Rota) -> Option<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.send(move |rota| {
            let _ = reply.send(work(rota));
        });
        ensure!(!self.is_this_thread(), stopped());
        answer.recv().ok().flatten().ok_or_else(stopped)
    }

    /// Waking a task can drop it, and with it the last user of an engine. The thread can't wait for itself then.
    fn is_this_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|own| own.thread().id() == thread::current().id())
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Stop);
        if !self.is_this_thread()
            && let Some(thread) = self.thread.take()
        {
            let _ = thread.join();
        }
    }
}

impl Engine {
    pub fn start(driver: &Arc<Driver>, runner: Box<dyn Runner>, cache: Cache, limits: Limits) -> Self {
        let id = EngineId::fresh();
        let commands = driver.commands.clone();
        let leases = Leases::new(Arc::new(move |lease| {
            let _ = commands.send(Command::Release(id, lease));
        }));
        let core = Core::new(runner, cache, limits, leases);
        let pulse = Arc::downgrade(&core.pulse);
        driver.send(move |rota| rota.add(id, core));
        Self { driver: driver.clone(), id, pulse }
    }

    /// Gives it a draft model, before any job.
    pub fn engage(&self, scout: Scout) {
        let id = self.id;
        self.driver.send(move |rota| {
            rota.with(id, |core| core.scout = Some(scout));
        });
    }

    pub fn is_alive(&self) -> bool {
        self.pulse.strong_count() > 0
    }

    pub fn submit(&self, job: Job) {
        let id = self.id;
        self.driver.send(move |rota| {
            rota.with(id, |core| core.submit(job));
        });
    }

    /// Has the engine look at its paused jobs.
    pub fn wake(&self) {
        let id = self.id;
        self.driver.send(move |rota| {
            rota.with(id, Core::wake);
        });
    }

    /// Runs `work` on the driver's thread, between two steps.
    pub fn call<T: Send + 'static>(&self, work: impl FnOnce(&mut Core) -> T + Send + 'static) -> Result<T> {
        let id = self.id;
        self.driver.call(move |rota| rota.with(id, work))
    }

    /// Cuts `erased` out of the K/V that is cached for `tokens`, and rotates the later keys to their new positions.
    /// Gives the remaining tokens, which are marked as approximate if any K/V was moved.
    pub fn shift(&self, tokens: Tokens, erased: Range<usize>, terms: Terms) -> Result<(Tokens, Lease)> {
        self.call(move |core| core.shift(&tokens, erased, terms))?
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let id = self.id;
        // The core is dropped on this thread, so that other engines don't wait while its K/V is written.
        let _core = self.driver.call(move |rota| rota.remove(id));
    }
}

pub fn stopped() -> Error {
    error!(Device, "the engine has stopped").with_hint("start retake again")
}

fn serve(mut rota: Rota, inbox: &Receiver<Command>) {
    loop {
        let next = if rota.is_idle() { inbox.recv().map_err(|_| TryRecvError::Disconnected) } else { inbox.try_recv() };
        match next {
            Ok(Command::Call(work)) => {
                rota.unseen.fetch_sub(1, Relaxed);
                work(&mut rota);
            }
            Ok(Command::Release(id, lease)) => {
                rota.with(id, |core| core.release(lease));
            }
            Ok(Command::Stop) | Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) => rota.step(),
        }
        rota.fit_budgets();
    }
}
