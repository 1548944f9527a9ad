//! Jinja as transformers sets it up.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{Environment, ErrorKind, Value};
use serde::Serialize;

pub const NAME: &str = "chat";
const WIDEST_INDENT: usize = 16;
/// The kind that a template's own refusals get, since minijinja has none for them.
pub const RAISED: ErrorKind = ErrorKind::CannotUnpack;

pub fn compile(source: &str) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| Err::<Value, _>(raise(message)));
    environment.add_filter("tojson", to_json);
    let source = without_training_tags(source.replace("\r\n", "\n"));
    environment.add_template_owned(NAME, source)?;
    Ok(environment)
}

/// The `generation` tags only mark text for training.
fn without_training_tags(mut source: String) -> String {
    for opening in ["{% ", "{%- "] {
        for (tag, plain) in [("generation ", "if true "), ("endgeneration ", "endif ")] {
            source = source.replace(&format!("{opening}{tag}"), &format!("{opening}{plain}"));
        }
    }
    source
}

pub fn raise(message: String) -> minijinja::Error {
    minijinja::Error::new(RAISED, message)
}

/// Python's `json.dumps`, which escapes no HTML and puts a space after each comma and colon.
fn to_json(value: &Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent: Option<usize> = options.get("indent")?;
    let spaces = " ".repeat(indent.unwrap_or(0).min(WIDEST_INDENT));
    let mut out = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(spaces.as_bytes());
    let mut serializer = serde_json::Serializer::with_formatter(&mut out, formatter);
    value.serialize(&mut serializer).map_err(|cause| raise(cause.to_string()))?;
    let text = String::from_utf8_lossy(&out);
    // Line breaks inside strings are escaped, so these are the formatter's own.
    Ok(if indent.is_some() { text.into() } else { text.replace(",\n", ", ").replace('\n', "") })
}
