//! The grammar of a whole reply: any reasoning, and then the answer, calls, or both.

use super::arguments;
use super::checks::in_tool;
use super::lark::{ANY_TEXT, FREE_TEXT, Lark, NOTHING, either, literal, tokens, without};
use super::outline::Outline;
use super::sources;
use super::vocabulary::Vocabulary;
use crate::constraint::Constraint;
use crate::error::{Error, Result, Setting, excerpt};
use crate::text::calls::{Format, Part, has_name_first};
use crate::text::thinking::{Start, Thinking, header};
use crate::tool::ToolChoice;
use llguidance::api::{GrammarWithLexer, TopLevelGrammar};

/// The name of the constraint's own grammar.
const CONSTRAINT: &str = "constraint";

pub fn grammar(outline: &Outline, vocabulary: &Vocabulary) -> Result<TopLevelGrammar> {
    let mut frame = Frame { outline, vocabulary, lark: Lark::new(&vocabulary.tokenizer) };
    let start = frame.reply()?;
    // llguidance can't force an ordinary token that a grammar names by its id. The follower sees when only one is left.
    let has_choices = outline.constraint.and_then(Constraint::choices).is_some();
    let options = if has_choices { "%llguidance {\"no_forcing\": true}\n" } else { "" };
    let mut grammar = TopLevelGrammar::from_lark(options.to_owned() + &frame.lark.finish(&start));
    if let Some(source) = outline.constraint.map(sources::of_constraint).transpose()?.flatten() {
        grammar.grammars.push(GrammarWithLexer { name: Some(CONSTRAINT.into()), ..source });
    }
    Ok(grammar)
}

struct Frame<'a> {
    outline: &'a Outline<'a>,
    vocabulary: &'a Vocabulary,
    lark: Lark<'a>,
}

impl Frame<'_> {
    fn reply(&mut self) -> Result<String> {
        let calls = self.calls()?;
        let answer = (!self.outline.tool_choice.forces_a_call()).then(|| self.answer()).transpose()?;
        let ways_to_call = self.ways_to_call(calls.as_deref());
        let bodies = [answer.as_slice(), &ways_to_call].concat();
        let body = (!bodies.is_empty()).then(|| self.lark.rule(&either(&bodies)));
        if self.outline.start == Start::Channels {
            return Ok(self.in_channels(body, calls));
        }
        let body = body.ok_or_else(|| error!(Model, "this model's format of calls doesn't go with its template"))?;
        let after = self.after_reasoning(&body, &ways_to_call);
        Ok(match self.outline.start {
            Start::Reasoning(markers) => format!("{} {after}", self.reasoning(markers)),
            Start::MayReason(markers) => {
                format!("{} {} {after} | {body}", self.lark.spell(markers.open), self.reasoning(markers))
            }
            Start::Answer | Start::Channels | Start::FinalChannel => body,
        })
    }

    /// Whether the answer is any text at all.
    fn is_free(&self) -> bool {
        self.outline.constraint.is_none() && !self.outline.tool_choice.forces_a_call()
    }

    /// From its first word to its closing marker. A stream ends it at the marker's spelling too.
    fn reasoning(&mut self, markers: Thinking) -> String {
        self.lark.up_to(&without(ANY_TEXT, markers.close), markers.close)
    }

    /// Some models leave a blank line before an answer, and none before a call.
    fn after_reasoning(&self, body: &str, ways_to_call: &[String]) -> String {
        if self.is_free() {
            return body.into();
        }
        let mut ways = vec![format!("{} {body}", literal(self.outline.gap))];
        if self.outline.gap == "\n\n" {
            ways.extend(ways_to_call.iter().map(|way| format!("{} {way}", literal("\n"))));
        }
        either(&ways)
    }

    fn in_channels(&mut self, body: Option<String>, calls: Option<String>) -> String {
        let Thinking { open, close } = Thinking::CHANNELS;
        let text = self.lark.up_to(&without(&self.free_text(), close), close);
        let mut headers = vec![self.lark.spell(open)];
        if self.is_free() {
            headers.push(self.lark.spell(header::PREAMBLE));
        }
        let earlier_part = format!("{} {text} {}", either(&headers), self.lark.spell(header::NEXT));
        let finals = either(&header::FINALS.map(|text| self.lark.spell(text)));
        let are_calls_in_channels = self.outline.format.is_some_and(|format| format.openers.is_empty());
        let mut last_parts: Vec<String> = body.iter().map(|body| format!("{finals} {body}")).collect();
        last_parts.extend(calls.filter(|_| are_calls_in_channels));
        format!("({earlier_part})* {}", either(&last_parts))
    }

    /// Each with its opener, and any text before that.
    fn ways_to_call(&mut self, calls: Option<&str>) -> Vec<String> {
        let mut ways = Vec::new();
        let (Some(format), Some(calls)) = (self.outline.format, calls) else { return ways };
        for opener in format.openers {
            let opening =
                if self.is_free() { self.lark.up_to(&self.free_text(), opener) } else { self.lark.spell(opener) };
            ways.push(format!("{opening} {calls}"));
        }
        if format.may_be_bare && self.outline.call_places().bare {
            ways.push(calls.into());
        }
        ways
    }

    fn answer(&mut self) -> Result<String> {
        match self.outline.constraint {
            None => Ok(self.lark.terminal(&self.free_text())),
            Some(Constraint::Choices(choices)) => {
                let spelt: Result<Vec<String>> = choices.iter().map(|choice| self.choice(choice)).collect();
                Ok(either(&spelt?))
            }
            Some(_) => Ok(format!("{} @{CONSTRAINT}", literal(self.outline.lead))),
        }
    }

    fn choice(&self, choice: &str) -> Result<String> {
        let spelt = self.outline.spell(choice, &self.vocabulary.tokenizer).ok_or_else(|| {
            let has = format!("has `{}`, which ", excerpt(choice, 40));
            if self.outline.given.is_empty() {
                Error::invalid(Setting::Choices, phrase![has, "the model has no tokens for"]).with_hint("remove it")
            } else {
                Error::invalid(Setting::Choices, phrase![has, "doesn't begin with ", Setting::ReplyStart])
                    .with_hint("write each choice whole")
            }
        })?;
        Ok(tokens(&spelt))
    }

    /// Text in which a stream finds no call.
    fn free_text(&self) -> String {
        let mut text = FREE_TEXT.to_owned();
        let Some(format) = self.outline.format else { return text };
        for opener in format.openers.iter().filter(|opener| !self.lark.is_token(opener)) {
            text = without(&text, opener);
        }
        for beginning in format.bare_beginnings().iter().filter(|_| self.outline.call_places().bare) {
            text = format!(r"({text}) & ~(/\s*/ {} {ANY_TEXT})", literal(beginning));
        }
        text
    }

    /// All that follows an opener, if calls may be made.
    fn calls(&mut self) -> Result<Option<String>> {
        let Outline { tools, tool_choice, single_call, .. } = *self.outline;
        let Some(format) = self.outline.format.filter(|_| self.outline.may_call()) else { return Ok(None) };
        let named = if let ToolChoice::Named(name) = tool_choice { Some(name) } else { None };
        let offered = || tools.iter().enumerate().filter(|(_, tool)| named.is_none_or(|name| *name == tool.name));
        let holes = offered().filter(|(_, tool)| tool.input_grammar.is_some()).count();
        let mut ways = Vec::new();
        for (index, tool) in offered() {
            let has_hole = tool.input_grammar.is_some();
            let arguments = if has_hole {
                arguments::around_hole(&mut self.lark, format.syntax, self.vocabulary.hole_for(index))
            } else {
                arguments::rule(&mut self.lark, format.syntax, &tool.parameters)
                    .map_err(|cause| in_tool(&tool.name, cause))?
            };
            // No model can choose between holes, so it must have named the tool by then.
            let shapes = format.calls.iter().filter(|parts| !has_hole || holes == 1 || has_name_first(parts));
            ways.extend(shapes.map(|parts| self.parts(parts, &tool.name, &arguments)));
        }
        let call = self.lark.rule(&ways.join(" | "));
        Ok(Some(self.list(format, &call, single_call || named.is_some())))
    }

    fn list(&mut self, format: &Format, call: &str, is_single: bool) -> String {
        let plain = |parts| self.parts(parts, "", "");
        let more = format.between.filter(|_| !is_single).map(|between| format!("({} {call})*", plain(between)));
        let list = [plain(format.before_first), call.into(), more.unwrap_or_default(), plain(format.after_last)];
        self.lark.rule(&list.join(" "))
    }

    /// Text that runs on over several parts is one terminal, so that a longer one elsewhere can't hide its beginning.
    fn parts(&self, parts: &[Part], name: &str, arguments: &str) -> String {
        if let Some(at) = parts.iter().position(|part| matches!(part, Part::Either(_)))
            && let Part::Either(ways) = parts[at]
        {
            let whole = |way: &&[Part]| self.parts(&[&parts[..at], way, &parts[at + 1..]].concat(), name, arguments);
            return either(&ways.iter().map(whole).collect::<Vec<_>>());
        }
        let mut items = vec![NOTHING.to_owned()];
        let mut text = String::new();
        for part in parts {
            match part {
                Part::Text(more) => text += more,
                Part::Name => text += name,
                Part::Arguments => items.extend([self.lark.spell(&std::mem::take(&mut text)), arguments.into()]),
                Part::Id => items.extend([self.lark.spell(&std::mem::take(&mut text)), "/[a-zA-Z0-9]{9}/".into()]),
                Part::Either(_) => unreachable!("each has been unfolded"),
            }
        }
        items.push(self.lark.spell(&text));
        items.join(" ")
    }
}
