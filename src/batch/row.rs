//! From a row's named fields, whatever file they came from, to what it asks.

use super::columns::{self, Template};
use super::own_settings::OwnSettings;
use super::reading::Reading;
use super::records::{Fields, Record, as_text, at_line, json_in_cell};
use crate::error::excerpt;
use crate::wire::openai::BatchLine;
use crate::wire::sharegpt;
use crate::{Message, Result, Role};
use serde_json::{Map, Value};

const ID_NAMES: [&str; 3] = ["id", "custom_id", "question_id"];
const NUMBERS: [&str; 3] = ["seed", "temperature", "max_tokens"];
/// The field that the last reply of a conversation travels along in.
const REFERENCE: &str = "reference";

/// One row of a prompt file.
#[non_exhaustive]
pub struct Row {
    /// Where it begins in the file, counted from 1.
    pub line: usize,
    /// The row's own, or else its number among the rows.
    pub id: Value,
    /// Its other fields, which only travel along.
    pub carried: Map<String, Value>,
    pub(super) ask: Result<Ask>,
    pub(super) expected: Option<Value>,
    /// The carried fields that do more than that.
    pub(super) used: Vec<String>,
}

pub(super) struct Ask {
    pub system: Option<String>,
    pub content: Content,
    pub settings: OwnSettings,
}

pub(super) enum Content {
    Question(String),
    /// Questions that each get a reply, and a record with its number.
    Turns(Vec<String>),
    /// A conversation that gets one reply.
    Messages(Vec<Message>),
}

impl Row {
    /// `number` counts the rows from 1.
    pub(super) fn new(record: Record, number: usize, reading: &Reading) -> Self {
        let line = record.line;
        let (mut fields, unread) = match record.fields {
            Ok(fields) => (fields, None),
            Err(cause) => (Fields::new(), Some(cause)),
        };
        let expected_in = |fields: &Fields| name_of(fields, reading.expect.as_ref()?);
        let expected_of = |fields: &Fields| Some(&fields[&expected_in(fields)?]).filter(|it| is_filled(it)).cloned();
        let expected = expected_of(&fields);
        let mut used = Vec::from_iter(expected_in(&fields));
        // Only the first name that is there is the id; the others travel along.
        let id = ID_NAMES.iter().find_map(|name| take(&mut fields, name)).unwrap_or(number.into());
        let ask = unread.map_or_else(|| take_ask(&mut fields, reading, &mut used), Err);
        let expected = expected.or_else(|| expected_of(&fields));
        Self { line, id, carried: fields, ask: ask.map_err(|cause| at_line(line, cause)), expected, used }
    }

    /// How many records it gives, whether it fails or not.
    pub(super) fn records(&self) -> usize {
        match self.content() {
            Some(Content::Turns(questions)) => questions.len(),
            _ => 1,
        }
    }

    pub(super) fn content(&self) -> Option<&Content> {
        self.ask.as_ref().ok().map(|ask| &ask.content)
    }
}

impl Content {
    /// The text that record `index` answers.
    pub fn prompt(&self, index: usize) -> Option<&str> {
        match self {
            Self::Question(question) => Some(question),
            Self::Turns(questions) => questions.get(index).map(String::as_str),
            Self::Messages(messages) => messages.last().map(|last| last.content.as_str()),
        }
    }

    pub fn into_questions(self) -> Vec<String> {
        match self {
            Self::Question(question) => vec![question],
            Self::Turns(questions) => questions,
            Self::Messages(messages) => messages
                .into_iter()
                .filter(|message| message.role == Role::User)
                .map(|message| message.content)
                .collect(),
        }
    }

    fn check(&self) -> Result<()> {
        let empty = || error!(Request, "the list is empty").with_hint("give it a question");
        match self {
            Self::Question(question) => Message::check_text(question)?,
            Self::Turns(questions) => {
                ensure!(!questions.is_empty(), empty());
                for question in questions {
                    Message::check_text(question)?;
                }
            }
            Self::Messages(messages) => {
                ensure!(!messages.is_empty(), empty());
            }
        }
        Ok(())
    }
}

/// Takes out of `fields` those that say what is asked. The names of any that it reads and leaves go to `used`.
fn take_ask(fields: &mut Fields, reading: &Reading, used: &mut Vec<String>) -> Result<Ask> {
    if let Some(BatchLine { messages, body }) = BatchLine::take_from(fields)? {
        let settings = OwnSettings::new(body.as_object().cloned().unwrap_or_default());
        return Ok(Ask { system: None, content: Content::Messages(messages), settings });
    }
    let content = take_content(fields, reading, used)?;
    content.check()?;
    let system = take(fields, "system").or_else(|| {
        let name = name_of(fields, "system_prompt").filter(|name| !used.contains(name))?;
        used.push(name.clone());
        Some(fields[&name].clone()).filter(is_filled)
    });
    let numbers = NUMBERS.map(|name| (name.into(), take(fields, name).map(number_from_cell).unwrap_or_default()));
    let mut settings = OwnSettings::new(numbers.into_iter().collect());
    settings.read(fields, used)?;
    Ok(Ask { system: system.as_ref().map(as_text), content, settings })
}

/// The columns of a template stay, and travel along. So does what an instruction is about.
fn take_content(fields: &mut Fields, reading: &Reading, used: &mut Vec<String>) -> Result<Content> {
    let given = fields.iter().filter(|(_, value)| !value.is_null() || reading.template.is_some());
    let names: Vec<&str> = given.map(|(name, _)| name.as_str()).collect();
    let chosen: Vec<String> = columns::prompt_fields(reading, &names)?.into_iter().map(Into::into).collect();
    used.extend_from_slice(&chosen);
    if let Some(template) = &reading.template {
        let values = chosen.iter().map(|name| as_text(&fields[name]));
        return Ok(Content::Question(Template::parse(template)?.fill(values)));
    }
    let value = fields.shift_remove(&chosen[0]).unwrap_or_default();
    match (columns::normalized(&chosen[0]).as_str(), value) {
        ("messages", list) => sharegpt::messages(&json_in_cell(list)).map(Content::Messages),
        ("turns", list) => serde_json::from_value(json_in_cell(list))
            .map(Content::Turns)
            .map_err(|_| error!(Request, "`turns` must be a list of strings")),
        (name, cell)
            if columns::CONVERSATION_NAMES.contains(&name)
                && let list @ Value::Array(_) = json_in_cell(cell.clone()) =>
        {
            let mut messages = sharegpt::messages(&list)?;
            // In a set for training, the last reply is the one that the model is to give.
            if let Some(last) = messages.pop_if(|last| last.role == Role::Assistant) {
                fields.entry(REFERENCE).or_insert(last.content.into());
                used.push(REFERENCE.into());
            }
            Ok(Content::Messages(messages))
        }
        (_, Value::String(text)) => {
            let matter = chosen[1..].iter().map(|name| &fields[name]).filter(|value| is_filled(value)).map(as_text);
            Ok(Content::Question([text].into_iter().chain(matter).collect::<Vec<_>>().join("\n\n")))
        }
        (_, list) if list[0].is_object() => sharegpt::messages(&list).map(Content::Messages),
        (name, other) => Err(error!(Request, "`{name}` must be text, not {}", excerpt(&other.to_string(), 40))),
    }
}

fn name_of(fields: &Fields, wanted: &str) -> Option<String> {
    let names: Vec<&str> = fields.keys().map(String::as_str).collect();
    columns::lookup(&names, wanted).map(Into::into)
}

/// Removes a field. An empty one counts as absent.
fn take(fields: &mut Fields, wanted: &str) -> Option<Value> {
    fields.shift_remove(&name_of(fields, wanted)?).filter(is_filled)
}

fn is_filled(value: &Value) -> bool {
    !as_text(value).trim().is_empty()
}

/// Exports write whole numbers as `3.0`, and in many countries fractions as `0,7`.
fn number_from_cell(value: Value) -> Value {
    let text = as_text(&value);
    let number = match text.trim().split_once(',') {
        // Three digits after a comma may as well be thousands.
        Some((whole, digits)) if digits.len() != 3 => format!("{whole}.{digits}"),
        _ => text.trim().into(),
    };
    serde_json::from_str(number.strip_suffix(".0").unwrap_or(&number)).unwrap_or(value)
}
