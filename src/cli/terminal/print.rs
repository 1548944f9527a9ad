//! Results to standard output, and all else to standard error.

use super::text::{DIM, RED, YELLOW, harmless};
use crate::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

const USUAL_WIDTH: usize = 80;
const LEAST_WIDTH: usize = 20;

/// Writes to standard output exactly, and at once.
pub fn write(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::output)
}

/// Writes text that may be styled. The styles are dropped where they aren't wanted.
pub fn show(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::output)
}

pub fn line(text: impl Display) -> Result<()> {
    show(&format!("{text}\n"))
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    write(&(serde_json::to_string(value).expect("records are plain data") + "\n"))
}

/// The form that results were asked for in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    Json,
}

impl Form {
    pub fn report(self, record: serde_json::Value, text: impl Display) -> Result<()> {
        match self {
            Self::Text => line(text),
            Self::Json => json(&record),
        }
    }
}

fn aside(text: std::fmt::Arguments) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn note(text: impl Display) {
    aside(format_args!("{DIM}{}{DIM:#}", harmless(&text.to_string())));
}

/// A result beside those on standard output. It may be styled.
pub fn summary(text: impl Display) {
    aside(format_args!("{text}"));
}

pub fn warn(text: impl Display) {
    aside(format_args!("{YELLOW}warning:{YELLOW:#} {}", harmless(&text.to_string())));
}

pub fn error(cause: &Error) {
    aside(format_args!("{RED}error:{RED:#} {}", harmless(&cause.to_string())));
}

/// Asks the terminal itself to put a text on the clipboard (OSC 52), which works from another machine too. Says
/// whether there is a terminal to ask.
pub fn copy(text: &str) -> bool {
    let request = format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text));
    if io::stderr().is_terminal() {
        return io::stderr().write_all(request.as_bytes()).is_ok();
    }
    io::stdout().is_terminal() && write(&request).is_ok()
}

/// The width of standard output, if that is a terminal.
pub fn width() -> Option<usize> {
    let measured = || terminal_size::terminal_size().map_or(USUAL_WIDTH, |(width, _)| usize::from(width.0));
    io::stdout().is_terminal().then(|| measured().max(LEAST_WIDTH))
}

/// The same, or else a width to lay text out for.
pub fn usual_width() -> usize {
    width().unwrap_or(USUAL_WIDTH)
}
