//! Worker threads that stay alive between operations.
//!
//! Work is claimed, not assigned, and a call returns when the work is done rather than when every worker has been
//! seen. A worker that the system has put aside therefore holds up nothing but a range that it already claimed.
//! Workers spin briefly between operations and then sleep.

mod disjoint;

pub(super) use disjoint::Disjoint;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long an idle worker stays awake: longer than the gap between two steps.
const AWAKE: Duration = Duration::from_millis(2);
const SPINS_BEFORE_YIELD: u32 = 400;

pub struct Pool {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
}

/// Where the caller posts an operation, and the threads claim its items.
struct Board {
    /// The operation's grain in the high half, and its count of unclaimed items in the low half.
    open: AtomicU64,
    /// Items that are unclaimed or still being worked on.
    pending: AtomicUsize,
    operation: AtomicPtr<Operation<'static>>,
    /// How many threads take part, the caller included. Workers past these sleep.
    threads: AtomicUsize,
    panicked: AtomicBool,
    closing: AtomicBool,
}

struct Operation<'a> {
    count: usize,
    work: &'a (dyn Fn(Range<usize>) + Sync),
}

impl Pool {
    /// `threads` counts the caller. Where the system refuses a thread, the others do its share.
    pub fn new(threads: usize) -> Self {
        let board = Arc::new(Board {
            open: AtomicU64::new(0),
            pending: AtomicUsize::new(0),
            operation: AtomicPtr::default(),
            threads: AtomicUsize::new(1),
            panicked: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        });
        let mut pool = Self { board, workers: Vec::new() };
        pool.set_threads(threads);
        pool
    }

    fn set_threads(&mut self, threads: usize) {
        if self.board.threads.load(Relaxed) == threads {
            return;
        }
        self.board.threads.store(threads.max(1), Relaxed);
        for number in self.workers.len() + 1..threads {
            let board = Arc::clone(&self.board);
            let builder = thread::Builder::new().name("retake-worker".into());
            let Ok(worker) = builder.spawn(move || board.serve(number)) else { break };
            self.workers.push(worker);
        }
    }

    /// Calls `work` on disjoint ranges that cover `0..count`, each of `grain` items or more unless it is the last.
    pub fn run(&mut self, count: usize, grain: usize, work: impl Fn(Range<usize>) + Sync) {
        let helper_count = self.workers.len().min(self.board.threads.load(Relaxed) - 1);
        let helpers = &self.workers[..helper_count];
        if count <= grain || helpers.is_empty() {
            return work(0..count);
        }
        let board = &*self.board;
        let operation = Operation { count, work: &work };
        let items = u32::try_from(count).expect("an operation has fewer than 2^32 items");
        board.operation.store(std::ptr::from_ref(&operation).cast_mut().cast(), Relaxed);
        board.pending.store(count, Relaxed);
        board.open.store((grain.max(1) as u64) << 32 | u64::from(items), Release);
        for worker in helpers {
            worker.thread().unpark();
        }
        while board.claim() {}
        let mut spins = 0;
        while board.pending.load(Acquire) != 0 {
            pause(&mut spins);
        }
        let panicked = board.panicked.swap(false, Relaxed);
        assert!(!panicked, "a kernel panicked");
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
        self.board.closing.store(true, Release);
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

impl Board {
    /// The loop of worker `number`, counted from 1.
    fn serve(&self, number: usize) {
        let mut spins = 0;
        let mut idle_since = None;
        while !self.closing.load(Acquire) {
            if number < self.threads.load(Relaxed) && self.claim() {
                spins = 0;
                idle_since = None;
            } else if spins >= SPINS_BEFORE_YIELD && idle_since.get_or_insert_with(Instant::now).elapsed() > AWAKE {
                thread::park();
            } else {
                pause(&mut spins);
            }
        }
    }

    /// Does one range, if there is one. Ranges start long, which suits memory, and get short, so that threads end
    /// together.
    fn claim(&self) -> bool {
        let threads = self.threads.load(Relaxed) as u64;
        let grain = |open: u64| open >> 32;
        let left = |open: u64| open & u64::from(u32::MAX);
        let size = |open: u64| (left(open) / (2 * threads)).max(grain(open)).min(left(open));
        let after_claim = |open: u64| (left(open) > 0).then(|| open - size(open));
        let Ok(open) = self.open.fetch_update(Acquire, Relaxed, after_claim) else { return false };

        // SAFETY: `run` keeps its operation alive and in place until every claimed item is done, and ours aren't.
        let operation = unsafe { &*self.operation.load(Relaxed) };
        let start = operation.count - left(open) as usize;
        let size = size(open) as usize;
        if catch_unwind(AssertUnwindSafe(|| (operation.work)(start..start + size))).is_err() {
            self.panicked.store(true, Relaxed);
        }
        self.pending.fetch_sub(size, Release);
        true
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
