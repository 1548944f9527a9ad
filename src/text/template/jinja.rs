//! Jinja as transformers sets it up.

use super::json::to_json;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value};

pub const NAME: &str = "chat";
/// The kind that a template's own refusals get, since minijinja has none for them.
pub const RAISED: ErrorKind = ErrorKind::CannotUnpack;

pub fn compile(source: &str) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| Err::<Value, _>(raise(message)));
    minijinja_contrib::add_to_environment(&mut environment);
    environment.add_filter("tojson", to_json);
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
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
