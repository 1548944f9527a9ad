//! Signals. Only a program may decide what they do, so the library never calls these.

use signal_hook::consts::{SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The exit code of a process that Ctrl-C has ended.
pub const INTERRUPTED_EXIT_CODE: u8 = 130;

/// From now on Ctrl-C sets `asked`, and ends the process only while `fatal` is set.
/// If it can't be caught, it still ends the process.
pub fn catch_interrupt(asked: Arc<AtomicBool>, fatal: Arc<AtomicBool>) {
    let _ = flag::register_conditional_shutdown(SIGINT, INTERRUPTED_EXIT_CODE.into(), fatal);
    let _ = flag::register(SIGINT, asked);
}

/// Makes a write past the limit on file sizes fail like one to a full disk.
pub fn survive_file_size_limit() {
    let _ = flag::register(SIGXFSZ, Arc::default());
}

/// Reading a mapped file that has been cut short, or whose disk has gone, can't be recovered from. From now on it ends
/// the process with this message and the exit code 1, instead of in silence.
pub fn explain_lost_maps(message: &'static str) {
    let is_told = AtomicBool::new(false);
    let explain = move || {
        // Several threads may fault at once. The others come back here until the first has ended the process.
        if is_told.swap(true, Ordering::Relaxed) {
            return;
        }
        let _ = rustix::io::write(rustix::stdio::stderr(), message.as_bytes());
        low_level::exit(1)
    };
    // Rust's own handler would run first and restore the default, under which a second thread's fault ends the process
    // before the message. On Linux it has no other use for this signal.
    #[cfg(target_os = "linux")]
    {
        use nix::sys::signal::{SigHandler, Signal, signal};
        // SAFETY: the default is no function of ours.
        let _ = unsafe { signal(Signal::SIGBUS, SigHandler::SigDfl) };
    }
    // SAFETY: the handler only sets a flag and makes the system calls `write` and `_exit`, which a handler may.
    let _ = unsafe { low_level::register(SIGBUS, explain) };
}

/// From now on `tidy` runs, on a thread of its own, before a hangup or a request to quit ends the process as usual.
/// Nothing can be written to standard output after it.
pub fn before_ending(tidy: fn()) {
    let Ok(mut signals) = Signals::new([SIGHUP, SIGQUIT, SIGTERM]) else { return };
    std::thread::spawn(move || {
        for signal in &mut signals {
            let _output = io::stdout().lock();
            tidy();
            let _ = low_level::emulate_default_handler(signal);
        }
    });
}

/// Ctrl-C, and the system's own request to stop.
pub struct StopRequests {
    terminate: Signal,
    interrupt: Signal,
}

impl StopRequests {
    /// Must be called inside a tokio runtime.
    pub fn listen() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
