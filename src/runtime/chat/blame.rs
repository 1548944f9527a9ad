//! Which earlier turns the last reply owes the most to, found by scoring it without each.

use super::spelling::Spelling;
use super::state::Chat;
use super::window::TokenCounts;
use crate::cache::common_len;
use crate::error::Result;
use crate::runtime::prompt::Encoded;
use crate::runtime::reply::Event;
use crate::session::Transcript;
use crate::step::Token;
use std::ops::ControlFlow;

/// What one earlier turn does for the last reply.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Blame {
    /// The turn's number, or 0 for the system prompt.
    pub turn: usize,
    /// The reply's log-probability, less what that is without the turn. It is negative if the turn works against it.
    pub logprob_drop: f64,
    /// Whether the model sees the turn at all. One that it doesn't has a drop of 0.
    pub is_in_view: bool,
}

/// Progress over all the scorings, in tokens as estimated.
struct Progress<F> {
    done: usize,
    total: usize,
    on_event: F,
}

impl Chat {
    /// Scores the last reply with each earlier turn left out, and any system prompt, and ranks them by how much less
    /// likely that makes it. This changes nothing.
    ///
    /// Each scoring reuses the K/V before its gap and computes the rest, so the time grows with the square of the
    /// chat's length. `on_event` is told of the progress by [`Event::Prompt`], and stops it by returning `Break`.
    pub fn blame(&self, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Vec<Blame>> {
        let Spelling { turn: last, task, .. } = self.spell_last_reply()?;
        let view = self.scoring_view(last, &task)?;
        let transcript = self.lead_up(last, &[], &task);
        let first_turn = if transcript.system.is_some() { 0 } else { 1 };
        let is_in_view = |turn: usize| turn == 0 || turn > view.dropped_turns;
        let mut blames: Vec<Blame> =
            (first_turn..last).map(|turn| Blame { turn, logprob_drop: 0.0, is_in_view: is_in_view(turn) }).collect();
        if blames.is_empty() {
            return Ok(blames);
        }

        let sizes = self.counts.sizes(&self.runtime, &transcript, &task.settings)?;
        let cost = |turn: usize| tokens_after(&sizes, turn.max(view.dropped_turns)) + task.kept.len();
        let costs = blames.iter().filter(|blame| blame.is_in_view).map(|blame| cost(blame.turn));
        let mut progress = Progress { done: 0, total: task.kept.len() + costs.sum::<usize>(), on_event };
        let whole = self.logprob(view.prompt.clone(), &task.kept, task.kept.len(), &mut progress)?;
        for blame in blames.iter_mut().rev().filter(|blame| blame.is_in_view) {
            let messages = without(&transcript, blame.turn).messages_from(view.dropped_turns);
            let mut prompt = self.runtime.render(&messages, &task.settings)?;
            // No later prompt will have this gap, so the K/V after it would only crowd the cache.
            prompt.tokens.mark(common_len(&prompt.tokens.ids, &view.prompt.tokens.ids));
            blame.logprob_drop = whole - self.logprob(prompt, &task.kept, cost(blame.turn), &mut progress)?;
        }
        blames.sort_by(|one, other| other.logprob_drop.total_cmp(&one.logprob_drop));
        Ok(blames)
    }

    /// That of a whole reply. `cost` is this scoring's part of the progress.
    fn logprob(
        &self,
        prompt: Encoded,
        reply: &[Token],
        cost: usize,
        progress: &mut Progress<impl FnMut(Event) -> ControlFlow<()>>,
    ) -> Result<f64> {
        let prompt_cost = cost - reply.len();
        let mut read = 0;
        let scored = self.score(prompt, reply, 0, |event| {
            if let Event::Prompt { done, total } = event {
                read = prompt_cost.saturating_sub(total - done);
            }
            (progress.on_event)(Event::Prompt { done: progress.done + read, total: progress.total })
        })?;
        progress.done += cost;
        Ok(scored.token_logprobs.into_iter().flatten().map(f64::from).sum())
    }
}

/// Turn 0 is the system prompt.
fn without<'a>(transcript: &Transcript<'a>, turn: usize) -> Transcript<'a> {
    let mut rest = transcript.clone();
    if turn == 0 {
        rest.system = None;
    } else {
        rest.turns.remove(turn - 1);
    }
    rest
}

fn tokens_after(sizes: &TokenCounts, turn: usize) -> usize {
    sizes.turns[turn..].iter().map(|size| size.question + size.reply).sum()
}
