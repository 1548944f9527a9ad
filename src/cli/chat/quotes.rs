//! Text between three quotes, which may span lines: a whole message, or the text of a command.

use super::syntax::Syntax;

const QUOTES: &str = r#"""""#;

/// Whether quotes have been opened and not closed.
pub fn is_open(line: &str, commands: &[Syntax]) -> bool {
    split(line, commands).is_some_and(|(_, quoted)| !quoted.contains(QUOTES))
}

/// The line without its quotes.
pub fn unquoted(line: &str, commands: &[Syntax]) -> String {
    let closed = split(line, commands).and_then(|(lead, quoted)| Some((lead, quoted.trim_end().strip_suffix(QUOTES)?)));
    closed.map_or_else(|| line.into(), |(lead, text)| format!("{lead}{}", text.trim_matches('\n')))
}

/// What comes before the opening quotes, and what after, if they stand where a text begins.
fn split<'a>(line: &'a str, commands: &[Syntax]) -> Option<(&'a str, &'a str)> {
    let (lead, quoted) = line.split_once(QUOTES)?;
    let words: Vec<&str> = lead.split_whitespace().collect();
    let begins_text = |command: &Syntax| command.is_called(words[0]) && command.has_text_after(words.len() - 1);
    let follows_command = lead.starts_with('/') && lead.ends_with(' ') && commands.iter().any(begins_text);
    (lead.is_empty() || follows_command).then_some((lead, quoted))
}
