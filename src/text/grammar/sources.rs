//! What llguidance is given for a schema, a regular expression or a grammar, and what its refusals mean.

use crate::constraint::Constraint;
use crate::error::{Error, Result, excerpt};
use crate::guide;
use crate::text::schema;
use llguidance::api::{GrammarWithLexer, ParserLimits, TopLevelGrammar};
use llguidance::regex_to_lark;
use serde_json::{Value, json};

pub const ITEM_SEPARATOR: &str = ", ";
pub const KEY_SEPARATOR: &str = ": ";
/// Of a constraint, and of all tools together.
pub const LIMIT_BYTES: usize = 1 << 20;
pub const MOST_TOOLS: usize = 512;
const LEAST_STACK_BYTES: usize = 4 << 20;
const STACK_PER_SOURCE_BYTE: usize = 1024;

/// These count work and not time, so whether a grammar is refused doesn't depend on the machine.
pub fn limits() -> ParserLimits {
    ParserLimits { verbose_errors: false, max_items_in_row: 8192, ..ParserLimits::default() }
}

/// llguidance compiles by recursion, as deep as rules or references chain. So it gets a thread whose stack grows with
/// the source, and of which only what is used takes memory.
pub fn compile<T: Send>(grammar: TopLevelGrammar, work: impl FnOnce(TopLevelGrammar) -> T + Send) -> Result<T> {
    let source_bytes = serde_json::to_string(&grammar).expect("a grammar is plain data").len();
    let thread = std::thread::Builder::new()
        .stack_size(LEAST_STACK_BYTES + STACK_PER_SOURCE_BYTE * source_bytes.min(LIMIT_BYTES));
    std::thread::scope(|scope| {
        let compiling = thread.spawn_scoped(scope, || work(grammar)).map_err(|cause| {
            error!(Memory, "can't start a thread to compile it ({cause})")
                .with_hint("shorten it, or close other programs")
        })?;
        compiling.join().map_err(|_| error!(Setting, "it can't be compiled").with_hint("simplify it"))
    })
}

/// Choices have none, since they are spelt in a model's own tokens.
pub fn of_constraint(constraint: &Constraint) -> Result<Option<GrammarWithLexer>> {
    Ok(Some(match constraint {
        Constraint::Schema(given) => GrammarWithLexer::from_json_schema(on_one_line(schema::enforceable(given)?)),
        // Rust's `\d` is any script's digit, which is seldom meant.
        Constraint::Regex(pattern) => GrammarWithLexer::from_lark(format!("start: /{}/", regex_to_lark(pattern, "d"))),
        Constraint::Grammar(source) => GrammarWithLexer::from_lark(source.clone()),
        Constraint::Choices(_) => return Ok(None),
    }))
}

/// A schema whose JSON has one space after each comma and colon, and no other. So no reply can go on for ever in white
/// space, and all between two values is forced.
pub fn on_one_line(schema: Value) -> Value {
    let mut schema = if schema.is_boolean() { json!({ "allOf": [schema] }) } else { schema };
    if let Some(keywords) = schema.as_object_mut() {
        let options =
            json!({ "whitespace_flexible": false, "item_separator": ITEM_SEPARATOR, "key_separator": KEY_SEPARATOR });
        keywords.insert("x-guidance".into(), options);
    }
    schema
}

/// The schema that a tool's arguments are held to. A tool that lists no parameters takes none.
pub fn of_parameters(parameters: &Value) -> Result<Value> {
    let mut schema = schema::enforceable(parameters)?;
    let takes_none = schema["properties"] == json!({});
    let Some(keywords) = schema.as_object_mut().filter(|keywords| keywords.get("type").is_none_or(|t| t == "object"))
    else {
        return Err(error!(Setting, "its parameters must be the schema of an object")
            .with_hint(r#"write {"type": "object", "properties": {...}}"#));
    };
    keywords.insert("type".into(), "object".into());
    if takes_none && !keywords.contains_key("required") {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    Ok(schema)
}

/// An error of llguidance's in our words.
pub fn refusal(message: &str) -> Error {
    const COSTLY: [&str; 7] =
        ["too big", "too large", "too many", "too deep", "too expensive", "fuel", "stack level exceeded"];
    // What follows quotes the grammar, or the parser's state.
    let told = message.lines().take_while(|line| !line.starts_with('<') && !line.contains(" | "));
    let told = excerpt(&told.collect::<Vec<_>>().join(" "), 300);
    if COSTLY.iter().any(|words| told.to_lowercase().contains(words)) {
        error!(Setting, "it is too large or too costly to enforce ({told})").with_hint("simplify it")
    } else if told.contains("oneOf") {
        error!(Setting, "`oneOf` can't be enforced where one value may fit two of its members")
            .with_hint("use `anyOf`, or give each member a required `const`")
    } else if told.contains("NoExtension") {
        guide::dead_end()
    } else {
        error!(Setting, "{told}").with_hint("correct that, or leave it out")
    }
}
