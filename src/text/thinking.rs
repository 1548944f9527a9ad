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
    /// It is in parts, each with a [`header`].
    Channels,
    /// The same, where the prompt has opened the last part, which is the answer.
    FinalChannel,
}

/// What begins each part of a reply that is in channels, as in `<|start|>assistant<|channel|>final<|message|>`.
pub mod header {
    pub const BEGINNINGS: [&str; 3] = ["<|start|>", "<|channel|>", "to="];
    pub const REASONING: &str = "<|channel|>analysis";
    pub const END: &str = "<|message|>";
    /// What follows the end of any part but the last.
    pub const NEXT: &str = "<|start|>assistant";
    /// The rest of the header of what a model says before its calls.
    pub const PREAMBLE: &str = "<|channel|>commentary<|message|>";
    /// The same for its answer.
    pub const FINALS: [&str; 2] = ["<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>"];
}

impl Start {
    pub fn may_reason(self) -> bool {
        !matches!(self, Self::Answer | Self::FinalChannel)
    }

    /// What takes a prompt from here to the answer, with no reasoning, and where the reply stands then.
    pub fn skip_to_answer(self, gap: &str) -> (String, Self) {
        match self {
            Self::Reasoning(markers) => (format!("\n{}{gap}", markers.close), Self::Answer),
            Self::Channels => (header::FINALS[0].into(), Self::FinalChannel),
            Self::MayReason(_) => (String::new(), Self::Answer),
            Self::Answer | Self::FinalChannel => (String::new(), self),
        }
    }
}

impl Thinking {
    pub const CHANNELS: Self = Self { open: "<|channel|>analysis<|message|>", close: "<|end|>" };
    const PAIRS: [Self; 3] = [
        Self { open: "<think>", close: "</think>" },
        Self { open: "<|channel>thought", close: "<channel|>" },
        Self { open: "[THINK]", close: "[/THINK]" },
    ];

    pub fn of_template(template: &str) -> Option<Self> {
        if template.contains(Self::CHANNELS.open) {
            return Some(Self::CHANNELS);
        }
        Self::PAIRS.into_iter().find(|markers| template.contains(markers.open) || template.contains(markers.close))
    }

    /// All that a reply's stream must see of its control tokens.
    pub fn markers(self) -> Vec<&'static str> {
        let mut markers = vec![self.open, self.close];
        if self == Self::CHANNELS {
            markers.extend(header::BEGINNINGS);
            markers.push(header::END);
        }
        markers
    }

    pub fn start_after(self, prompt: &str) -> Start {
        if self == Self::CHANNELS {
            Start::Channels
        } else if prompt.trim_end().ends_with(self.open) {
            Start::Reasoning(self)
        } else {
            Start::MayReason(self)
        }
    }

    /// Splits a stored reply that has its reasoning inline.
    pub fn split(self, reply: &str) -> Option<(&str, &str)> {
        let (reasoning, mut answer) = reply.trim_start().strip_prefix(self.open)?.split_once(self.close)?;
        if self == Self::CHANNELS {
            answer = answer.split_once(header::END).map_or(answer, |(_, text)| text);
        }
        Some((reasoning.trim(), answer.trim_start()))
    }

    /// The same for one whose reasoning was opened by its prompt.
    pub fn split_unopened(self, reply: &str) -> Option<(&str, &str)> {
        let (reasoning, answer) = reply.rsplit_once(self.close)?;
        Some((reasoning.trim(), answer.trim_start()))
    }
}
