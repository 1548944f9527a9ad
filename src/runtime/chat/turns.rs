//! Getting replies: to a new question, and again for old ones.

use super::answering::Task;
use super::state::Chat;
use crate::engine::FinishReason;
use crate::error::{Error, ErrorKind, Result};
use crate::message::Message;
use crate::runtime::reply::{Event, Reply};
use crate::runtime::settings::fresh_seed;
use crate::session::{Action, Answer};
use std::ops::ControlFlow;

impl Chat {
    /// Asks a question. `on_event` sees the reply as it is made, and stops it by returning `Break`.
    ///
    /// A stopped reply is kept as far as it got. If it had no token yet, the question is taken back too, and the
    /// error's kind is [`Interrupted`](crate::ErrorKind::Interrupted).
    ///
    /// A reply is saved only after the turns that it saw. If another process changes the branch meanwhile, the turn goes
    /// on a new branch, which [`last_turn`](Self::last_turn) names.
    pub fn send(&mut self, question: &str, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        self.send_with(&[], question, on_event)
    }

    /// The same with the texts of some files before the question, each followed by an empty line. They are part of the
    /// message, and stay there when the question is [edited](Self::edit).
    pub fn send_with(
        &mut self,
        files: &[&str],
        question: &str,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        Message::check_text(question)?;
        let whole = [files, &[question]].concat().join("\n\n");
        Message::check_text(&whole)?;
        self.sync()?;
        let task = Task::new(Vec::new(), self.settings());
        let (answer, reply) = self.answer(self.view_with(&whole)?, task, &[], on_event)?;
        let branch = self.session.ask(&whole, whole.len() - question.len(), &answer)?;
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
        let (answer, reply) = self.answer_turn(turn, &[], self.task_again(turn, settings), on_event)?;
        self.save_answers(Action::Retry, turn, &[answer])?;
        Ok(reply)
    }

    /// Asks a turn and every later question again, as one change. The old replies stay on a branch, which
    /// [`last_turn`](Self::last_turn) names. If it is stopped, the remaining turns keep theirs.
    pub fn replay(&mut self, turn: usize, mut on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Vec<Reply>> {
        self.history().check_range(turn..=turn)?;
        let mut answers = Vec::new();
        let mut replies = Vec::new();
        for number in turn..=self.turns() {
            let task = self.task_again(number, self.settings());
            let outcome = match on_event(Event::Turn(number)) {
                ControlFlow::Continue(()) => self.answer_turn(number, &answers, task, &mut on_event),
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
        self.save_answers(Action::Replay, turn, &answers)?;
        Ok(replies)
    }

    /// Gives turns from `first` on these answers, and notes any branch that has what they replace.
    pub(super) fn save_answers(&mut self, action: Action, first: usize, answers: &[Answer]) -> Result<()> {
        let branch = self.session.answer_again(action, first, answers)?;
        if let Some(last_turn) = &mut self.last_turn {
            last_turn.replaced_on = branch;
        }
        Ok(())
    }
}
