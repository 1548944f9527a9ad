//! Ctrl-C as a request to stop, which work in progress looks at.

use signal_hook::consts::{SIGINT, SIGXFSZ};
use signal_hook::flag;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

static ASKED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C only asks. If it can't be caught, it still ends the process.
pub fn catch() {
    let _ = flag::register_conditional_shutdown(SIGINT, 130, FATAL.clone());
    let _ = flag::register(SIGINT, ASKED.clone());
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

/// Makes a write past the limit on file sizes fail like one to a full disk.
pub fn survive_file_size_limit() {
    let _ = flag::register(SIGXFSZ, Arc::default());
}
