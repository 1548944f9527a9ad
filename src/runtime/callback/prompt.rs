//! From messages or plain text to the tokens that the engine sees.

use super::{Runtime, Settings};

use crate::engine::Tokens;
use crate::error::Result;
use crate::message::{Message, Role};
use crate::step::Token;
use crate::text::Thinking;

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
        let model = &self.model();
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
        Ok(Prompt::of_tokens(self.model().language.first_token.into_iter().chain(self.tokenize(text)?).collect()))
    }

    pub(crate) fn sibling_with(&self, change: impl FnOnce(&mut super::Options)) -> Result<Self> {
        let mut options = self.options().clone();
        change(&mut options);
        self.sibling(options)
    }

    pub(crate) fn check(&self) -> Result<Result<(), String>> {
        self.engine().call(|core| core.check())
    }
}
