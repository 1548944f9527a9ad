//! What a reply's settings ask beyond sampling: what holds its tokens, and how its text is read.

use super::instance::Runtime;
use super::prompt::{Encoded, Prompt, without_last_space};
use super::settings::Settings;
use crate::constraint::Constraint;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::guide::{Guide, Next};
use crate::step::Token;
use crate::text::{Budget, CallReader, Follower, Outline, Start, Stream};

pub struct Guidance {
    pub guide: Option<Box<dyn Guide>>,
    pub stream: Stream,
    /// Each choice with its tokens, if the answer is one of several.
    pub choices: Vec<(String, Vec<Token>)>,
}

impl Runtime {
    /// Refuses settings that any request to this model would refuse, such as a schema that it can't be held to.
    pub fn check_settings(&self, settings: &Settings) -> Result<()> {
        settings.validate()?;
        self.check_biases(settings)?;
        self.language().template.check(settings.rendering()?)?;
        if settings.is_guided() && !settings.lacks_tools() {
            // A model without a template still takes a constraint.
            let prompt = match self.encode_any_length(Prompt::question("a"), settings) {
                Err(cause) if cause.kind() == ErrorKind::Model && settings.tools.is_empty() => {
                    self.encode_any_length(Prompt::text("a"), settings)?
                }
                outcome => outcome?,
            };
            self.guidance(&prompt, settings, None)?;
        }
        Ok(())
    }

    pub(super) fn check_biases(&self, settings: &Settings) -> Result<()> {
        let highest = settings.logit_bias.keys().next_back().copied();
        self.check_tokens(highest.as_slice()).map_err(|cause| cause.blaming(Setting::LogitBias))
    }

    /// `continued` is how many of the prompt's last tokens are the reply's, if that comes in parts.
    pub(super) fn guidance(&self, prompt: &Encoded, settings: &Settings, continued: Option<usize>) -> Result<Guidance> {
        let mut guidance = self.guidance_of_form(prompt, settings, continued)?;
        if let Some(tokens) = settings.reasoning_budget.filter(|_| prompt.start.may_reason()) {
            let budget = Budget::new(&self.language().tokenizer, guidance.guide, prompt.start, tokens)?;
            guidance.guide = Some(Box::new(budget));
        }
        Ok(guidance)
    }

    /// Takes a guide through the tokens that a reply begins with, and refuses any that it wouldn't have allowed.
    pub(super) fn follow(&self, guidance: &mut Guidance, kept: &[Token]) -> Result<()> {
        self.check_tokens(kept)?;
        let Some(guide) = &mut guidance.guide else { return Ok(()) };
        for (&token, number) in kept.iter().zip(1..) {
            let is_end = self.language().end_tokens.contains(&token);
            let next = guide.next();
            ensure!(
                next.allows(token) || (is_end && matches!(next, Next::End)),
                error!(Request, "token {number} of the reply doesn't fit its constraint or its tools")
                    .with_hint("go on from text that fits, or get a whole new reply")
            );
            if !is_end {
                guide.accept(token)?;
            }
        }
        Ok(())
    }

    fn guidance_of_form(&self, prompt: &Encoded, settings: &Settings, continued: Option<usize>) -> Result<Guidance> {
        let language = self.language();
        let lead = if prompt.opens_message && language.tokenizer.adds_space { " " } else { "" };
        let earlier = &prompt.tokens.ids[prompt.len() - continued.unwrap_or(0)..];
        let mut stream = Stream::new(settings.stop.clone(), prompt.start);
        if !lead.is_empty() {
            stream.drop_leading_space();
        }
        for &token in earlier {
            stream.resume_after(&language.tokenizer.bytes(token));
        }
        let start = prompt.reply_start.as_deref().unwrap_or_default();
        let given = without_last_space(start);
        stream.begin_answer_with(given);
        let owes_space = given.len() < start.len();
        if settings.constraint.is_none() && settings.tools.is_empty() && !owes_space {
            return Ok(Guidance { guide: None, stream, choices: Vec::new() });
        }

        check_tools_are_shown(prompt, settings)?;
        let notation = (!settings.tools.is_empty()).then(|| language.notation());
        let gap = language.gap();
        let outline = Outline {
            constraint: settings.constraint.as_ref(),
            tools: &settings.tools,
            tool_choice: &settings.tool_choice,
            single_call: settings.single_call,
            format: notation.map(|notation| notation.format),
            start: prompt.start,
            gap,
            lead: if prompt.start == Start::Channels { "" } else { lead },
            given,
            owes_space,
        };
        if outline.constraint.is_some() {
            let opening = language.thinking.and_then(|markers| language.tokenizer.leading_marker(markers.open));
            stream.keep_answer_exact(
                format!("{gap}{}", outline.lead),
                opening.map(|token| language.tokenizer.bytes(token)),
            );
        }
        if let Some(notation) = notation.filter(|_| outline.may_call()) {
            stream.read_calls(CallReader::new(notation, &settings.tools, outline.call_places()));
        }
        let mut follower = Follower::new(language.vocabulary(self.model().network.vocabulary())?, &outline)?;
        for &token in earlier.iter().take_while(|token| !language.end_tokens.contains(token)) {
            follower.accept(token)?;
        }
        Ok(Guidance { guide: Some(Box::new(follower)), stream, choices: self.spell_choices(&outline) })
    }

    fn spell_choices(&self, outline: &Outline) -> Vec<(String, Vec<Token>)> {
        let choices = outline.constraint.and_then(Constraint::choices).unwrap_or_default();
        let spelt = |choice: &String| Some((choice.clone(), outline.spell(choice, &self.language().tokenizer)?));
        choices.iter().filter_map(spelt).collect()
    }
}

fn check_tools_are_shown(prompt: &Encoded, settings: &Settings) -> Result<()> {
    ensure!(
        prompt.shows_tools || settings.tools.is_empty(),
        Error::invalid(Setting::Tools, "can reach the model only through messages")
            .with_hint("leave it out, or send a conversation")
    );
    Ok(())
}
