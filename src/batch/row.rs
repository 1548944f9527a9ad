//! From a row's named fields, whatever file they came from, to what it asks.

use super::columns::{self, Template};
use super::reading::Reading;
use super::records::{Fields, Record, as_text, at_line};
use crate::error::excerpt;
use crate::wire::openai::{self, BatchLine};
use crate::{Message, Result, Role};
use serde_json::{Map, Value};

const ID_NAMES: [&str; 3] = ["id", "custom_id", "question_id"];
const NUMBERS: [&str; 3] = ["seed", "temperature", "max_tokens"];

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
}

pub(super) struct Ask {
    pub system: Option<String>,
    pub content: Content,
    /// The row's own settings, under OpenAI's names.
    pub settings: Value,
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
        let mut fields = match record.fields {
            Ok(fields) => fields,
            Err(cause) => {
                return Self { line, id: number.into(), carried: Fields::new(), ask: Err(at_line(line, cause)) };
            }
        };
        // Only the first name that is there is the id; the others travel along.
        let id = ID_NAMES.iter().find_map(|name| take(&mut fields, name)).unwrap_or(number.into());
        let ask = take_ask(&mut fields, reading).map_err(|cause| at_line(line, cause));
        Self { line, id, carried: fields, ask }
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

/// Takes out of `fields` those that say what is asked.
fn take_ask(fields: &mut Fields, reading: &Reading) -> Result<Ask> {
    if let Some(BatchLine { messages, body }) = BatchLine::take_from(fields)? {
        return Ok(Ask { system: None, content: Content::Messages(messages), settings: body });
    }
    let content = take_content(fields, reading)?;
    content.check()?;
    let system = take(fields, "system").map(|text| as_text(&text));
    let numbers = NUMBERS.map(|name| (name, take(fields, name).map(number_from_cell).unwrap_or_default()));
    Ok(Ask { system, content, settings: numbers.into_iter().collect() })
}

/// The columns of a template stay, and travel along.
fn take_content(fields: &mut Fields, reading: &Reading) -> Result<Content> {
    let given = fields.iter().filter(|(_, value)| !value.is_null() || reading.template.is_some());
    let names: Vec<&str> = given.map(|(name, _)| name.as_str()).collect();
    let chosen = columns::prompt_fields(reading, &names)?;
    if let Some(template) = &reading.template {
        let values = chosen.iter().map(|&name| as_text(&fields[name]));
        return Ok(Content::Question(Template::parse(template)?.fill(values)));
    }
    let name = chosen[0].to_owned();
    let value = fields.shift_remove(&name).unwrap_or_default();
    match (columns::normalized(&name).as_str(), value) {
        ("messages", list) => openai::messages(&list_from_cell(list)).map(Content::Messages),
        ("turns", list) => serde_json::from_value(list_from_cell(list))
            .map(Content::Turns)
            .map_err(|_| error!(Request, "`turns` must be a list of strings")),
        (_, Value::String(text)) => Ok(Content::Question(text)),
        (name, other) => Err(error!(Request, "`{name}` must be text, not {}", excerpt(&other.to_string(), 40))),
    }
}

/// Removes a field. An empty one counts as absent.
fn take(fields: &mut Fields, wanted: &str) -> Option<Value> {
    let names: Vec<&str> = fields.keys().map(String::as_str).collect();
    let name = columns::lookup(&names, wanted)?.to_owned();
    fields.shift_remove(&name).filter(|value| !as_text(value).trim().is_empty())
}

/// A table's cell holds a list as text.
fn list_from_cell(value: Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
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
