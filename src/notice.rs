//! Things worth telling a user that are neither results nor errors.

use std::sync::Arc;

/// Progress or a warning, from any thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A file is being downloaded, or weights are being converted.
    #[non_exhaustive]
    Progress {
        /// What is being done, such as `downloading model.safetensors`.
        task: String,
        /// How much is done.
        done_bytes: u64,
        /// How much there is.
        total_bytes: u64,
    },
    /// Something went wrong that costs time but changes no result.
    Warning(String),
    /// A name, or `auto` for the device, could mean several things, and this says which was taken.
    Choice(String),
}

/// Whoever listens for notices. By default nobody does.
#[derive(Clone, Default)]
pub(crate) struct Observer(Option<Arc<dyn Fn(Notice) + Send + Sync>>);

impl Observer {
    pub fn new(observe: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(observe)))
    }

    pub fn progress(&self, task: &str, done_bytes: u64, total_bytes: u64) {
        if let Some(observe) = &self.0 {
            observe(Notice::Progress { task: task.into(), done_bytes, total_bytes });
        }
    }

    /// One that adds `ending` to the name of each task.
    pub fn with_tasks_ending(&self, ending: &'static str) -> Self {
        let Some(observe) = self.0.clone() else { return Self::default() };
        Self::new(move |mut notice| {
            if let Notice::Progress { task, .. } = &mut notice {
                task.push_str(ending);
            }
            observe(notice);
        })
    }

    pub fn chose(&self, message: String) {
        if let Some(observe) = &self.0 {
            observe(Notice::Choice(message));
        }
    }

    pub fn warn(&self, message: impl std::fmt::Display) {
        if let Some(observe) = &self.0 {
            observe(Notice::Warning(message.to_string()));
        }
    }
}
