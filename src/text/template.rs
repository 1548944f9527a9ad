//! A model's chat template, rendered as transformers renders it, within limits on work and size.

use crate::error::{Error, Result, Setting};
use crate::message::{Message, Role};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, Value};
use serde::Serialize;
use std::io::{self, Write};
use std::path::Path;

const NAME: &str = "chat";
/// Real templates take a few hundred instructions for each message.
const FUEL: u64 = 2_000_000;
const FUEL_PER_MESSAGE: u64 = 10_000;
const OUTPUT_LIMIT_BYTES: usize = 64 << 20;
const WIDEST_INDENT: usize = 16;
/// The kind that a template's own refusals get, since minijinja has none for them.
const RAISED: ErrorKind = ErrorKind::CannotUnpack;

pub struct Template {
    /// A model without a usable template can still continue plain text.
    environment: Result<Environment<'static>>,
    bos_token: String,
    eos_token: String,
}

/// What a prompt depends on besides its messages.
#[derive(Clone, Copy)]
pub struct Rendering {
    pub date: jiff::civil::Date,
    pub think: Option<bool>,
}

impl Template {
    pub fn new(source: Option<&str>, bos_token: String, eos_token: String) -> Self {
        let environment = match source {
            Some(source) => compile(source).map_err(explain),
            None => Err(error!(
                Model,
                "this model has no chat template, neither chat_template.jinja nor one in its settings"
            )
            .with_hint(phrase!["choose its instruct version, or use ", Setting::TextPrompt])),
        };
        Self { environment, bos_token, eos_token }
    }

    /// Makes a template unusable if it leaves a user's message out, as a web page or any other text in its place does.
    /// That error, and one of syntax, names the file at `path`.
    #[must_use]
    pub fn checked(mut self, path: &Path) -> Self {
        if self.drops_a_question() {
            self.environment = Err(error!(Model, "the chat template leaves out the user's message")
                .with_hint("it may be a web page or a Git LFS pointer, so get the file again"));
        }
        self.environment = self.environment.map_err(|cause| cause.within(format_args!("{}: ", path.display())));
        self
    }

    /// Messages that the template refuses, or fails on, get that error when they are rendered.
    fn drops_a_question(&self) -> bool {
        const QUESTION: &str = "Quixotic zebras";
        let earlier = [Message::user("a"), Message::new(Role::Assistant, "b")];
        let rendering = Rendering { date: jiff::civil::date(2025, 1, 15), think: None };
        [&[][..], &[Message::new(Role::System, "a")], &earlier].into_iter().any(|before| {
            let prompt = self.render(&[before, &[Message::user(QUESTION)]].concat(), rendering);
            prompt.is_ok_and(|prompt| !prompt.to_lowercase().contains(&QUESTION.to_lowercase()))
        })
    }

    /// The prompt for a reply to `messages`.
    pub fn render(&self, messages: &[Message], rendering: Rendering) -> Result<String> {
        let mut environment = self.environment.clone()?;
        environment.set_fuel(Some(FUEL + FUEL_PER_MESSAGE * messages.len() as u64));
        environment.add_function("strftime_now", move |format: &str| {
            let midnight = rendering.date.at(0, 0, 0, 0);
            jiff::fmt::strtime::format(format, midnight).map_err(|cause| raise(cause.to_string()))
        });
        let template = environment.get_template(NAME).map_err(explain)?;
        let mut out = Limited(Vec::new());
        template.render_captured_to(self.variables(messages, rendering), &mut out).map_err(explain)?;
        Ok(String::from_utf8(out.0).expect("a template writes only text"))
    }

    fn variables(&self, messages: &[Message], rendering: Rendering) -> Value {
        let messages: Vec<MessageView> = messages.iter().map(MessageView::of).collect();
        let mut variables = vec![
            ("messages", Value::from(Serde(&messages))),
            ("add_generation_prompt", true.into()),
            ("bos_token", self.bos_token.as_str().into()),
            ("eos_token", self.eos_token.as_str().into()),
            ("tools", Value::from(())),
            ("documents", Value::from(())),
        ];
        if let Some(think) = rendering.think {
            variables.push(("enable_thinking", think.into()));
        }
        Value::from_pairs(variables)
    }
}

/// A message in the shape that transformers gives to templates.
#[derive(Serialize)]
struct MessageView<'a> {
    role: &'static str,
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
}

impl<'a> MessageView<'a> {
    fn of(message: &'a Message) -> Self {
        let role = match message.role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        };
        Self { role, content: &message.content, reasoning_content: message.reasoning.as_deref() }
    }
}

fn compile(source: &str) -> Result<Environment<'static>, minijinja::Error> {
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

fn raise(message: String) -> minijinja::Error {
    minijinja::Error::new(RAISED, message)
}

fn explain(cause: minijinja::Error) -> Error {
    match cause.kind() {
        RAISED => {
            error!(Request, "the model's chat template refuses these messages: {}", cause.detail().unwrap_or_default())
        }
        ErrorKind::OutOfFuel | ErrorKind::WriteFailure => {
            error!(Model, "the model's chat template doesn't finish, or writes over 64 MiB")
                .with_hint("fix it, or choose another model")
        }
        _ => error!(Model, "the model's chat template fails ({cause})").with_hint("fix it, or choose another model"),
    }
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

/// Output that fails once it would pass the limit.
struct Limited(Vec<u8>);

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > OUTPUT_LIMIT_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.0.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
