//! Going on from the last reply: from its end, or from one of its tokens.

use super::spelling::Spelling;
use super::state::Chat;
use crate::error::Result;
use crate::runtime::reply::{Event, Reply};
use crate::session::Action;
use crate::step::Token;
use std::ops::ControlFlow;

impl Chat {
    /// Goes on from the last reply, if that was cut, stopped, edited or imported, or is another model's.
    ///
    /// It keeps its seed and its form, so a reply that was cut ends as it would have without the cut. The events and
    /// [`Reply::text`] have all of it, while its earlier tokens count as part of the prompt.
    pub fn continue_reply(&mut self, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        let Spelling { turn, task, is_complete } = self.spell_last_reply()?;
        let hint = if self.waiting_calls().is_empty() { "ask for more, or edit it first" } else { "answer its calls" };
        ensure!(!is_complete, error!(Request, "the model has finished that reply").with_hint(hint));
        let (answer, reply) = self.answer_turn(turn, &[], task, on_event)?;
        self.save_answers(Action::Continue, turn, &[answer])?;
        Ok(reply)
    }

    /// Keeps the last reply's [tokens](Self::tokens) before this one, counted from 1, puts `text` in its place, and
    /// goes on as [`continue_reply`](Self::continue_reply) does. The old reply stays a take, as after a retry.
    ///
    /// Without a text, it takes the likeliest other token that the reply may have. A word in the place of a token that
    /// began with a space keeps that space.
    pub fn retry_at(
        &mut self,
        token: usize,
        text: Option<&str>,
        mut on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let mut spelling = self.spell_last_reply()?;
        let count = spelling.task.kept.len();
        ensure!(
            (1..=count).contains(&token),
            error!(Request, "the last reply has no token {token}").with_hint(format!("it has {count}, counted from 1"))
        );
        spelling.task.kept.truncate(token);
        let replacement = match text {
            Some(text) => self.spell_in_place_of(spelling.task.kept[token - 1], text)?,
            None => vec![self.runner_up(&spelling, &mut on_event)?],
        };
        let Spelling { turn, mut task, .. } = spelling;
        task.kept.splice(token - 1.., replacement);
        let (answer, reply) = self.answer_turn(turn, &[], task, on_event)?;
        self.save_answers(Action::Retry, turn, &[answer])?;
        Ok(reply)
    }

    fn spell_in_place_of(&self, old: Token, text: &str) -> Result<Vec<Token>> {
        ensure!(!text.is_empty(), error!(Request, "the text is empty").with_hint("leave it out for the runner-up"));
        self.runtime.check_size(&[text])?;
        let keeps_space = self.runtime.token_bytes(old).starts_with(b" ") && text.starts_with(char::is_alphanumeric);
        let text = if keeps_space { format!(" {text}") } else { text.into() };
        self.runtime.language().tokenizer.encode_exactly(&text).map_or_else(|| self.runtime.tokenize(&text), Ok)
    }

    /// The likeliest token but the last that is kept, of those that could have been sampled in its place.
    fn runner_up(&self, spelling: &Spelling, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Token> {
        let Spelling { turn, task, .. } = spelling;
        let prompt = self.scoring_view(*turn, task)?.prompt;
        let (_, before) = task.kept.split_last().expect("a token was chosen");
        let is_possible = |&token: &Token| {
            let fits = |mut guidance| self.runtime.follow(&mut guidance, &[before, &[token]].concat());
            !self.runtime.language().suppressed.contains(&token)
                && self.runtime.guidance(&prompt, &task.settings, None).and_then(fits).is_ok()
        };
        let scored = self.score_tokens(spelling, on_event)?.pop().expect("a token was chosen");
        scored.runners_up.iter().map(|candidate| candidate.id).find(is_possible).ok_or_else(|| {
            error!(Request, "no runner-up there fits the reply's constraint or its tools").with_hint("give a text")
        })
    }
}
