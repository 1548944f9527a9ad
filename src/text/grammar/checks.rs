//! What can be said against a constraint or a tool with no model at hand.

use super::input::Input;
use super::recent::Recent;
use super::sources::{self, LIMIT_BYTES, MOST_TOOLS};
use crate::constraint::Constraint;
use crate::error::{Error, Result, Setting, excerpt};
use crate::text::schema;
use crate::tool::Tool;
use llguidance::api::{GrammarInit, GrammarWithLexer, TopLevelGrammar};
use serde_json::Value;
use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

const MOST_CHOICES: usize = 1024;
const LONGEST_NAME_BYTES: usize = 128;

/// Settings are checked wherever they enter, and a source that is sound stays so.
static SOUND: LazyLock<Recent<()>> = LazyLock::new(|| Recent::new(2 * MOST_TOOLS));

pub fn check_constraint(constraint: &Constraint) -> Result<()> {
    let is_gbnf = matches!(constraint, Constraint::Grammar(source) if source.contains("::="));
    check_any(constraint).map_err(|cause| {
        let cause =
            if is_gbnf { cause.with_hint("this looks like GBNF; write it in Lark, as `start: ...`") } else { cause };
        cause.blaming(constraint.setting())
    })
}

pub fn check_tools(tools: &[Tool]) -> Result<()> {
    let invalid = |fault: String, hint: &str| Error::invalid(Setting::Tools, fault).with_hint(hint);
    ensure!(tools.len() <= MOST_TOOLS, invalid(format!("has over {MOST_TOOLS} tools"), "give fewer"));
    let bytes = tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len()).sum();
    check_size(bytes).map_err(|cause| cause.blaming(Setting::Tools))?;
    let mut names = HashSet::new();
    for Tool { name, parameters, input_grammar, .. } in tools {
        ensure!(
            (1..=LONGEST_NAME_BYTES).contains(&name.len()) && name.chars().all(Tool::is_name_char),
            invalid(
                format!("has a tool named `{}`", excerpt(name, 40)),
                &format!("give it a name of 1 to {LONGEST_NAME_BYTES} letters, digits and any of _-.:/")
            )
        );
        ensure!(names.insert(name), invalid(format!("has two tools named `{name}`"), "rename one"));
        sources::of_parameters(parameters)
            .and_then(|schema| check_source(GrammarWithLexer::from_json_schema(sources::on_one_line(schema))))
            .map_err(|cause| in_tool(name, cause))?;
        if let Some(grammar) = input_grammar {
            Input::check(grammar).map_err(|cause| in_tool(name, cause))?;
        }
    }
    Ok(())
}

pub fn in_tool(name: &str, cause: Error) -> Error {
    cause.within(format_args!("in `{name}`, ")).blaming(Setting::Tools)
}

fn check_any(constraint: &Constraint) -> Result<()> {
    match constraint {
        Constraint::Schema(schema) => check_schema(schema)?,
        Constraint::Regex(text) | Constraint::Grammar(text) => {
            ensure!(!text.is_empty(), error!(Setting, "it is empty").with_hint("write what the answer must fit"));
            check_size(text.len())?;
        }
        Constraint::Choices(choices) => check_choices(choices)?,
    }
    sources::of_constraint(constraint)?.map_or(Ok(()), check_source)
}

fn check_schema(given: &Value) -> Result<()> {
    check_size(given.to_string().len())?;
    ensure!(
        schema::looks_like_one(given),
        error!(Setting, "{} is no JSON Schema", excerpt(&given.to_string(), 40))
            .with_hint(r#"write one as {"type": "object", "properties": {"name": {"type": "string"}}}"#)
    );
    Ok(())
}

fn check_choices(choices: &[String]) -> Result<()> {
    ensure!(
        (1..=MOST_CHOICES).contains(&choices.len()),
        error!(Setting, "there are {} choices", choices.len()).with_hint(format!("give 1 to {MOST_CHOICES}"))
    );
    check_size(choices.iter().map(String::len).sum())?;
    let mut seen = HashSet::new();
    for choice in choices {
        ensure!(!choice.is_empty(), error!(Setting, "a choice is empty").with_hint("remove it"));
        ensure!(
            seen.insert(choice),
            error!(Setting, "`{}` is there twice", excerpt(choice, 40)).with_hint("remove one")
        );
    }
    Ok(())
}

fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= LIMIT_BYTES, error!(Setting, "it is over the limit of 1 MiB").with_hint("shorten it"));
    Ok(())
}

fn check_source(source: GrammarWithLexer) -> Result<()> {
    let build = |grammar| {
        let building = AssertUnwindSafe(|| GrammarInit::Serialized(grammar).to_internal(None, sources::limits()));
        llguidance::panic_utils::catch_unwind(building).err().map(|cause| sources::refusal(&format!("{cause:#}")))
    };
    SOUND.get_or_make(TopLevelGrammar::from_grammar(source), |grammar| {
        sources::compile(grammar, build)?.map_or(Ok(()), Err)
    })
}
