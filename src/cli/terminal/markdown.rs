//! Wraps streaming text at words, with light Markdown styling: headings, bold, inline code and code blocks.

use super::text::{CYAN, harmless};
use anstyle::Style;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

#[derive(Default)]
pub struct Markdown {
    /// The style of plain text.
    pub base: Style,
    width: usize,
    column: usize,
    /// Where the line's wrapped continuation starts.
    indent: usize,
    spaces: String,
    word: String,
    started: bool,
    heading: bool,
    bold: bool,
    code: bool,
    /// Code blocks are never wrapped, so that they can be copied.
    fenced: bool,
    out: String,
}

impl Markdown {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// What can be printed now. A word is held until it ends.
    pub fn push(&mut self, text: &str) -> String {
        for c in harmless(text).chars() {
            if c.is_ascii_whitespace() {
                self.end_word();
            }
            match c {
                '\n' => self.end_line(),
                ' ' | '\t' => self.spaces.push(c),
                _ => self.word.push(c),
            }
            // Scripts without spaces may break anywhere.
            if c.width() == Some(2) || self.word.len() >= self.width {
                self.end_word();
            }
        }
        std::mem::take(&mut self.out)
    }

    /// Whatever is held, and the end of its line.
    pub fn flush(&mut self) -> String {
        self.end_word();
        if self.started {
            self.end_line();
        }
        self.fenced = false;
        std::mem::take(&mut self.out)
    }

    fn end_line(&mut self) {
        *self = Self {
            base: self.base,
            width: self.width,
            fenced: self.fenced,
            out: std::mem::take(&mut self.out) + "\n",
            ..Self::default()
        };
    }

    fn end_word(&mut self) {
        if self.word.is_empty() {
            return;
        }
        let word = std::mem::take(&mut self.word);
        let spaces = std::mem::take(&mut self.spaces);
        let is_first = !self.started;
        self.started = true;
        let is_fence = is_first && word.starts_with("```");
        if is_fence || self.fenced {
            self.fenced ^= is_fence;
            let style = self.code_style();
            self.out += &format!("{spaces}{style}{word}{style:#}");
            return;
        }
        if is_first {
            self.begin_line(&spaces, &word);
        }
        if !is_first && self.column + spaces.len() + word.width() > self.width {
            self.out += &format!("\n{:1$}", "", self.indent);
            self.column = self.indent;
        } else {
            self.out += &spaces;
            self.column += spaces.len();
        }
        let styled = self.style(&word);
        self.out += &styled;
        self.column += word.width();
    }

    /// A line's first word tells whether it is a heading or an item of a list.
    fn begin_line(&mut self, spaces: &str, word: &str) {
        let is_number = word.strip_suffix('.').is_some_and(|number| number.parse::<u16>().is_ok());
        let marker_len = if is_number || ["-", "*", "+"].contains(&word) { word.len() + 1 } else { 0 };
        self.indent = (spaces.len() + marker_len).min(self.width / 2);
        self.heading = word.chars().all(|c| c == '#');
    }

    fn code_style(&self) -> Style {
        self.base.fg_color(CYAN.get_fg_color())
    }

    /// Markers are dimmed and not hidden, since a stream can't tell `**bold**` from `**kwargs` in time.
    fn style(&mut self, word: &str) -> String {
        let mut styled = String::new();
        let mut rest = word;
        while let Some(c) = rest.chars().next() {
            let opens_bold = |after: &str| styled.is_empty() && after.starts_with(char::is_alphanumeric);
            let is_marker = !self.code && rest.strip_prefix("**").is_some_and(|after| self.bold || opens_bold(after));
            let len = match c {
                _ if is_marker => 2,
                '`' => 1,
                _ => rest[c.len_utf8()..].find(['`', '*']).map_or(rest.len(), |len| len + c.len_utf8()),
            };
            self.bold ^= is_marker;
            self.code ^= c == '`';
            let style = if self.code || c == '`' { self.code_style() } else { self.base };
            let style = if is_marker {
                style.dimmed()
            } else if self.bold || self.heading {
                style.bold()
            } else {
                style
            };
            styled += &format!("{style}{}{style:#}", &rest[..len]);
            rest = &rest[len..];
        }
        styled
    }
}

#[cfg(test)]
mod tests {
    use super::Markdown;

    fn render(text: &str) -> String {
        let mut markdown = Markdown::new(20);
        text.chars().map(|c| markdown.push(&c.to_string())).collect::<String>() + &markdown.flush()
    }

    #[test]
    fn prose_wraps_at_words_and_code_blocks_do_not() {
        let rendered = render("- one **two three** four five 2**8\n```\nlet  x = a_long_name + another_one;\n```");
        let plain = anstream::adapter::strip_str(&rendered).to_string();
        assert_eq!(plain, "- one **two three**\n  four five 2**8\n```\nlet  x = a_long_name + another_one;\n```\n");
        assert!(rendered.contains("\x1b[1mtwo"));
    }

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(render("a\x1b[2Jb\x07"), "a␛[2Jb␇\n");
    }
}
