//! The tokens that a chat's next question will follow: what they are, and computing them ahead of time.

use super::state::Chat;
use super::window::{Fill, View};
use crate::cache::{Storing, common_len};
use crate::engine::Tokens;
use crate::error::Result;
use crate::runtime::prompt::Encoded;
use crate::runtime::request::{Goal, Request};
use crate::session::{Transcript, Turn};
use crate::step::Token;

/// What a short next question would begin with.
pub struct Outlook {
    pub tokens: Vec<Token>,
    /// How many of the oldest turns it would have out of view.
    pub dropped_turns: usize,
}

impl Chat {
    /// Starts computing, in the background, the tokens that the next question will begin with. Any request takes over
    /// at once and keeps what was done.
    pub fn prepare(&mut self) {
        if !self.runtime.options().cache {
            return;
        }
        // Whatever fails here will fail again, and be reported, when there is a question.
        let Ok(outlook) = self.outlook() else { return };
        let mut request = self.prefill_request(self.footing.tokens().continued_as(outlook.tokens));
        request.inner.background = true;
        // A chat that may never be used leaves nothing behind.
        if self.turns() == 0 {
            request.storing = Storing::Never;
        }
        self.footing.prepare_with(self.runtime.submit(request).ok());
    }

    /// How the chat fills the context.
    pub fn fill(&self) -> Result<Fill> {
        let outlook = self.outlook()?;
        let sizes = self.counts.sizes(&self.runtime, &self.history().transcript(), &self.settings())?;
        Ok(Fill {
            tokens: outlook.tokens.len(),
            held_tokens: common_len(&outlook.tokens, &self.footing.tokens().ids),
            dropped_turns: outlook.dropped_turns,
            system_tokens: sizes.system,
            turns: sizes.turns,
        })
    }

    /// The prompt for a question after the current branch, on any shifted K/V.
    pub(in crate::runtime) fn prompt_for(&self, question: &str) -> Result<Encoded> {
        Ok(self.on_held_kv(self.view_with(question)?.prompt))
    }

    pub(super) fn outlook(&self) -> Result<Outlook> {
        self.outlook_of(&self.history().transcript())
    }

    pub(super) fn outlook_of(&self, transcript: &Transcript) -> Result<Outlook> {
        let dropped_turns = self.view_after(transcript.clone(), "A")?.dropped_turns;
        let messages = transcript.messages_from(dropped_turns);
        Ok(Outlook { tokens: self.runtime.coming_prefix(&messages, &self.settings())?, dropped_turns })
    }

    /// What the model would see if this were the next question.
    pub(super) fn view_with(&self, question: &str) -> Result<View> {
        self.view_after(self.history().transcript(), question)
    }

    fn view_after<'a>(&self, mut transcript: Transcript<'a>, question: &'a str) -> Result<View> {
        transcript.turns.push(Turn::asking(question));
        self.counts.view(&self.runtime, &transcript, &self.settings())
    }

    pub(super) fn prefill_request(&self, tokens: Tokens) -> Request {
        Request { goal: Goal::Prefill, ..self.request(Encoded::plain(tokens), &self.settings().unguided()) }
    }
}
