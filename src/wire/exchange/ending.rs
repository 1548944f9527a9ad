//! What becomes of a conversation's last message, if that is the assistant's.

use crate::wire::fields::{field, invalid};
use crate::{Message, Result, Role};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Continued,
    Finished,
}

impl Ending {
    /// By vLLM's two flags, or else as is `usual`.
    pub fn of(body: &Value, messages: &[Message], usual: Self) -> Result<Self> {
        let can_go_on = matches!(messages, [_, .., last] if last.role == Role::Assistant && last.tool_calls.is_empty());
        let continues: Option<bool> = field(body, "continue_final_message")?;
        let adds_a_reply: Option<bool> = field(body, "add_generation_prompt")?;
        let needs_one =
            |name| invalid(name, "needs the last message to be the assistant's text").with_hint("leave it out");
        match (continues, adds_a_reply) {
            (Some(one), Some(other)) if one == other => {
                Err(invalid("add_generation_prompt", "must be the opposite of `continue_final_message`"))
            }
            (Some(true), _) if !can_go_on => Err(needs_one("continue_final_message")),
            (_, Some(false)) if !can_go_on => Err(needs_one("add_generation_prompt")),
            (Some(false), _) | (_, Some(true)) => Ok(Self::Finished),
            (Some(true), _) | (_, Some(false)) => Ok(Self::Continued),
            (None, None) => Ok(usual),
        }
    }
}
