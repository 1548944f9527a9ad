//! How likely the model finds a chat's last reply, token by token.

use super::spelling::Spelling;
use super::state::Chat;
use crate::cache::Storing;
use crate::engine::FinishReason;
use crate::error::{Error, Result};
use crate::runtime::prompt::Encoded;
use crate::runtime::reply::{Event, Reply};
use crate::runtime::request::{Goal, Request};
use crate::runtime::settings::Settings;
use crate::step::Token;
use std::ops::ControlFlow;

const RUNNERS_UP: usize = 4;

/// A token that a reply has, or might have had.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The token.
    pub id: u32,
    /// Its text, with a control marker spelt out, and U+FFFD for part of a character.
    pub text: String,
    /// Its log-probability in that place, before any sampling setting.
    pub logprob: f32,
}

/// One of a reply's tokens, with those that it was chosen over.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScoredToken {
    /// The reply's own.
    pub chosen: Candidate,
    /// The four likeliest others, best first.
    pub runners_up: Vec<Candidate>,
}

impl Chat {
    /// The last reply's tokens, as likely as this model finds them after the chat as it is now. This changes nothing.
    ///
    /// They are the sampled ones if this model made the reply, and otherwise those of its answer's text.
    pub fn tokens(&self, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Vec<ScoredToken>> {
        self.score_tokens(&self.spell_last_reply()?, on_event)
    }

    pub(super) fn score_tokens(
        &self,
        Spelling { turn, task, .. }: &Spelling,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Vec<ScoredToken>> {
        let prompt = self.scoring_view(*turn, task)?.prompt;
        let reply = self.score(self.on_held_kv(prompt), &task.kept, RUNNERS_UP + 1, on_event)?;
        let candidate = |(id, logprob): (Token, f32)| Candidate {
            id,
            text: String::from_utf8_lossy(&self.runtime.raw_token_bytes(id)).into(),
            logprob,
        };
        let chosen = task.kept.iter().copied().zip(reply.token_logprobs.unwrap_or_default());
        let scored = chosen.zip(reply.top_logprobs.unwrap_or_default()).map(|(chosen, likeliest)| {
            let others = likeliest.into_iter().filter(|&(id, _)| id != chosen.0).take(RUNNERS_UP);
            ScoredToken { chosen: candidate(chosen), runners_up: others.map(candidate).collect() }
        });
        Ok(scored.collect())
    }

    /// Takes `tokens` as the reply to a prompt, with so many of the likeliest at each place. Their text is no
    /// event, and nothing goes to disk.
    pub(super) fn score(
        &self,
        prompt: Encoded,
        tokens: &[Token],
        likeliest: usize,
        mut on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        ensure!(!tokens.is_empty(), error!(Request, "the last reply is empty").with_hint("retry it"));
        let settings = Settings { logprobs: Some(likeliest), ..Settings::default() };
        let request = self.request(prompt, &settings);
        let request = Request { goal: Goal::Score(tokens.into()), storing: Storing::Never, hold: false, ..request };
        // A short job may end before it hears of a stop, and a caller with more jobs must stop all the same.
        let mut is_stopped = false;
        let reply = self.runtime.submit(request)?.watch(|event| {
            let flow = on_event(if matches!(event, Event::Prompt { .. }) { event } else { Event::Waiting });
            is_stopped |= flow.is_break();
            flow
        })?;
        ensure!(!is_stopped && reply.finish_reason != FinishReason::Interrupted, Error::interrupted());
        Ok(reply)
    }
}
