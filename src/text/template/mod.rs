//! A model's chat template, rendered as transformers renders it, within limits on work and size.

mod jinja;
mod json;
mod roles;
mod views;

pub use roles::Roles;

use crate::error::{Error, Result, Setting};
use crate::message::{Message, Role};
use crate::tool::{Tool, ToolCall};
use jinja::{NAME, RAISED, compile, raise};
use minijinja::{Environment, ErrorKind, Value};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

const SWITCH: &str = "enable_thinking";
const EFFORT: &str = "reasoning_effort";
/// Real templates take a few hundred instructions for each message.
const FUEL: u64 = 2_000_000;
const FUEL_PER_MESSAGE: u64 = 10_000;
/// As how many messages a tool counts.
const TOOL_WEIGHT: usize = 10;
const OUTPUT_LIMIT_BYTES: usize = 64 << 20;

/// For renderings that only find out what a template does.
pub const PROBING: Rendering = Rendering::new(jiff::civil::date(2025, 1, 15), None, None);

pub struct Template {
    /// A model without a usable template can still continue plain text.
    environment: Result<Environment<'static>>,
    special_tokens: SpecialTokens,
    takes_effort: bool,
    takes_switch: bool,
}

/// Each token's text, by its role, such as `bos_token`.
pub type SpecialTokens = BTreeMap<String, String>;

/// What a prompt depends on besides its messages.
#[derive(Clone, Copy)]
pub struct Rendering {
    date: jiff::civil::Date,
    think: Option<bool>,
    effort: Option<&'static str>,
    /// The same switch as `think`, under the name that some templates have for it.
    thinking: Option<bool>,
}

impl Rendering {
    pub const fn new(date: jiff::civil::Date, think: Option<bool>, effort: Option<&'static str>) -> Self {
        Self { date, think, effort, thinking: None }
    }
}

impl Template {
    pub fn new(source: Option<&str>, special_tokens: SpecialTokens) -> Self {
        let environment = match source {
            Some(source) => compile(source).map_err(explain),
            None => Err(error!(
                Model,
                "this model has no chat template, neither chat_template.jinja nor one in its settings"
            )
            .with_hint(phrase!["choose its instruct version, or use ", Setting::TextPrompt])),
        };
        let takes = |variable| source.is_some_and(|source| source.contains(variable));
        Self { environment, special_tokens, takes_effort: takes(EFFORT), takes_switch: takes(SWITCH) }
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
        [&[][..], &[Message::new(Role::System, "a")], &earlier].into_iter().any(|before| {
            let prompt = self.render(&[before, &[Message::user(QUESTION)]].concat(), PROBING);
            prompt.is_ok_and(|prompt| !prompt.to_lowercase().contains(&QUESTION.to_lowercase()))
        })
    }

    /// Whether it leaves out whatever an earlier reply has before this marker.
    pub fn cuts_replies_at(&self, marker: &str) -> bool {
        const REASONING: &str = "Quixotic zebras";
        self.with_earlier_reply(&format!("{REASONING}{marker}b")).is_some_and(|prompt| !prompt.contains(REASONING))
    }

    /// What follows the text of an earlier reply.
    pub fn after_a_reply(&self) -> Option<String> {
        const REPLY: &str = "Quixotic zebras";
        Some(self.with_earlier_reply(REPLY)?.split_once(REPLY)?.1.into())
    }

    /// The white space between reasoning and its answer, as far as a prompt that turns thinking off shows it.
    /// SmolLM3's shows one newline, but after real reasoning the model leaves a blank line, as most do.
    pub fn gap_after(&self, close: &str) -> String {
        let prompt =
            self.render(&[Message::user("a")], Rendering { think: Some(false), ..PROBING }).unwrap_or_default();
        let shown = prompt.rsplit_once(close).map(|(_, gap)| gap).filter(|&gap| gap.trim().is_empty() && gap != "\n");
        shown.unwrap_or(if close == "</think>" { "\n\n" } else { "" }).into()
    }

    fn with_earlier_reply(&self, reply: &str) -> Option<String> {
        self.render(&[Message::user("a"), Message::new(Role::Assistant, reply), Message::user("c")], PROBING).ok()
    }

    /// For a template without the usual switch. One that has only levels can't stop thinking, so it thinks little.
    pub fn in_own_terms(&self, rendering: Rendering) -> Rendering {
        let wants_least = rendering.think == Some(false) && self.takes_effort && !self.takes_switch;
        let effort = rendering.effort.or(wants_least.then_some("low"));
        Rendering { effort, thinking: rendering.think.filter(|_| !self.takes_switch), ..rendering }
    }

    /// Most templates print any level, but their models know only the usual three and those that the template names.
    pub fn knows_effort(&self, level: &'static str) -> bool {
        let Ok(template) = self.environment.as_ref().map(|environment| environment.get_template(NAME)) else {
            return false;
        };
        let is_named = template.is_ok_and(|template| {
            ['"', '\''].iter().any(|quote| template.source().contains(&format!("{quote}{level}{quote}")))
        });
        let rendering = Rendering { effort: Some(level), ..PROBING };
        (is_named || ["low", "medium", "high"].contains(&level))
            && self.render(&[Message::user("a")], rendering).is_ok()
    }

    pub fn check(&self, rendering: Rendering) -> Result<()> {
        ensure!(
            self.takes_effort || rendering.effort.is_none(),
            error!(Setting, "this model's chat template has no levels of effort")
                .with_hint(phrase!["leave out ", Setting::Effort])
                .about(Setting::Effort)
        );
        Ok(())
    }

    /// The prompt for a reply to `messages`.
    pub fn render(&self, messages: &[Message], rendering: Rendering) -> Result<String> {
        self.render_with_tools(messages, &[], rendering)
    }

    /// The same with tools, which the template may ignore.
    pub fn render_with_tools(&self, messages: &[Message], tools: &[Tool], rendering: Rendering) -> Result<String> {
        let mut environment = self.environment.clone()?;
        self.check(rendering)?;
        environment.set_fuel(Some(FUEL + FUEL_PER_MESSAGE * (messages.len() + TOOL_WEIGHT * tools.len()) as u64));
        environment.add_function("strftime_now", move |format: &str| {
            let midnight = rendering.date.at(0, 0, 0, 0);
            jiff::fmt::strtime::format(format, midnight).map_err(|cause| raise(cause.to_string()))
        });
        let template = environment.get_template(NAME).map_err(explain)?;
        let mut out = Limited(Vec::new());
        template.render_captured_to(self.variables(messages, tools, rendering)?, &mut out).map_err(explain)?;
        Ok(String::from_utf8(out.0).expect("a template writes only text"))
    }

    fn variables(&self, messages: &[Message], tools: &[Tool], rendering: Rendering) -> Result<Value> {
        let list = |view: fn(&Tool) -> Value| Value::from(tools.iter().map(view).collect::<Vec<_>>());
        let mut variables = vec![
            ("messages", views::messages(messages)?),
            ("add_generation_prompt", true.into()),
            ("tools", if tools.is_empty() { Value::from(()) } else { list(views::tool) }),
            ("documents", Value::from(())),
        ];
        if !tools.is_empty() {
            // SmolLM3 takes them under this name.
            variables.push(("xml_tools", list(views::function)));
        }
        variables.extend(self.special_tokens.iter().map(|(role, text)| (role.as_str(), text.as_str().into())));
        if let Some(think) = rendering.think {
            variables.push((SWITCH, think.into()));
        }
        if let Some(thinking) = rendering.thinking {
            variables.push(("thinking", thinking.into()));
        }
        if let Some(effort) = rendering.effort {
            variables.push((EFFORT, effort.into()));
        }
        Ok(Value::from_pairs(variables))
    }
}

/// As a template's `tojson` would write them.
pub fn tools_as_json(tools: &[Tool]) -> Result<String> {
    json::on_one_line(&tools.iter().map(views::tool).collect::<Vec<_>>().into()).map_err(explain)
}

/// A call's arguments as `tojson` would write them, with each string changed.
pub fn rewrite_arguments(call: &ToolCall, change: &dyn Fn(&str) -> String) -> Result<String> {
    json::on_one_line(&json::read_arguments(call, change)?).map_err(explain)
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
