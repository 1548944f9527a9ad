//! Giving the results of a model's calls.

use super::answering::Task;
use super::state::Chat;
use crate::error::{Error, Result, excerpt, suggestion};
use crate::message::Message;
use crate::runtime::reply::{Event, Reply};
use crate::session::{Action, Answer, Turn};
use crate::tool::ToolCall;
use std::ops::ControlFlow;

impl Chat {
    /// The last turn's calls that wait for a result.
    pub fn waiting_calls(&self) -> Vec<&ToolCall> {
        self.history().transcript().turns.last().map(Turn::waiting_calls).unwrap_or_default()
    }

    /// Answers a call that waits. If it was the last, the model goes on, as in [`send`](Self::send), and this gives its
    /// reply. That one needn't be a call, whatever [`tool_choice`](crate::Settings::tool_choice) requires.
    ///
    /// The result and the reply are one change, so if the reply fails, the call still waits.
    pub fn give_result(
        &mut self,
        call_id: &str,
        text: &str,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Option<Reply>> {
        Message::check_size("result", text)?;
        self.sync()?;
        let waiting = self.waiting_calls();
        ensure!(waiting.iter().any(|call| call.id == call_id), no_such_call(call_id, &waiting));
        let is_last = waiting.len() == 1;
        let number = self.turns();
        let turn = self.history().transcript().turns[number - 1];
        let seed = turn.seed;
        let tool_use = [turn.tool_use, &[Message::tool_result(call_id, text)]].concat();
        if !is_last {
            self.session.answer_again(Action::Result, number, &[Answer::new(tool_use, seed)])?;
            return Ok(None);
        }
        let (answer, reply) = self.answer_turn(number, &[], Task::new(tool_use, self.settings()), on_event)?;
        self.save_answers(Action::Result, number, &[answer])?;
        Ok(Some(reply))
    }

    /// Changes a result that was given, in any turn, and keeps everything else.
    pub fn edit_result(&mut self, call_id: &str, text: &str) -> Result<()> {
        Message::check_size("result", text)?;
        let turns = self.history().transcript().turns;
        let is_its_result = |message: &Message| message.tool_call_id.as_deref() == Some(call_id);
        let Some(index) = turns.iter().rposition(|turn| turn.tool_use.iter().any(is_its_result)) else {
            return Err(error!(Request, "no call `{}` has a result to change", excerpt(call_id, 40))
                .with_hint("only the last turn's calls can still be answered"));
        };
        let mut messages = turns[index].after_question();
        if let Some(result) = messages.iter_mut().rfind(|message| is_its_result(message)) {
            result.content = text.into();
        }
        self.change(|session| session.answer_again(Action::Edit, index + 1, &[Answer::new(messages, None)]).map(drop))
    }
}

fn no_such_call(id: &str, candidates: &[&ToolCall]) -> Error {
    let hint = suggestion(id, candidates.iter().map(|call| call.id.as_str()));
    error!(Request, "no call `{}` waits", excerpt(id, 40)).with_hint(hint.unwrap_or("the history has the ids".into()))
}
