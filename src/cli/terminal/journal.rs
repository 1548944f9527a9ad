//! A server's log on standard error. Whoever adds a line never waits, even if nobody reads that stream.

use super::print::note;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

const WAITING_LINES: usize = 1024;
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct Journal {
    sender: SyncSender<Item>,
    /// Lines that there was no room for, since the last that there was.
    lost: AtomicUsize,
}

enum Item {
    Line(String),
    /// It is dropped once all before it are written.
    Mark(#[expect(dead_code, reason = "only its drop matters")] mpsc::Sender<()>),
}

impl Journal {
    pub fn start() -> io::Result<Self> {
        let (sender, items) = mpsc::sync_channel(WAITING_LINES);
        std::thread::Builder::new().spawn(move || {
            for item in items {
                if let Item::Line(line) = item {
                    note(line);
                }
            }
        })?;
        Ok(Self { sender, lost: AtomicUsize::new(0) })
    }

    pub fn add(&self, line: &str) {
        let lost = self.lost.swap(0, Relaxed);
        let gap = if lost > 0 { format!(" ({lost} earlier lines weren't read in time)") } else { String::new() };
        let time = jiff::ZonedDateTime::now().strftime("%F %T").to_string();
        if self.sender.try_send(Item::Line(format!("{time} {line}{gap}"))).is_err() {
            self.lost.fetch_add(lost + 1, Relaxed);
        }
    }

    /// Gives what waits a moment to be written.
    pub fn flush(&self) {
        let (mark, reached) = mpsc::channel();
        if self.sender.try_send(Item::Mark(mark)).is_ok() {
            let _ = reached.recv_timeout(LAST_WAIT);
        }
    }
}
