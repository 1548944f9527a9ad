//! Which of a row's fields its prompt is made of. Names match in any letter case.

use super::reading::Reading;
use crate::error::excerpt;
use crate::{Error, Result, Setting};

/// Where a prompt is looked for. An earlier group wins; two names from one group are ambiguous.
const PROMPT_NAMES: [&[&str]; 4] = [
    &["prompt", "messages", "turns"],
    &["prompts", "question", "questions", "instruction", "input", "query"],
    &["text", "message", "content"],
    &CONVERSATION_NAMES,
];
/// ShareGPT's names for a conversation.
pub const CONVERSATION_NAMES: [&str; 2] = ["conversations", "conversation"];
/// What an `instruction` is about, in Alpaca's rows and in Dolly's.
const MATTER_NAMES: [&str; 2] = ["input", "context"];

/// The fields, among `names`, that the prompt is made of. For a template, there is one for each pair of braces. Any
/// others are joined.
pub fn prompt_fields<'a>(reading: &Reading, names: &[&'a str]) -> Result<Vec<&'a str>> {
    let listing = || excerpt(&names.join(", "), 200);
    let need = |wanted: &str, setting: Setting| {
        lookup(names, wanted).ok_or_else(|| {
            error!(Request, "there is no column `{wanted}`")
                .with_hint(format!("choose among: {}", listing()))
                .about(setting)
        })
    };
    if let Some(template) = &reading.template {
        let with_listing = |cause: Error| {
            let hint = cause.hint().map(|hint| format!("{hint}; ")).unwrap_or_default();
            cause.with_hint(format!("{hint}the columns are: {}", listing()))
        };
        let template = Template::parse(template).map_err(with_listing)?;
        return template.columns.iter().map(|column| need(column, Setting::Template)).collect();
    }
    if let Some(column) = &reading.column {
        return Ok(vec![need(column, Setting::Column)?]);
    }
    for group in PROMPT_NAMES {
        let among = |group: &[&str]| -> Vec<&'a str> {
            names.iter().copied().filter(|name| group.contains(&normalized(name).as_str())).collect()
        };
        let mut found = among(group);
        let is_instruction = found.iter().any(|name| normalized(name) == "instruction");
        let matter = if is_instruction { among(&MATTER_NAMES) } else { Vec::new() };
        found.retain(|name| !matter.contains(name));
        match found[..] {
            [] => {}
            [_] => return Ok([found, matter].concat()),
            [one, other, ..] => {
                let hint = phrase!["choose with ", Setting::Column, ", or join them with ", Setting::Template];
                return Err(error!(Request, "the prompt could be `{one}` or `{other}`").with_hint(hint));
            }
        }
    }
    let hint = phrase!["name the column with ", Setting::Column, ", among: ", listing()];
    Err(error!(Request, "there is no `prompt`, `messages` or `turns`").with_hint(hint))
}

/// The name among `names` that `wanted` means: the exact one if it is there.
pub fn lookup<'a>(names: &[&'a str], wanted: &str) -> Option<&'a str> {
    let exact = names.iter().find(|name| name.trim() == wanted.trim());
    exact.or_else(|| names.iter().find(|name| normalized(name) == normalized(wanted))).copied()
}

pub fn normalized(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

/// Text with the names of columns in braces. Doubled braces are plain ones.
pub struct Template {
    /// What stands before each column, and after the last.
    texts: Vec<String>,
    columns: Vec<String>,
}

impl Template {
    pub fn parse(source: &str) -> Result<Self> {
        let mut template = Self { texts: Vec::new(), columns: Vec::new() };
        let mut piece = String::new();
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            let in_name = template.texts.len() > template.columns.len();
            match c {
                '{' | '}' if !in_name && chars.next_if_eq(&c).is_some() => piece.push(c),
                '{' if !in_name => template.texts.push(std::mem::take(&mut piece)),
                '}' if in_name => template.columns.push(std::mem::take(&mut piece)),
                '{' | '}' => {
                    let stray = Error::invalid(Setting::Template, format!("has a stray {c}"));
                    return Err(stray.with_hint(format!("write {c}{c} for a plain one")));
                }
                _ => piece.push(c),
            }
        }
        ensure!(
            template.texts.len() == template.columns.len() && !template.columns.is_empty(),
            Error::invalid(Setting::Template, "needs a column's name in braces, as in 'Q: {question}'")
        );
        template.texts.push(piece);
        Ok(template)
    }

    /// `values` are those of its columns, in order.
    pub fn fill(&self, values: impl Iterator<Item = String>) -> String {
        let mut prompt = self.texts[0].clone();
        for (value, text) in values.zip(&self.texts[1..]) {
            prompt += &value;
            prompt += text;
        }
        prompt
    }
}
