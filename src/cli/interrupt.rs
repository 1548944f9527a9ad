//! Ctrl-C as a request to stop, which work in progress looks at.

use crate::platform::signals;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

static ASKED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C only asks.
pub fn catch() {
    signals::catch_interrupt(ASKED.clone(), FATAL.clone());
}

/// While `work` runs, Ctrl-C ends the process at once.
pub fn fatal_during<T>(work: impl FnOnce() -> T) -> T {
    FATAL.store(true, Relaxed);
    let result = work();
    FATAL.store(false, Relaxed);
    result
}

/// Forgets any earlier Ctrl-C.
pub fn clear() {
    ASKED.store(false, Relaxed);
}

pub fn flow() -> ControlFlow<()> {
    if ASKED.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
