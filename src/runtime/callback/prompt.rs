//! From messages or plain text to the tokens that the engine sees.

use super::{Runtime, Settings};
use crate::cache::common_len;
use crate::engine::Tokens;
use crate::error::{Error, Result, Setting};
use crate::message::{Message, Role};
use crate::step::Token;
use crate::text::Thinking;

/// No vocabulary has a longer token, so text of more than this many bytes a position can be refused unread.
const LONGEST_TOKEN_BYTES: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Prompt {
    pub tokens: Tokens,
    /// Whether the reply starts a message, rather than going on with the text.
    pub is_chat: bool,
    /// The model's reasoning markers, and whether the prompt has opened its reasoning.
    pub thinking: Option<(Thinking, bool)>,
}

impl Prompt {
    pub fn of_tokens(ids: Vec<Token>) -> Self {
        Self { tokens: Tokens::new(ids), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.tokens.ids.len()
    }
}

impl Runtime {
    pub(crate) fn prompt(&self, messages: &[Message], settings: &Settings) -> Result<Prompt> {
        ensure!(!messages.is_empty(), error!(Request, "there are no messages").with_hint("give at least one"));
        self.check_bytes(messages.iter().map(|message| message.content.len()).sum())?;
        let model = &self.0.model;
        let escape = |message: &Message| {
            let inline = model
                .language
                .thinking
                .filter(|_| message.role == Role::Assistant)
                .and_then(|markers| markers.split(&message.content));
            let (reasoning, content) = inline
                .map_or((message.reasoning.as_deref(), message.content.as_str()), |(reasoning, answer)| {
                    (Some(reasoning), answer)
                });
            Message {
                role: message.role,
                content: model.language.tokenizer.escape(content),
                reasoning: reasoning.map(|text| model.language.tokenizer.escape(text)),
            }
        };
        let text =
            model.language.template.render(&messages.iter().map(escape).collect::<Vec<_>>(), settings.rendering()?)?;
        let thinking = model.language.thinking.map(|markers| (markers, text.trim_end().ends_with(markers.open)));
        Ok(Prompt { tokens: Tokens::new(model.language.tokenizer.encode(&text)?), is_chat: true, thinking })
    }

    /// Plain text to continue, with no template.
    pub(crate) fn raw_prompt(&self, text: &str) -> Result<Prompt> {
        self.check_bytes(text.len())?;
        Ok(Prompt::of_tokens(self.0.model.language.first_token.into_iter().chain(self.tokenize(text)?).collect()))
    }

    /// The tokens that any next question after `messages` will begin with.
    pub(crate) fn coming_prefix(&self, messages: &[Message], settings: &Settings) -> Result<Vec<Token>> {
        let with = |question: &str| self.tokenize_chat(&[messages, &[Message::user(question)]].concat(), settings);
        let (mut one, other) = (with("A")?, with("9")?);
        one.truncate(common_len(&one, &other));
        Ok(one)
    }

    pub(crate) fn check_bytes(&self, bytes: usize) -> Result<()> {
        // Up to a megabyte, counting exactly is quick.
        let least = bytes / LONGEST_TOKEN_BYTES;
        if bytes > 1 << 20 && least > self.context() {
            Err(self.too_long(format_args!("over {least}")))
        } else {
            Ok(())
        }
    }

    pub(crate) fn too_long(&self, tokens: impl std::fmt::Display) -> Error {
        let context = self.context();
        let hint = if context < self.0.model.context() {
            phrase!["shorten it, or raise ", Setting::Context]
        } else {
            phrase!["shorten it"]
        };
        error!(ContextFull, "the prompt has {tokens} tokens, and the context of {context} must hold it and the reply")
            .with_hint(hint)
            .about(Setting::Context)
    }
}
