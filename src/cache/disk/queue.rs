//! A thread that works on K/V files for any number of caches, in the order in which they ask.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

/// With this much waiting to be written, whoever adds more waits too.
const BACKLOG_BYTES: usize = 1 << 30;

/// Dropping it waits for what is queued.
pub struct TaskQueue {
    tasks: Option<Sender<Task>>,
    backlog_bytes: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

struct Task {
    /// The memory that it keeps until it is done.
    bytes: usize,
    work: Box<dyn FnOnce() + Send>,
}

impl TaskQueue {
    pub fn start(name: &str) -> io::Result<Self> {
        let (tasks, inbox) = mpsc::channel();
        let backlog_bytes = Arc::new(AtomicUsize::new(0));
        let backlog = backlog_bytes.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || serve(inbox, &backlog))?;
        Ok(Self { tasks: Some(tasks), backlog_bytes, thread: Some(thread) })
    }

    pub fn push(&self, bytes: usize, work: impl FnOnce() + Send + 'static) {
        if self.backlog_bytes.load(Relaxed) > BACKLOG_BYTES {
            self.flush();
        }
        self.send(Task { bytes, work: Box::new(work) });
    }

    /// Returns once everything that was pushed is done.
    pub fn flush(&self) {
        // Nothing is sent. The wait ends when the task drops its end of the channel.
        let (done, wait) = mpsc::channel::<()>();
        self.send(Task { bytes: 0, work: Box::new(move || drop(done)) });
        let _ = wait.recv();
    }

    fn send(&self, task: Task) {
        self.backlog_bytes.fetch_add(task.bytes, Relaxed);
        let tasks = self.tasks.as_ref().expect("only the drop takes it");
        tasks.send(task).expect("the thread lives as long as the queue");
    }
}

impl Drop for TaskQueue {
    fn drop(&mut self) {
        self.tasks = None;
        if let Some(thread) = self.thread.take() {
            // The thread catches its tasks' panics, so it has nothing to report.
            let _ = thread.join();
        }
    }
}

fn serve(inbox: Receiver<Task>, backlog_bytes: &AtomicUsize) {
    for Task { bytes, work } in inbox {
        // A task may call a user's observer, whose panic mustn't stop the other caches' tasks.
        let _ = catch_unwind(AssertUnwindSafe(work));
        backlog_bytes.fetch_sub(bytes, Relaxed);
    }
}
