//! Comparing answers with what a column expects.

use super::records::as_text;
use super::row::Row;
use crate::{Constraint, Error, Reply, Result, Setting, Settings};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// How the answers compare with [`Reading::expect`](super::Reading::expect), those of an earlier run included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Score {
    /// The rows that expect something. One that failed is wrong.
    pub marked: usize,
    /// How many of those are right.
    pub correct: usize,
    /// How many named their choice by its place: a number from 0, or a letter from A.
    pub by_place: usize,
    /// If all rows have the same choices: how often each expected text got each answer. A row that failed, or was cut
    /// short, has an answer that is no choice.
    pub confusion: BTreeMap<(String, String), usize>,
}

/// What a row's last answer should be.
pub struct Expectation {
    text: String,
    is_by_place: bool,
    has_shared_choices: bool,
}

impl Expectation {
    pub fn of(row: &Row, shared: &Settings) -> Option<Self> {
        let expected = row.expected.as_ref()?;
        let text = as_text(expected);
        let given = text.trim();
        let own_choices = row.ask.as_ref().ok().and_then(|ask| ask.settings.choices());
        let choices = own_choices.or(shared.constraint.as_ref().and_then(Constraint::choices)).unwrap_or_default();
        // As in MMLU, where the options may be numbers in quotes, and the answer is their index.
        let index = expected.as_u64().filter(|_| row.carried.get("choices").is_some_and(|list| list[0].is_string()));
        let indexed = index.and_then(|index| own_choices?.get(index as usize));
        let named = choices.iter().find(|&choice| choice == given).or(choices.iter().find(|one| are_same(one, given)));
        let placed = indexed.or(choice_at(given, choices).filter(|_| named.is_none()));
        Some(Self {
            text: placed.or(named).map_or(given, String::as_str).into(),
            is_by_place: placed.is_some(),
            has_shared_choices: own_choices.is_none() && !choices.is_empty(),
        })
    }

    /// Calls are compared as a list, with the `name` and the `arguments` of each.
    pub fn is_met_by(&self, reply: &Reply) -> bool {
        if reply.choice_logprobs.is_some() {
            return reply.text == self.text;
        }
        if reply.tool_calls.is_empty() {
            return are_same(&reply.text, &self.text);
        }
        let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let calls =
            reply.tool_calls.iter().map(|call| json!({ "name": call.name, "arguments": parsed(&call.arguments) }));
        are_equal(&calls.collect(), &parsed(&self.text))
    }
}

impl Score {
    pub(super) fn count(&mut self, expectation: Expectation, answer: &str, is_correct: bool) {
        self.marked += 1;
        self.correct += usize::from(is_correct);
        self.by_place += usize::from(expectation.is_by_place);
        if expectation.has_shared_choices {
            *self.confusion.entry((expectation.text, answer.into())).or_default() += 1;
        }
    }
}

/// Data sets number their classes from 0, or letter their options. Among choices that are numbers or letters
/// themselves, that would be a guess.
fn choice_at<'a>(label: &str, choices: &'a [String]) -> Option<&'a String> {
    let is_letter = |text: &str| matches!(text.as_bytes(), [b'A'..=b'Z']);
    if is_letter(label) && !choices.iter().all(|choice| is_letter(choice)) {
        return choices.get(usize::from(label.as_bytes()[0] - b'A'));
    }
    choices.get(place_in(label)?).filter(|_| !has_numbers(choices))
}

pub fn place_in(label: &str) -> Option<usize> {
    label.strip_suffix(".0").unwrap_or(label).parse().ok()
}

fn has_numbers(choices: &[String]) -> bool {
    choices.iter().any(|choice| choice.parse::<f64>().is_ok())
}

/// Classes that are numbered from 1 would each be taken for the next.
pub fn check_places(highest: Option<usize>, shared: &Settings) -> Result<()> {
    let choices = shared.constraint.as_ref().and_then(Constraint::choices).filter(|choices| !has_numbers(choices));
    let Some((highest, choices)) = highest.zip(choices) else { return Ok(()) };
    ensure!(
        highest < choices.len(),
        Error::invalid(
            Setting::Expect,
            format!("has the value {highest}, but the choices' places are 0 to {}", choices.len() - 1)
        )
        .with_hint("number the classes from 0, or write them as the choices")
    );
    Ok(())
}

/// In any letter case and with any space around them, or as the same JSON.
fn are_same(one: &str, other: &str) -> bool {
    match [one, other].map(serde_json::from_str::<Value>) {
        [Ok(one), Ok(other)] => are_equal(&one, &other),
        _ => one.trim().to_lowercase() == other.trim().to_lowercase(),
    }
}

/// `3` and `3.0` are one number.
fn are_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| are_equal(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len() && one.iter().all(|(key, one)| other.get(key).is_some_and(|it| are_equal(one, it)))
        }
        _ => one == other,
    }
}
