//! Getting replies: to a new question, and again for old ones.

use super::footing::Footing;
use super::miss::{LastTurn, Miss};
use super::state::Chat;
use super::window::View;
use crate::cache::common_len;
use crate::engine::FinishReason;
use crate::error::{Error, ErrorKind, Result};
use crate::message::Message;
use crate::runtime::reply::{Event, Reply};
use crate::runtime::settings::{Settings, fresh_seed};
use crate::session::{Action, Answer, Turn};
use crate::step::Token;
use crate::tool::ToolChoice;
use std::ops::ControlFlow;

/// How much of what a prompt shares with the last goes before the part that was rolled back, for drafts to match on.
const DRAFT_LEAD_TOKENS: usize = 8;

impl Chat {
    /// Asks a question. `on_event` sees the reply as it is made, and stops it by returning `Break`.
    ///
    /// A stopped reply is kept as far as it got. If it had no token yet, the question is taken back too, and the
    /// error's kind is [`Interrupted`](crate::ErrorKind::Interrupted).
    ///
    /// A reply is saved only after the turns that it saw. If another process changes the branch meanwhile, the turn goes
    /// on a new branch, which [`last_turn`](Self::last_turn) names.
    pub fn send(&mut self, question: &str, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        Message::check_text(question)?;
        self.sync()?;
        let reply = self.answer(self.view_with(question)?, &self.settings(), &[], on_event)?;
        let branch = self.session.ask(question, &Answer::new(vec![reply.message()], Some(reply.seed)))?;
        if let Some(last_turn) = &mut self.last_turn {
            last_turn.moved_to = branch;
        }
        Ok(reply)
    }

    /// Gets another reply to a turn, with a new seed. The old reply and the turns after it stay on a branch, which
    /// [`last_turn`](Self::last_turn) names. Calls that have all their results are kept, with those.
    pub fn retry(&mut self, turn: usize, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        self.history().check_range(turn..=turn)?;
        let mut settings = self.settings();
        let old_seed = self.history().transcript().turns[turn - 1].seed;
        // With a fixed seed, retries too can be repeated.
        settings.seed = Some(settings.seed.map_or_else(fresh_seed, |fixed| old_seed.unwrap_or(fixed).wrapping_add(1)));
        let (answer, reply) = self.answer_turn(turn, &[], &settings, on_event)?;
        let branch = self.session.answer_again(Action::Retry, turn, &[answer])?;
        if let Some(last_turn) = &mut self.last_turn {
            last_turn.replaced_on = branch;
        }
        Ok(reply)
    }

    /// Asks a turn and every later question again, as one change. If it is stopped, the remaining turns keep their
    /// old replies.
    pub fn replay(&mut self, turn: usize, mut on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Vec<Reply>> {
        self.history().check_range(turn..=turn)?;
        let settings = self.settings();
        let mut answers = Vec::new();
        let mut replies = Vec::new();
        for number in turn..=self.turns() {
            let outcome = match on_event(Event::Turn(number)) {
                ControlFlow::Continue(()) => self.answer_turn(number, &answers, &settings, &mut on_event),
                ControlFlow::Break(()) => Err(Error::interrupted()),
            };
            let (answer, reply) = match outcome {
                Err(cause) if cause.kind() == ErrorKind::Interrupted && number > turn => break,
                outcome => outcome?,
            };
            let was_stopped = reply.finish_reason == FinishReason::Interrupted;
            answers.push(answer);
            replies.push(reply);
            if was_stopped {
                break;
            }
        }
        let branch = self.session.answer_again(Action::Replay, turn, &answers)?;
        if let Some(last_turn) = &mut self.last_turn {
            last_turn.replaced_on = branch;
        }
        Ok(replies)
    }

    /// Another last message from the model in an existing turn. `newer` is for the turns just before it.
    fn answer_turn(
        &mut self,
        turn: usize,
        newer: &[Answer],
        settings: &Settings,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<(Answer, Reply)> {
        let tool_use = self.history().transcript().turns[turn - 1].settled_tool_use().into();
        self.answer_after(turn, newer, tool_use, settings, on_event)
    }

    /// A reply to an existing turn's question and these calls and results, and all that the turn then has.
    pub(super) fn answer_after(
        &mut self,
        turn: usize,
        newer: &[Answer],
        mut tool_use: Vec<Message>,
        settings: &Settings,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<(Answer, Reply)> {
        let mut settings = settings.clone();
        // Otherwise no turn could ever end.
        if !tool_use.is_empty() && settings.tool_choice.forces_a_call() {
            settings.tool_choice = ToolChoice::Auto;
        }
        let mut transcript = self.history().transcript();
        let old = transcript.turns[turn - 1];
        transcript.turns.truncate(turn - 1);
        for (earlier, answer) in transcript.turns.iter_mut().rev().zip(newer.iter().rev()) {
            *earlier = answer.to(earlier.question);
        }
        transcript.turns.push(Turn { tool_use: &tool_use, reply: None, reasoning: None, ..old });
        let view = self.counts.view(&self.runtime, &transcript, &settings)?;
        let old_reply = self.runtime.tokenize(old.reply.unwrap_or_default())?;
        let reply = self.answer(view, &settings, &old_reply, on_event)?;
        tool_use.push(reply.message());
        Ok((Answer::new(tool_use, Some(reply.seed)), reply))
    }

    fn answer(
        &mut self,
        view: View,
        settings: &Settings,
        old_reply: &[Token],
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        self.session.check_present()?;
        let prompt = self.on_held_kv(view.prompt);
        let mut tokens = prompt.tokens.clone();
        let parted = common_len(&self.previous, &tokens.ids);
        let rolled_back = &self.previous[parted.saturating_sub(DRAFT_LEAD_TOKENS)..];
        let mut request = self.request(prompt, settings);
        request.inner.draft_sources = [rolled_back, old_reply].concat();
        let mut handle = self.runtime.submit(request)?;
        self.has_asked = true;

        let reply = Reply { dropped_turns: view.dropped_turns, ..handle.watch(on_event)? };
        let miss = Miss::explain(&self.runtime, &self.footing.tokens().ids, &tokens.ids, &reply);
        self.last_turn = Some(LastTurn { miss, replaced_on: None, moved_to: None });
        tokens.ids.extend(&reply.token_ids);
        self.previous.clone_from(&tokens.ids);
        self.footing = Footing::new(tokens, handle.into_lease());
        Ok(reply)
    }
}
