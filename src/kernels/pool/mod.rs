//! Worker threads that stay alive between operations.
//!
//! Work is claimed, not assigned, and a call returns when the work is done rather than when every worker has been
//! seen. A worker that the system has put aside therefore holds up nothing but a range that it already claimed.
//! Idle workers spin for as long as a [`Vigil`] is kept and briefly after, and then sleep.

mod board;
mod disjoint;

pub(super) use disjoint::Disjoint;

use board::{Board, Operation};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long an idle worker stays awake: longer than the gap between two steps.
const AWAKE: Duration = Duration::from_millis(2);
const SPINS_BEFORE_YIELD: u32 = 400;

pub struct Pool {
    crew: Arc<Crew>,
    workers: Vec<JoinHandle<()>>,
    /// How many threads the latest operation had work for.
    #[cfg(test)]
    pub latest_pieces: usize,
}

/// What the caller and the workers share.
#[derive(Default)]
struct Crew {
    board: Board,
    /// How many threads take part, the caller included. Workers past these sleep.
    threads: AtomicUsize,
    vigils: AtomicUsize,
    closing: AtomicBool,
    #[cfg(test)]
    naps: AtomicUsize,
}

/// While one of these lives, no worker that takes part falls asleep.
pub struct Vigil(Arc<Crew>);

impl Drop for Vigil {
    fn drop(&mut self) {
        self.0.vigils.fetch_sub(1, Relaxed);
    }
}

impl Pool {
    /// `threads` counts the caller. Where the system refuses a thread, the others do its share.
    pub fn new(threads: usize) -> Self {
        let mut pool = Self {
            crew: Arc::default(),
            workers: Vec::new(),
            #[cfg(test)]
            latest_pieces: 0,
        };
        pool.set_threads(threads);
        pool
    }

    fn set_threads(&mut self, threads: usize) {
        if self.crew.threads.load(Relaxed) == threads {
            return;
        }
        self.crew.threads.store(threads.max(1), Relaxed);
        for number in self.workers.len() + 1..threads {
            let crew = Arc::clone(&self.crew);
            let builder = thread::Builder::new().name("retake-worker".into());
            let Ok(worker) = builder.spawn(move || crew.serve(number)) else { break };
            self.workers.push(worker);
        }
    }

    /// How many threads take part in an operation, the caller included.
    pub fn threads(&self) -> usize {
        self.crew.threads.load(Relaxed).clamp(1, self.workers.len() + 1)
    }

    /// Calls `work` on disjoint ranges that cover `0..count`. No more than `grain` items aren't worth splitting.
    pub fn run(&mut self, count: usize, grain: usize, work: impl Fn(Range<usize>) + Sync) {
        #[cfg(test)]
        {
            self.latest_pieces = count.div_ceil(grain.max(1));
        }
        let threads = self.threads();
        if count <= grain || threads == 1 {
            return work(0..count);
        }
        let board = &self.crew.board;
        let operation = Operation { count, grain, threads, work: &work };
        // SAFETY: only this function posts, and it neither returns nor unwinds before the board is done.
        unsafe { board.post(&operation) };
        self.wake_workers();
        board.work(0);
        let mut spins = 0;
        while !board.is_done() {
            pause(&mut spins);
        }
        assert!(!board.take_panic(), "a kernel panicked");
    }

    pub fn keep_awake(&self) -> Vigil {
        self.crew.vigils.fetch_add(1, Relaxed);
        self.wake_workers();
        Vigil(self.crew.clone())
    }

    #[cfg(test)]
    pub fn naps(&self) -> usize {
        self.crew.naps.load(Relaxed)
    }

    fn wake_workers(&self) {
        for worker in &self.workers[..self.threads() - 1] {
            worker.thread().unpark();
        }
    }

    /// Splits `items` into pieces of `size`, and calls `work` with each piece and its index.
    pub fn each<T: Send>(&mut self, items: &mut [T], size: usize, grain: usize, work: impl Fn(usize, &mut [T]) + Sync) {
        let len = items.len();
        let items = Disjoint::new(items);
        self.run(len.div_ceil(size), grain, |pieces| {
            for index in pieces {
                // SAFETY: each index is given out once, and pieces don't overlap.
                work(index, unsafe { items.slice(index * size..len.min((index + 1) * size)) });
            }
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.crew.closing.store(true, Release);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // A worker catches its kernels' panics, so it has no failure to report.
            worker.join().ok();
        }
    }
}

/// One user's way to a pool that others use too. Their operations run one after another.
#[derive(Clone)]
pub struct SharedPool {
    pool: Arc<Mutex<Pool>>,
    threads: usize,
}

impl SharedPool {
    /// A pool that starts its workers when they are first asked for.
    pub fn new() -> Self {
        Self { pool: Arc::new(Mutex::new(Pool::new(1))), threads: 1 }
    }

    /// The same pool, for a user whose operations run on this many threads.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { pool: self.pool.clone(), threads }
    }

    pub fn lock(&self) -> MutexGuard<'_, Pool> {
        // An operation that panicked has still ended, so the pool is sound.
        let mut pool = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        pool.set_threads(self.threads);
        pool
    }
}

impl Crew {
    /// The loop of worker `number`, counted from 1.
    fn serve(&self, number: usize) {
        let mut seen = 0;
        let mut spins = 0;
        let mut idle_since = None;
        while !self.closing.load(Acquire) {
            let serial = self.board.serial();
            let takes_part = number < self.threads.load(Relaxed);
            if takes_part && serial != seen {
                seen = serial;
                self.board.work(number);
                spins = 0;
                idle_since = None;
            } else if spins < SPINS_BEFORE_YIELD || (takes_part && self.vigils.load(Relaxed) > 0) {
                idle_since = None;
                pause(&mut spins);
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < AWAKE {
                pause(&mut spins);
            } else {
                #[cfg(test)]
                self.naps.fetch_add(1, Relaxed);
                thread::park();
            }
        }
    }
}

fn pause(spins: &mut u32) {
    if *spins < SPINS_BEFORE_YIELD {
        *spins += 1;
        std::hint::spin_loop();
    } else {
        thread::yield_now();
    }
}
