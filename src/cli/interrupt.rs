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

/// Says whether Ctrl-C ends the process at once, and forgets any earlier one.
pub fn set_fatal(fatal: bool) {
    FATAL.store(fatal, Relaxed);
    ASKED.store(false, Relaxed);
}

pub fn flow() -> ControlFlow<()> {
    if ASKED.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

pub fn check() -> crate::Result<()> {
    if ASKED.load(Relaxed) { Err(crate::Error::interrupted()) } else { Ok(()) }
}
