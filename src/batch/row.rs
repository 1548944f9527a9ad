//! From a row's named fields, whatever file they came from, to what it asks. Names match in any letter case.

use super::Reading;
use crate::Message;
use crate::cli::openai;
use crate::error::{Error, Result, Setting};
use serde_json::{Map, Value, json};

pub type Fields = Map<String, Value>;

/// Where a prompt is looked for. An earlier group wins; two names from one group are ambiguous.
const PROMPT_NAMES: [&[&str]; 3] = [
    &["prompt", "messages", "turns"],
    &["prompts", "question", "questions", "instruction", "input", "query"],
    &["text", "message", "content"],
];
const ID_NAMES: [&str; 3] = ["id", "custom_id", "question_id"];
const NUMBERS: [&str; 3] = ["seed", "temperature", "max_tokens"];

pub struct Row {
    pub line: usize,
    /// The row's own, or else its number among the rows.
    pub id: Value,
    /// The fields that only travel along.
    pub carried: Fields,
    pub ask: Result<Ask>,
}

pub struct Ask {
    pub system: Option<String>,
    /// Either a conversation that gets one reply, or questions that each get one.
    pub messages: Vec<Message>,
    pub turns: Vec<String>,
    /// Whether the questions came as a list, so that their records are numbered.
    pub numbered: bool,
    /// The row's own settings, under OpenAI's names.
    pub settings: Value,
}

pub fn normalized(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

/// The name among `names` that `wanted` means: the exact one if it is there.
fn lookup<'a>(names: &[&'a str], wanted: &str) -> Option<&'a str> {
    let exact = names.iter().find(|name| name.trim() == wanted.trim());
    exact.or_else(|| names.iter().find(|name| normalized(name) == normalized(wanted))).copied()
}

/// A template's text and column names, alternating. Doubled braces are plain ones.
fn template_parts(template: &str) -> Result<Vec<String>> {
    let (mut parts, mut chars) = (vec![String::new()], template.chars().peekable());
    while let Some(c) = chars.next() {
        let in_name = parts.len() % 2 == 0;
        match c {
            '{' | '}' if !in_name && chars.next_if_eq(&c).is_some() => {
                parts.last_mut().expect("there is a part").push(c)
            }
            '{' | '}' if in_name == (c == '}') => parts.push(String::new()),
            '{' | '}' => {
                return Err(
                    error!(Setting, "--template has a stray {c}").with_hint(format!("write {c}{c} for a plain one"))
                );
            }
            _ => parts.last_mut().expect("there is a part").push(c),
        }
    }
    ensure!(
        parts.len() % 2 == 1 && parts.len() > 1,
        error!(Setting, "--template needs a column's name in braces, as in 'Q: {{question}}'")
    );
    Ok(parts)
}

impl Reading {
    pub fn validate(&self) -> Result<()> {
        self.template.as_deref().map(template_parts).transpose().map(drop)
    }

    /// The fields, among `names`, that the prompt is made of.
    pub fn prompt_fields<'a>(&self, names: &[&'a str]) -> Result<Vec<&'a str>> {
        let listing = || crate::cli::terminal::excerpt(&names.join(", "), 200);
        let need = |wanted: &str| {
            lookup(names, wanted).ok_or_else(|| {
                error!(Request, "there is no column `{wanted}`").with_hint(format!("choose among: {}", listing()))
            })
        };
        if let Some(template) = &self.template {
            return template_parts(template)?.iter().skip(1).step_by(2).map(|name| need(name)).collect();
        }
        if let Some(column) = &self.column {
            return Ok(vec![need(column)?]);
        }
        let in_group = |group: &&[&str]| {
            names.iter().copied().filter(|name| group.contains(&normalized(name).as_str())).collect::<Vec<_>>()
        };
        match PROMPT_NAMES.iter().map(in_group).find(|found| !found.is_empty()) {
            Some(found) if found.len() == 1 => Ok(found),
            Some(found) => Err(error!(Request, "the prompt could be `{}` or `{}`", found[0], found[1])
                .with_hint(phrase!["choose with ", Setting::Column, ", or join them with ", Setting::Template])),
            None => Err(error!(Request, "there is no `prompt`, `messages` or `turns`")
                .with_hint(format!("name the column with --column, among: {}", listing()))),
        }
    }

    pub fn row(&self, line: usize, number: usize, fields: Result<Fields>) -> Row {
        let (mut fields, failure) = fields.map_or_else(|cause| (Fields::new(), Some(cause)), |fields| (fields, None));
        // Only the first name that is there is the id; the others travel along.
        let id = ID_NAMES.iter().find_map(|name| take(&mut fields, name)).unwrap_or(number.into());
        let ask = failure.map_or_else(|| self.ask(&mut fields), Err).map_err(|cause| at_line(line, &cause));
        Row { line, id, carried: fields, ask }
    }

    fn ask(&self, fields: &mut Fields) -> Result<Ask> {
        if fields.get("body").is_some_and(Value::is_object) && fields.contains_key("url") {
            let [body, url, _] = ["body", "url", "method"].map(|name| take(fields, name).unwrap_or_default());
            ensure!(
                url == "/v1/chat/completions",
                error!(Request, "the url {url} isn't supported").with_hint("use /v1/chat/completions")
            );
            ensure!(
                body["n"].is_null() || body["n"] == 1,
                error!(Request, "`n` isn't supported in a file").with_hint("repeat the row with other seeds")
            );
            return Ok(Ask {
                system: None,
                messages: openai::messages(&body["messages"])?,
                turns: Vec::new(),
                numbered: false,
                settings: body,
            });
        }
        let given = fields.iter().filter(|(_, value)| !value.is_null() || self.template.is_some());
        let names: Vec<String> = self
            .prompt_fields(&given.map(|(name, _)| name.as_str()).collect::<Vec<_>>())?
            .into_iter()
            .map(Into::into)
            .collect();
        let mut ask =
            Ask { system: None, messages: Vec::new(), turns: Vec::new(), numbered: false, settings: json!({}) };
        match &self.template {
            Some(template) => {
                let mut values = names.iter().map(|name| as_text(&fields[name]));
                ask.turns = vec![
                    template_parts(template)?
                        .into_iter()
                        .enumerate()
                        .map(|(index, part)| if index % 2 == 0 { part } else { values.next().unwrap_or_default() })
                        .collect(),
                ];
            }
            None => match (normalized(&names[0]).as_str(), fields.shift_remove(&names[0]).unwrap_or_default()) {
                ("messages", list) => ask.messages = openai::messages(&from_cell(list))?,
                ("turns", list) => {
                    ask.turns = serde_json::from_value(from_cell(list))
                        .map_err(|_| error!(Request, "`turns` must be a list of strings"))?;
                    ask.numbered = true;
                }
                (_, Value::String(text)) => ask.turns = vec![text],
                (name, other) => {
                    return Err(error!(
                        Request,
                        "`{name}` must be text, not {}",
                        crate::cli::terminal::excerpt(&other.to_string(), 40)
                    ));
                }
            },
        }
        ensure!(
            !ask.turns.is_empty() || !ask.messages.is_empty(),
            error!(Request, "the list is empty").with_hint("give it a question")
        );
        ask.turns.iter().try_for_each(|question| crate::Message::check_text(question))?;
        ask.system = take(fields, "system").map(|text| as_text(&text));
        NUMBERS
            .iter()
            .for_each(|name| ask.settings[name] = take(fields, name).map(number_from_cell).unwrap_or_default());
        Ok(ask)
    }
}

impl Row {
    /// How many records it gives, whether it fails or not.
    pub fn records(&self) -> usize {
        self.ask.as_ref().map_or(1, |ask| ask.turns.len().max(1))
    }
}

pub fn at_line(line: usize, cause: &Error) -> Error {
    cause.clone().with_kind(crate::ErrorKind::Request).within(format_args!("line {line}: "))
}

/// Removes a field. An empty one counts as absent.
fn take(fields: &mut Fields, wanted: &str) -> Option<Value> {
    let name = lookup(&fields.keys().map(String::as_str).collect::<Vec<_>>(), wanted)?.to_owned();
    fields.shift_remove(&name).filter(|value| !as_text(value).trim().is_empty())
}

pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A table's cell holds a number or a list as text.
fn from_cell(value: Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

/// Exports write whole numbers as `3.0`, and in many countries fractions as `0,7`.
fn number_from_cell(value: Value) -> Value {
    let text = as_text(&value);
    let fraction = text
        .trim()
        .split_once(',')
        .filter(|(_, digits)| digits.len() != 3)
        .map(|(whole, digits)| format!("{whole}.{digits}"));
    let text = fraction.unwrap_or(text);
    serde_json::from_str(text.trim().strip_suffix(".0").unwrap_or(&text)).unwrap_or(value)
}
