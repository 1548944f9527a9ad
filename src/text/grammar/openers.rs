//! Where a model has no token for what opens its calls, a constrained answer must not be able to begin with that.
//! Neither the grammar nor a stream could tell the two apart.

use super::frame;
use super::outline::Outline;
use super::vocabulary::Vocabulary;
use crate::constraint::Constraint;
use crate::error::{Error, Result, Setting};
use crate::text::thinking::Start;
use crate::tool::ToolChoice;

pub fn check(vocabulary: &Vocabulary, outline: &Outline) -> Result<()> {
    let (Some(constraint), Some(format)) = (outline.constraint, outline.format) else { return Ok(()) };
    // Where a call is required, the reply after its result may still be an answer.
    if !outline.may_call() {
        return Ok(());
    }
    for opener in format.openers.iter().filter(|opener| vocabulary.tokenizer.marker(opener).is_none()) {
        let fault = phrase!["allows an answer that begins with `", *opener, "`, as this model's calls do"];
        ensure!(
            !may_begin_with(vocabulary, outline, opener)?,
            Error::invalid(constraint.setting(), fault).with_hint(phrase![
                "rule that out, or set ",
                Setting::ToolChoice,
                " to none"
            ])
        );
    }
    Ok(())
}

fn may_begin_with(vocabulary: &Vocabulary, outline: &Outline, text: &str) -> Result<bool> {
    if let Some(choices) = outline.constraint.and_then(Constraint::choices) {
        return Ok(choices.iter().any(|choice| choice.starts_with(text)));
    }
    let answer_alone =
        Outline { format: None, tool_choice: &ToolChoice::Auto, start: Start::Answer, lead: "", ..*outline };
    let mut matcher = vocabulary.matcher(frame::grammar(&answer_alone, vocabulary)?)?;
    let tokens = vocabulary.tokenize(text);
    Ok(matcher.validate_tokens(&tokens).is_ok_and(|fitting| fitting == tokens.len()))
}
