//! How a command that ran to its end went.

/// Whether all of a command's checks and rows succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conclusion {
    Passed,
    Failed,
}

impl Conclusion {
    pub fn of(failures: usize) -> Self {
        if failures == 0 { Self::Passed } else { Self::Failed }
    }
}
