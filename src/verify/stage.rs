//! The results of a verification.

use serde::Serialize;

/// One comparison. It serializes as the record that `retake verify --json` prints.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename = "stage")]
#[non_exhaustive]
pub struct Stage {
    /// What was done.
    #[serde(rename = "stage")]
    pub name: String,
    /// Whether it held.
    pub result: Verdict,
    /// How much of the prompt was reused.
    pub cached_tokens: usize,
    /// How much wasn't.
    pub computed_tokens: usize,
    /// The time of the reply.
    pub total_ms: f64,
    /// The time of the cold run.
    pub cold_ms: f64,
    /// The largest difference of a logit. Absent where the stage has no logits.
    pub largest_difference: Option<f32>,
    /// The reply. For random operations that failed, the operations.
    pub text: String,
}

/// Whether a stage held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Verdict {
    /// It did.
    Pass,
    /// It didn't, which is a bug in retake or a fault of the machine.
    Fail,
    /// It doesn't apply to this model, or to this saved reply.
    #[default]
    Skip,
}

/// What happens during a verification.
#[non_exhaustive]
pub enum Progress<'a> {
    /// A reply has been compared.
    Compared(&'a Stage),
    /// This many of the random operations are done.
    Operations(usize),
    /// A chance to stop.
    Waiting,
}

impl Stage {
    /// Whether its result is [`Verdict::Fail`].
    pub fn failed(&self) -> bool {
        self.result == Verdict::Fail
    }
}

impl Verdict {
    pub(super) fn of(passed: bool) -> Self {
        if passed { Self::Pass } else { Self::Fail }
    }
}
