//! What an answer must fit.

use crate::error::Setting;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What an answer must fit. The model isn't shown it, so say in the prompt what is wanted.
///
/// A thinking model reasons freely first. Only a reply that a limit or the caller cuts short can fail to fit.
///
/// ```no_run
/// # use retake::{Constraint, Options, Prompt, Request, Runtime};
/// # let runtime = Runtime::open(Options::new("smollm2-135m"))?;
/// let mut settings = runtime.settings();
/// settings.constraint = Some(Constraint::Choices(vec!["Yes".into(), "No".into()]));
/// let reply = runtime.submit(Request::new(Prompt::question("Is ice cold?"), &settings))?.wait()?;
/// println!("{} {:?}", reply.text, reply.choice_logprobs);
/// # Ok::<(), retake::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Constraint {
    /// JSON on one line that is valid under this JSON Schema. A keyword that can't be enforced is refused.
    Schema(Value),
    /// Text that this regular expression matches whole.
    Regex(String),
    /// Text that this Lark grammar derives from its rule `start`.
    Grammar(String),
    /// One of these texts. The reply has each one's log-probability.
    Choices(Vec<String>),
}

impl Constraint {
    pub(crate) fn choices(&self) -> Option<&[String]> {
        if let Self::Choices(choices) = self { Some(choices) } else { None }
    }

    pub(crate) fn setting(&self) -> Setting {
        match self {
            Self::Schema(_) => Setting::Schema,
            Self::Regex(_) => Setting::Regex,
            Self::Grammar(_) => Setting::Grammar,
            Self::Choices(_) => Setting::Choices,
        }
    }
}
