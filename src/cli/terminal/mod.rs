//! Printing. Text from users, files and models never reaches a terminal with its control characters.

mod live;
mod markdown;

pub use live::Live;
pub use markdown::Markdown;

use crate::Notice;
use crate::error::{Error, Result};
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use unicode_width::UnicodeWidthStr;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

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

/// Prints a result in the form that was asked for.
pub fn report(as_json: bool, value: serde_json::Value, text: impl Display) -> Result<()> {
    if as_json { json(&value) } else { line(text) }
}

fn aside(text: std::fmt::Arguments) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn note(text: impl Display) {
    aside(format_args!("{DIM}{}{DIM:#}", harmless(&text.to_string())));
}

pub fn warn(text: impl Display) {
    aside(format_args!("{YELLOW}warning:{YELLOW:#} {}", harmless(&text.to_string())));
}

pub fn error(cause: &Error) {
    aside(format_args!("{RED}error:{RED:#} {}", harmless(&cause.to_string())));
}

/// Shows control characters as their pictures.
pub fn harmless(text: &str) -> String {
    let picture = |c: char| char::from_u32(0x2400 + c as u32).filter(|_| c < ' ').unwrap_or('\u{fffd}');
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if c.is_control() && c != '\n' && c != '\t' { picture(c) } else { c })
        .collect()
}

/// The start of a text, on one line.
pub fn excerpt(text: &str, most: usize) -> String {
    harmless(&crate::error::excerpt(text, most))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn width() -> Option<usize> {
    io::stdout()
        .is_terminal()
        .then(|| terminal_size::terminal_size().map_or(80, |(width, _)| usize::from(width.0)).max(20))
}

/// Aligned columns under a heading. A heading that starts with `>` has its column to the right.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        std::iter::once(heading.map(|name| name.trim_start_matches('>').into())).chain(rows).collect();
    let shown = |cell: &str| anstream::adapter::strip_str(cell).to_string().width();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| shown(&row[column])).max().unwrap_or(0));
    let format_row = |(index, row): (usize, &[String; N])| {
        let cells = (0..N).map(|column| {
            let (cell, padding) = (&row[column], " ".repeat(widths[column] - shown(&row[column])));
            if heading[column].starts_with('>') { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        });
        let style = if index == 0 { BOLD } else { Style::new() };
        format!("{style}{}{style:#}", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().enumerate().map(format_row).collect::<Vec<_>>().join("\n")
}

/// A bar on standard error, if that is a terminal. It clears itself when dropped.
pub fn bar(task: &str, total: u64, amounts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{msg}} [{{bar:24}}] {amounts}, {{eta}} left"))
        .expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style.progress_chars("=> "))
        .with_message(harmless(task))
        .with_finish(ProgressFinish::AndClear)
}

/// Shows a runtime's progress and warnings.
pub fn notices() -> impl Fn(Notice) + Send + Sync {
    const WORTH_SHOWING_BYTES: u64 = 20 << 20;
    let current = Mutex::new(None::<ProgressBar>);
    move |notice| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        match notice {
            Notice::Progress { task, done_bytes, total_bytes }
                if total_bytes > WORTH_SHOWING_BYTES && done_bytes < total_bytes =>
            {
                current.take_if(|bar| bar.message() != task);
                let start = || {
                    if !io::stderr().is_terminal() && task.starts_with("download") {
                        note(format_args!("{task} ({})", bytesize::ByteSize(total_bytes)));
                    }
                    bar(&task, total_bytes, "{bytes}/{total_bytes}")
                };
                current.get_or_insert_with(start).set_position(done_bytes);
            }
            Notice::Progress { .. } => *current = None,
            Notice::Warning(text) => {
                *current = None;
                warn(text);
            }
        }
    }
}
