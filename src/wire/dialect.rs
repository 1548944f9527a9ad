//! How each dialect words a failure.

use super::exchange::Fault;
use super::{anthropic, ollama, openai, responses};
use crate::{Error, Setting, Wording};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    OpenAi,
    Responses,
    Anthropic,
    Ollama,
}

impl Dialect {
    /// `wording` is for the settings that no request can change.
    pub fn error(self, fault: Fault, cause: &Error, wording: Wording) -> Value {
        let message = cause.clone().worded(|setting| self.words_for(setting).or(wording(setting))).to_string();
        match self {
            Self::OpenAi | Self::Responses => openai::objects::error(fault, &message, self.field_at_fault(cause)),
            Self::Anthropic => anthropic::objects::error(fault, &message),
            Self::Ollama => ollama::objects::error(&message),
        }
    }

    pub fn field_at_fault(self, cause: &Error) -> Option<&'static str> {
        match cause.setting()? {
            Setting::Field(name) => Some(name),
            setting => self.words_for(setting)?.strip_prefix('`')?.strip_suffix('`'),
        }
    }

    fn words_for(self, setting: Setting) -> Option<&'static str> {
        let own = match self {
            Self::OpenAi => None,
            Self::Responses => responses::field_for(setting),
            Self::Anthropic => anthropic::objects::field_for(setting),
            Self::Ollama => ollama::objects::field_for(setting),
        };
        own.or(openai::objects::field_for(setting))
    }
}
