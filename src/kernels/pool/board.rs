//! Where the caller posts an operation, and the threads claim its items.
//!
//! The items are dealt out in equal shares, each on a cache line of its own. A thread works through its share from the
//! front, which nobody contends and which reads memory in one stream, and then takes from the back of the others'.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::*};

/// Past this many threads, several have one share, so that looking through all shares stays cheap.
const MOST_SHARES: usize = 16;

#[derive(Default)]
pub struct Board {
    shares: [Line<Share>; MOST_SHARES],
    posting: Line<Posting>,
    /// Items that are unclaimed or still being worked on.
    pending: Line<AtomicUsize>,
    panicked: AtomicBool,
}

pub struct Operation<'a> {
    pub count: usize,
    pub grain: usize,
    pub threads: usize,
    pub work: &'a (dyn Fn(Range<usize>) + Sync),
}

/// As long as the longest cache line.
#[derive(Default)]
#[repr(align(128))]
struct Line<T>(T);

/// A thread that is late may read the next operation's figures. That changes only how much it claims, and from where.
#[derive(Default)]
struct Posting {
    /// Counts the operations.
    serial: AtomicU64,
    operation: AtomicPtr<Operation<'static>>,
    grain: AtomicUsize,
    threads: AtomicUsize,
}

impl Board {
    /// # Safety
    /// The board must be done, and `operation` must stay alive and in place until it is done again.
    pub unsafe fn post(&self, operation: &Operation) {
        let Operation { count, grain, threads, .. } = *operation;
        assert!(u32::try_from(count).is_ok(), "an operation has fewer than 2^32 items");
        let posting = &self.posting.0;
        posting.operation.store(std::ptr::from_ref(operation).cast_mut().cast(), Relaxed);
        posting.grain.store(grain.max(1), Relaxed);
        posting.threads.store(threads, Relaxed);
        self.pending.0.store(count, Relaxed);
        let shares = threads.min(MOST_SHARES);
        for (index, share) in self.shares[..shares].iter().enumerate() {
            share.0.fill(count * index / shares..count * (index + 1) / shares);
        }
        posting.serial.fetch_add(1, Release);
    }

    /// Changes with each operation that is posted.
    pub fn serial(&self) -> u64 {
        self.posting.0.serial.load(Acquire)
    }

    pub fn is_done(&self) -> bool {
        self.pending.0.load(Acquire) == 0
    }

    /// Whether any work has panicked since this was last asked.
    pub fn take_panic(&self) -> bool {
        self.panicked.swap(false, Relaxed)
    }

    /// Works, as thread `number`, until nothing is left to claim.
    pub fn work(&self, number: usize) {
        let posting = &self.posting.0;
        let grain = posting.grain.load(Relaxed);
        let threads = posting.threads.load(Relaxed);
        let shares = threads.min(MOST_SHARES);
        // Ranges start long, which suits memory, and get short, so that threads end together.
        let size = |left: usize| (left / (2 * threads.div_ceil(shares))).max(grain).min(left);
        let mut done = 0;
        for distance in 0..shares {
            let share = &self.shares[(number + distance) % shares].0;
            let end = if distance == 0 { End::Front } else { End::Back };
            while let Some(items) = share.claim(end, size) {
                done += items.len();
                // SAFETY: an operation stays until the board is done, which it isn't before these items are counted.
                let operation = unsafe { &*posting.operation.load(Relaxed) };
                if catch_unwind(AssertUnwindSafe(|| (operation.work)(items))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
            }
        }
        if done > 0 {
            self.pending.0.fetch_sub(done, Release);
        }
    }
}

/// A range of unclaimed items, with its end in the high half.
#[derive(Default)]
struct Share(AtomicU64);

#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

impl Share {
    fn fill(&self, items: Range<usize>) {
        self.0.store(to_bits(items), Release);
    }

    /// `size` says how many to take of the items that are left.
    fn claim(&self, end: End, size: impl Fn(usize) -> usize) -> Option<Range<usize>> {
        let mut claimed = 0..0;
        let take = |bits: u64| {
            let left = bits as u32 as usize..(bits >> 32) as usize;
            let size = size(left.len());
            let rest = match end {
                End::Front => {
                    claimed = left.start..left.start + size;
                    claimed.end..left.end
                }
                End::Back => {
                    claimed = left.end - size..left.end;
                    left.start..claimed.start
                }
            };
            (size > 0).then(|| to_bits(rest))
        };
        self.0.fetch_update(Acquire, Relaxed, take).ok()?;
        Some(claimed)
    }
}

fn to_bits(items: Range<usize>) -> u64 {
    (items.end as u64) << 32 | items.start as u64
}
