//! What a request asks, in no dialect.

use super::ending::Ending;
use super::model::Venue;
use crate::wire::fields::{field, invalid};
use crate::{Error, Goal, Message, Prompt, Result, Role, Setting, Settings};
use serde_json::Value;

/// One coding agent begins its system prompt with this line, which changes on every request.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

pub struct Ask {
    /// There are none in a request that only loads its model.
    pub inputs: Vec<Input>,
    /// How many replies each input gets.
    pub copies: usize,
    pub settings: Settings,
    pub goal: Goal,
    pub score_prompt: bool,
    /// How much of each reply's text the client sent itself, and so isn't sent back.
    pub given_bytes: usize,
    pub salt: String,
    pub streamed: bool,
    /// Whether the model is to be unloaded afterwards.
    pub unloads: bool,
    /// For the log: what of the request was left out.
    pub notices: Vec<String>,
}

pub enum Input {
    Messages(Vec<Message>),
    Raw(String),
    Tokens(Vec<u32>),
}

impl Ask {
    /// With no input so far.
    pub fn new(body: &Value, settings: Settings) -> Result<Self> {
        Ok(Self {
            inputs: Vec::new(),
            copies: 1,
            settings,
            goal: Goal::Reply,
            score_prompt: false,
            given_bytes: 0,
            salt: field(body, "cache_salt")?.unwrap_or_default(),
            streamed: field(body, "stream")?.unwrap_or(false),
            unloads: false,
            notices: Vec::new(),
        })
    }

    pub fn add_conversation(&mut self, mut messages: Vec<Message>, ending: Ending) {
        drop_billing_header(&mut messages);
        let is_open = |last: &mut Message| last.role == Role::Assistant && last.tool_calls.is_empty();
        let can_go_on = ending == Ending::Continued && messages.len() > 1;
        if let Some(last) = messages.pop_if(|last| can_go_on && is_open(last)).filter(|last| !last.content.is_empty()) {
            self.given_bytes = last.content.len();
            self.settings.reply_start = Some(last.content);
        }
        self.inputs.push(Input::Messages(messages));
    }

    /// For a dialect in which a limit of 0 asks only for the prompt to be read.
    pub fn allow_no_tokens(&mut self) {
        if self.settings.max_tokens == Some(0) {
            self.settings.max_tokens = None;
            self.goal = Goal::Prefill;
        }
    }

    /// Clients ask every model to think, and at any level. This leaves what the model can do, and checks the rest.
    pub fn fit_to(&mut self, Venue { model, defaults, .. }: &Venue) -> Result<()> {
        let settings = &mut self.settings;
        let may_think = model.thinks() && settings.reply_start.is_none();
        if let Some(wanted) = settings.effort {
            settings.effort = model.nearest_effort(wanted);
            settings.think = settings.think.or(may_think.then_some(true));
        }
        // A reply that is continued has no reasoning. That is an error only if the request itself asks for some.
        if settings.reply_start.is_some() && (!model.thinks() || defaults.think == Some(true)) {
            settings.think = None;
        }
        ensure!(
            !(settings.tool_choice.forces_a_call() && settings.tools.is_empty()),
            Error::invalid(Setting::ToolChoice, "asks for a call, and there is no tool that the model can call")
                .with_hint("give a function among the tools, or leave it out")
        );
        settings.validate()
    }

    pub fn replies(&self) -> usize {
        self.inputs.len() * self.copies
    }

    /// Refuses a response that could come to hold more than `most` log-probabilities. `limit` is the dialect's name for
    /// the limit on tokens.
    pub fn check_held_logprobs(&self, most: usize, context: usize, limit: &'static str) -> Result<()> {
        let Some(count) = self.settings.logprobs else { return Ok(()) };
        let replies = self.replies().max(1);
        let most_tokens = most / (replies * (count + 1));
        let generated = if self.goal == Goal::Reply { self.settings.max_tokens.unwrap_or(usize::MAX) } else { 0 };
        let scored = self.inputs.iter().filter(|_| self.score_prompt).map(Input::most_tokens).max().unwrap_or(0);
        let tokens = if self.score_prompt { "tokens, the prompt's included," } else { "tokens" };
        ensure!(
            generated.saturating_add(scored).min(context) <= most_tokens,
            invalid(
                limit,
                format!("must be at most {most_tokens} {tokens} for {replies} choices with these log-probabilities")
            )
            .with_hint("lower it, or ask for fewer of them")
        );
        Ok(())
    }

    /// For a tool that only a vendor's own service can run. Refusing it would lock its client out.
    pub fn leave_out_tool(&mut self, kind: &Value) {
        let kind = crate::error::excerpt(kind.as_str().unwrap_or_default(), 40);
        let notice = format!("left out the tool of the type `{kind}`, which only its vendor can run");
        self.note(notice);
    }

    pub fn note(&mut self, notice: String) {
        const MOST_NOTICES: usize = 8;
        if self.notices.len() < MOST_NOTICES && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}

impl Input {
    /// No token of a text is empty, but for a first one that the model adds, and a space.
    fn most_tokens(&self) -> usize {
        match self {
            Self::Messages(_) => usize::MAX,
            Self::Raw(text) => text.len() + 2,
            Self::Tokens(ids) => ids.len(),
        }
    }
}

impl From<Input> for Prompt {
    fn from(input: Input) -> Self {
        match input {
            Input::Messages(messages) => Self::messages(messages),
            Input::Raw(text) => Self::raw(text),
            Input::Tokens(ids) => Self::tokens(ids),
        }
    }
}

fn drop_billing_header(messages: &mut Vec<Message>) {
    let Some(first) = messages.first_mut().filter(|first| first.role == Role::System) else { return };
    let Some(after) = first.content.strip_prefix(BILLING_HEADER) else { return };
    let (line, later) = after.split_once('\n').unwrap_or((after, ""));
    // A proxy may have joined the prompt's parts with nothing between them.
    let is_field = |piece: &&str| piece.ends_with(';') && !piece.trim().contains(' ');
    let fields_len: usize = line.split_inclusive(';').take_while(is_field).map(str::len).sum();
    let is_joined =
        fields_len > 0 && line[fields_len..].trim_end().contains(' ') && !line[fields_len..].starts_with(' ');
    first.content = if is_joined { &after[fields_len..] } else { later.trim_start_matches(['\r', '\n']) }.into();
    if first.content.is_empty() {
        messages.remove(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_billing_header_goes_and_nothing_else_does() {
        for (header, rest) in [
            (" cc_version=2.1; cch=a5145;\n", "Be brief; be kind.\nGo."),
            (" cc_version=2.1; cch=a5145;", "Be brief; be kind.\nGo."),
            (" cc_version=2.1;cch=a5145\r\n\r\n", "Be brief."),
            (" any words at all\n", "Be brief."),
        ] {
            let mut messages = Message::prompt(Some(&format!("{BILLING_HEADER}{header}{rest}")), "a");
            drop_billing_header(&mut messages);
            assert_eq!(messages, Message::prompt(Some(rest), "a"));
        }
        let mut messages = Message::prompt(Some(&format!("{BILLING_HEADER} cch=1;")), BILLING_HEADER);
        drop_billing_header(&mut messages);
        assert_eq!(messages, [Message::user(BILLING_HEADER)]);
    }
}
