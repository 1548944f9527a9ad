//! Between a runtime's callers and its tokens: the template, the tokenizer, and the check that a prompt fits.

use super::instance::Runtime;
use super::prompt::{Encoded, Given, Prompt, without_last_space};
use super::request::Goal;
use super::settings::Settings;
use crate::cache::common_len;
use crate::engine::Tokens;
use crate::error::{Error, Result, Setting};
use crate::message::{Message, Role};
use crate::step::Token;
use crate::text::{Roles, Start};
use crate::tool::Tool;
use std::fmt::Display;

/// No vocabulary has a longer token, so text of more than this many bytes a position can be refused unread.
const LONGEST_TOKEN_BYTES: usize = 256;
/// Up to this size, counting exactly is quick.
const ALWAYS_COUNTED_BYTES: usize = 128 << 10;
/// Longer text is first counted in pieces of this size, each of which has at least 128 tokens.
const PIECE_BYTES: usize = 32 << 10;
/// A cut adds a few tokens, which is far less than this part of a piece's.
const CUT_DIVISOR: usize = 8;

impl Runtime {
    /// Tokenizes a prompt ahead of its requests, and refuses one that a request for a reply would. The result belongs
    /// to this model, and has the date, the thinking, the tools and the reply's start of these settings built in.
    pub fn encode(&self, prompt: Prompt, settings: &Settings) -> Result<Prompt> {
        let encoded = self.encode_any_length(prompt, settings)?;
        self.check_fit(&encoded, &Goal::Reply)?;
        Ok(encoded.into())
    }

    pub(super) fn encode_any_length(&self, prompt: Prompt, settings: &Settings) -> Result<Encoded> {
        match prompt.0 {
            Given::Messages(messages) => self.render(&messages, settings),
            Given::Text(text) => {
                self.check_size(&[&text])?;
                let ids = self.first_token().into_iter().chain(self.tokenize(&text)?).collect();
                self.with_reply_start(Encoded::plain(Tokens::new(ids)), settings)
            }
            Given::Raw(text) => {
                self.check_size(&[&text])?;
                let mut ids = self.tokenize_raw(&text)?;
                if let Some(first) = self.first_token().filter(|first| ids.first() != Some(first)) {
                    ids.insert(0, first);
                }
                self.with_reply_start(Encoded::plain(Tokens::new(ids)), settings)
            }
            Given::Encoded(encoded) => self.with_reply_start(encoded, settings),
        }
    }

    pub(super) fn render(&self, messages: &[Message], settings: &Settings) -> Result<Encoded> {
        ensure!(!messages.is_empty(), error!(Request, "there are no messages").with_hint("give at least one"));
        ensure!(messages.len() <= self.context(), self.too_long(format_args!("over {}", messages.len())));
        self.check_bytes(messages.iter().map(|message| message.content.len() + arguments_len(message)).sum())?;
        // Escaping and rendering copy the text several times.
        self.check_size(&messages.iter().map(|message| self.surely_rendered(message)).collect::<Vec<_>>())?;
        let text = self.render_text(messages, settings)?;
        self.check_size(&[&text])?;
        let prompt = Encoded {
            tokens: Tokens::new(self.language().tokenizer.encode(&text)?),
            opens_message: true,
            start: self.start_after(&text, settings),
            reply_start: None,
            shows_tools: !settings.tools.is_empty(),
        };
        self.with_reply_start(prompt, settings)
    }

    fn render_text(&self, messages: &[Message], settings: &Settings) -> Result<String> {
        let language = self.language();
        let mut escaped = messages.iter().map(|message| self.escape(message)).collect::<Result<Vec<_>>>()?;
        if Roles::may_change(&escaped) {
            escaped = language.roles().adapt(escaped);
        }
        let rendering = language.template.in_own_terms(settings.rendering()?);
        if settings.tools.is_empty() && !messages.iter().any(Message::is_tool_use) {
            return language.template.render(&escaped, rendering);
        }
        let tools: Vec<Tool> = settings.tools.iter().map(|tool| language.tokenizer.escape_tool(tool)).collect();
        language.tool_support().render(&language.template, escaped, &tools, rendering)
    }

    /// A model that is kept from its usual first words may take to reasoning instead, so where thinking is off, a
    /// grammar doesn't offer it.
    fn start_after(&self, prompt: &str, settings: &Settings) -> Start {
        let Some(markers) = self.language().thinking else { return Start::Answer };
        let is_off = settings.think == Some(false) || prompt.trim_end().ends_with(markers.close);
        match markers.start_after(prompt) {
            Start::MayReason(_) if is_off && settings.is_guided() => Start::Answer,
            start => start,
        }
    }

    /// Ends a prompt with the start of its reply, unless it has that.
    fn with_reply_start(&self, mut prompt: Encoded, settings: &Settings) -> Result<Encoded> {
        let Some(start) = settings.reply_start.as_ref().filter(|_| prompt.reply_start.is_none()) else {
            return Ok(prompt);
        };
        self.check_size(&[start])?;
        let language = self.language();
        let (skip, at_answer) = prompt.start.skip_to_answer(language.gap());
        let given = without_last_space(start);
        let exact = language.tokenizer.encode_exactly(given).filter(|_| !prompt.opens_message);
        prompt.tokens.ids.extend(language.tokenizer.encode(&skip)?);
        prompt.tokens.ids.extend(exact.map_or_else(|| self.tokenize(given), Ok)?);
        Ok(Encoded { opens_message: false, start: at_answer, reply_start: Some(start.clone()), ..prompt })
    }

    /// A template may trim a message, and leave out a reply's reasoning.
    fn surely_rendered<'a>(&self, message: &'a Message) -> &'a str {
        let markers = self.language().thinking.filter(|_| message.role == Role::Assistant);
        let parts = markers.and_then(|markers| message.content.rsplit_once(markers.close));
        parts.map_or(message.content.as_str(), |(_, answer)| answer).trim()
    }

    /// A message that is safe to put into the template, with any reasoning that a reply has inline set apart.
    fn escape(&self, message: &Message) -> Result<Message> {
        let tokenizer = &self.language().tokenizer;
        let (reasoning, content) = self.language().reasoning_and_answer(message);
        Ok(Message {
            role: message.role,
            content: tokenizer.escape(content),
            reasoning: reasoning.map(|text| tokenizer.escape(text)),
            tool_calls: message.tool_calls.iter().map(|call| tokenizer.escape_call(call)).collect::<Result<_>>()?,
            tool_call_id: message.tool_call_id.as_ref().map(|id| tokenizer.escape(id)),
            name: message.name.as_ref().map(|name| tokenizer.escape(name)),
        })
    }

    /// The tokens that any next question after `messages` will begin with.
    pub(super) fn coming_prefix(&self, messages: &[Message], settings: &Settings) -> Result<Vec<Token>> {
        let with = |question: &str| self.tokenize_chat(&[messages, &[Message::user(question)]].concat(), settings);
        let mut one = with("A")?;
        let other = with("9")?;
        one.truncate(common_len(&one, &other));
        Ok(one)
    }

    /// Refuses texts that are sure not to fit together, in time and memory that depend on the context and not on them.
    pub(super) fn check_size(&self, texts: &[&str]) -> Result<()> {
        let bytes = texts.iter().map(|text| text.len()).sum();
        if bytes <= ALWAYS_COUNTED_BYTES.max(self.context()) {
            return Ok(());
        }
        self.check_bytes(bytes)?;
        let mut least_tokens = 0;
        for mut rest in texts.iter().copied() {
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
                let tokens = self.language().tokenizer.encode(piece)?.len();
                least_tokens += tokens - tokens.div_ceil(CUT_DIVISOR);
                ensure!(least_tokens <= self.context(), self.too_long(format_args!("over {least_tokens}")));
                rest = after;
            }
        }
        Ok(())
    }

    fn check_bytes(&self, bytes: usize) -> Result<()> {
        let least_tokens = bytes / LONGEST_TOKEN_BYTES;
        ensure!(
            bytes <= ALWAYS_COUNTED_BYTES || least_tokens <= self.context(),
            self.too_long(format_args!("over {least_tokens}"))
        );
        Ok(())
    }

    pub(super) fn check_fit(&self, prompt: &Encoded, goal: &Goal) -> Result<()> {
        ensure!(prompt.len() > 0, error!(Request, "the prompt is empty").with_hint("give some text"));
        self.check_tokens(&prompt.tokens.ids)?;
        let least_reply_len = match goal {
            Goal::Reply => 1,
            Goal::Prefill => 0,
            Goal::Score(scored) => {
                ensure!(!scored.is_empty(), error!(Request, "there is nothing to score").with_hint("give some tokens"));
                self.check_tokens(scored)?;
                scored.len()
            }
        };
        ensure!(prompt.len() + least_reply_len <= self.context(), self.too_long(prompt.len()));
        Ok(())
    }

    pub(super) fn check_tokens(&self, tokens: &[Token]) -> Result<()> {
        let size = self.model().network.vocabulary();
        match tokens.iter().find(|&&token| token as usize >= size) {
            Some(token) => Err(error!(Request, "the token {token} isn't among the model's {size}")
                .with_hint("use this model's own tokenizer")),
            None => Ok(()),
        }
    }

    pub(super) fn too_long(&self, tokens: impl Display) -> Error {
        let context = self.context();
        let can_be_raised = context < self.model().network.context();
        let hint =
            if can_be_raised { phrase!["shorten it, or raise ", Setting::Context] } else { phrase!["shorten it"] };
        error!(ContextFull, "the prompt has {tokens} tokens, and the context of {context} must hold it and the reply")
            .with_hint(hint)
            .about(Setting::Context)
    }
}

fn arguments_len(message: &Message) -> usize {
    message.tool_calls.iter().map(|call| call.arguments.len()).sum()
}
