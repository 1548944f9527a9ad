//! How a thinking model sets its reasoning apart from its answer.

/// The markers around a model's reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thinking {
    pub open: &'static str,
    pub close: &'static str,
}

/// Where a reply stands before its first token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// All of it is answer.
    #[default]
    Answer,
    /// It may open with reasoning.
    MayReason(Thinking),
    /// The prompt has opened its reasoning.
    Reasoning(Thinking),
}

impl Thinking {
    const KNOWN: [Self; 2] =
        [Self { open: "<think>", close: "</think>" }, Self { open: "<|channel>thought", close: "<channel|>" }];

    pub fn of_template(template: &str) -> Option<Self> {
        Self::KNOWN.into_iter().find(|markers| template.contains(markers.close))
    }

    pub fn start_after(self, prompt: &str) -> Start {
        if prompt.trim_end().ends_with(self.open) { Start::Reasoning(self) } else { Start::MayReason(self) }
    }

    /// Splits a stored reply that has its reasoning inline.
    pub fn split(self, reply: &str) -> Option<(&str, &str)> {
        let (reasoning, answer) = reply.trim_start().strip_prefix(self.open)?.split_once(self.close)?;
        Some((reasoning.trim(), answer.trim_start()))
    }
}
