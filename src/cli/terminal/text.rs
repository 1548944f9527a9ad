//! Styles, and making text fit to show.

use crate::ToolCall;
use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Text in one style, for what is both printed and drawn on a full screen.
pub type Piece = (Style, String);

pub fn styled(pieces: &[Piece]) -> String {
    pieces.iter().map(|(style, text)| format!("{style}{text}{style:#}")).collect()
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

/// The same in at most so many of a terminal's columns.
pub fn clip(text: &str, columns: usize) -> String {
    let mut start = excerpt(text, columns.max(1));
    if start.width() > columns {
        while !start.is_empty() && start.width() >= columns {
            start.pop();
        }
        start.push('…');
    }
    start
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn call_line(ToolCall { id, name, arguments }: &ToolCall) -> String {
    format!("{CYAN}→ {}{CYAN:#} {} {DIM}{}{DIM:#}", harmless(name), harmless(arguments), harmless(id))
}
