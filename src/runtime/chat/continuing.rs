//! Going on from the last reply.

use super::spelling::Spelling;
use super::state::Chat;
use crate::error::Result;
use crate::runtime::reply::{Event, Reply};
use crate::session::Action;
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
}
