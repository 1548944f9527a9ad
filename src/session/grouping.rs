//! A list of messages as a system prompt and turns.

use crate::error::Result;
use crate::message::{Message, Role};

#[derive(Default)]
pub struct Grouped<'a> {
    pub system: Option<&'a Message>,
    pub turns: Vec<Exchange<'a>>,
}

/// The messages of one turn. It has at least one.
pub struct Exchange<'a> {
    pub question: Option<&'a Message>,
    /// Any calls and results, and then any reply.
    pub answer: &'a [Message],
}

/// An answer completes the last turn if that has none, and is otherwise a turn without a question.
pub fn group(messages: &[Message]) -> Result<Grouped<'_>> {
    let mut grouped = Grouped::default();
    let mut index = 0;
    for run in messages.chunk_by(goes_on_in_the_turn) {
        match (run[0].role, grouped.turns.last_mut()) {
            (Role::System, _) => {
                ensure!(
                    index == 0,
                    error!(Request, "message {} is a system message, which must come first", index + 1)
                        .with_hint("move it")
                );
                grouped.system = Some(&run[0]);
            }
            (Role::User, _) => grouped.turns.push(Exchange { question: Some(&run[0]), answer: &[] }),
            (Role::Assistant | Role::Tool, Some(last)) if last.answer.is_empty() => last.answer = run,
            (Role::Assistant | Role::Tool, _) => grouped.turns.push(Exchange { question: None, answer: run }),
        }
        index += run.len();
    }
    Ok(grouped)
}

pub fn goes_on_in_the_turn(earlier: &Message, next: &Message) -> bool {
    earlier.is_tool_use() && matches!(next.role, Role::Assistant | Role::Tool)
}
