//! All that one reply's grammar depends on.

use crate::constraint::Constraint;
use crate::step::Token;
use crate::text::calls::{CallPlaces, Format};
use crate::text::thinking::Start;
use crate::text::tokenizer::Tokenizer;
use crate::tool::{Tool, ToolChoice};

#[derive(Clone, Copy)]
pub struct Outline<'a> {
    pub constraint: Option<&'a Constraint>,
    pub tools: &'a [Tool],
    pub tool_choice: &'a ToolChoice,
    pub single_call: bool,
    /// How calls are written, if there are tools.
    pub format: Option<&'static Format>,
    pub start: Start,
    /// The white space that follows reasoning. It is fixed, so that none of a constrained answer is taken for it.
    pub gap: &'a str,
    /// The space that the tokenizer puts before a message's text, if it does.
    pub lead: &'a str,
    /// The start of the answer, which the prompt ends with.
    pub given: &'a str,
    /// Whether the answer goes on with a space. The model writes that, as part of the next word's token.
    pub owes_space: bool,
}

impl Outline<'_> {
    /// The tokens that the model has yet to write for this choice. They are the tokenizer's own, so that no stray
    /// first letter can commit the model to a choice.
    pub fn spell(&self, choice: &str, tokenizer: &Tokenizer) -> Option<Vec<Token>> {
        let rest = choice.strip_prefix(self.given).filter(|rest| !self.owes_space || rest.starts_with(' '))?;
        tokenizer.encode_exactly(&format!("{}{rest}", self.lead))
    }

    /// Beside a constraint, a reply is an answer or calls, and one with a given start is an answer.
    pub fn may_call(&self) -> bool {
        let has_begun = !self.given.is_empty() || self.owes_space;
        self.format.is_some() && *self.tool_choice != ToolChoice::None && !(self.constraint.is_some() && has_begun)
    }

    /// A constrained answer may hold anything, even JSON that looks like a call. So beside one, calls come first, and
    /// need their opener.
    pub fn call_places(&self) -> CallPlaces {
        let is_unconstrained = self.constraint.is_none();
        let required = self.tool_choice.forces_a_call();
        CallPlaces {
            after_text: is_unconstrained,
            bare: self.given.is_empty() && (is_unconstrained || required),
            required,
        }
    }
}
