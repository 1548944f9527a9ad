//! Bars, and a runtime's notices.

use super::print::{note, warn};
use super::text::harmless;
use crate::Notice;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};

/// A bar on standard error, if that is a terminal. It clears itself when dropped.
pub fn bar(task: &str, total: u64, amounts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{msg}} [{{bar:24}}] {amounts}, {{eta}} left"))
        .expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style.progress_chars("=> "))
        .with_message(harmless(task))
        .with_finish(ProgressFinish::AndClear)
}

/// Shows a runtime's progress and warnings.
pub fn notices() -> impl Fn(Notice) + Send + Sync {
    const WORTH_SHOWING_BYTES: u64 = 20 << 20;
    let current = Mutex::new(None::<ProgressBar>);
    move |notice| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        match notice {
            Notice::Progress { task, done_bytes, total_bytes }
                if total_bytes > WORTH_SHOWING_BYTES && done_bytes < total_bytes =>
            {
                current.take_if(|bar| bar.message() != task);
                let start = || {
                    if !io::stderr().is_terminal() && task.starts_with("download") {
                        note(format_args!("{task} ({})", bytesize::ByteSize(total_bytes)));
                    }
                    bar(&task, total_bytes, "{bytes}/{total_bytes}")
                };
                current.get_or_insert_with(start).set_position(done_bytes);
            }
            Notice::Progress { .. } => *current = None,
            Notice::Choice(text) => {
                *current = None;
                note(text);
            }
            Notice::Warning(text) => {
                *current = None;
                warn(text);
            }
        }
    }
}
