//! One frame: the tree, the preview beside it or under it, and a line of keys.

use super::keys::USUAL_KEYS;
use super::preview::Preview;
use super::state::Browser;
use crate::cli::terminal::{Piece, harmless};
use anstyle::{Color as Ansi, Effects};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Padding, Paragraph, Wrap};

/// From this width on, the preview is beside the tree.
const WIDE_COLUMNS: u16 = 120;
/// For `› `.
const MARKER_COLUMNS: usize = 2;

impl Browser<'_> {
    pub fn draw(&mut self, frame: &mut Frame) {
        let [body, foot] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        let ([tree, preview], block) = if body.width >= WIDE_COLUMNS {
            let block = Block::new().borders(Borders::TOP | Borders::LEFT).padding(Padding::left(1));
            (Layout::horizontal([Constraint::Percentage(55), Constraint::Fill(1)]).areas(body), block)
        } else {
            let wanted = u16::try_from(self.rows.len() + 1).unwrap_or(u16::MAX).min(body.height.div_ceil(2));
            (Layout::vertical([Constraint::Length(wanted), Constraint::Fill(1)]).areas(body), top_rule())
        };
        self.draw_tree(frame, tree);
        self.draw_preview(frame, preview, block);
        self.draw_foot(frame, foot);
    }

    fn draw_tree(&mut self, frame: &mut Frame, area: Rect) {
        let title = format!(" on {} · row {} of {} ", harmless(self.branch), self.selected + 1, self.rows.len());
        let block = top_rule().title(title);
        let inner = block.inner(area);
        self.fit(inner.height.into());
        let columns = usize::from(inner.width).saturating_sub(MARKER_COLUMNS + 1);
        let line = |index: usize| {
            let row = &self.rows[index];
            let marker = match index == self.selected {
                true => "› ",
                false if self.compared == Some(row.node) => "• ",
                false => "  ",
            };
            let spans = row.parts(&self.tree, self.branch, columns).into_iter().map(|(style, text)| span(style, text));
            let line = Line::from_iter([Span::raw(marker)].into_iter().chain(spans));
            if index == self.selected { line.reversed() } else { line }
        };
        let lines: Vec<Line> = (self.top..self.rows.len()).take(self.page).map(line).collect();
        frame.render_widget(Paragraph::new(lines).block(block), area);
    }

    fn draw_preview(&mut self, frame: &mut Frame, area: Rect, block: Block) {
        let Preview { title, pieces } = self.preview();
        let text = text_of(pieces);
        let inner = block.inner(area);
        let height = wrapped_height(&text, inner.width.into());
        // The height is an estimate, so some room is left below the end.
        let last_start = if height > inner.height.into() { height - usize::from(inner.height) / 2 } else { 0 };
        self.scrolled = self.scrolled.min(last_start);
        let more = if self.scrolled + usize::from(inner.height) < height { " · Space for more" } else { "" };
        let paragraph = Paragraph::new(text).wrap(Wrap { trim: false }).block(block.title(format!(" {title}{more} ")));
        frame.render_widget(paragraph.scroll((self.scrolled.try_into().unwrap_or(u16::MAX), 0)), area);
    }

    fn draw_foot(&self, frame: &mut Frame, area: Rect) {
        let line = match (&self.typing, &self.notice) {
            (Some(typed), _) => Line::raw(format!("search: {}", harmless(typed))),
            (None, Some(notice)) => Line::raw(harmless(notice)).bold(),
            (None, None) => Line::raw(USUAL_KEYS).dim(),
        };
        if self.typing.is_some() {
            let column = u16::try_from(line.width()).unwrap_or(u16::MAX).min(area.width.saturating_sub(1));
            frame.set_cursor_position((column, area.y));
        }
        frame.render_widget(line, area);
    }
}

fn top_rule() -> Block<'static> {
    Block::new().borders(Borders::TOP)
}

fn text_of(pieces: Vec<Piece>) -> Text<'static> {
    let mut text = Text::from(Line::default());
    for (style, piece) in pieces {
        for (index, part) in piece.replace('\t', "    ").split('\n').enumerate() {
            if index > 0 {
                text.push_line(Line::default());
            }
            text.push_span(span(style, part.into()));
        }
    }
    text
}

fn wrapped_height(text: &Text, columns: usize) -> usize {
    let options = textwrap::Options::new(columns.max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    text.iter().map(|line| textwrap::wrap(&line.to_string(), &options).len()).sum()
}

fn span(style: anstyle::Style, text: String) -> Span<'static> {
    let mut own = Style::new();
    if let Some(Ansi::Ansi(color)) = style.get_fg_color() {
        own = own.fg(Color::Indexed(anstyle::Ansi256Color::from_ansi(color).index()));
    }
    for (effect, modifier) in [(Effects::BOLD, Modifier::BOLD), (Effects::DIMMED, Modifier::DIM)] {
        if style.get_effects().contains(effect) {
            own = own.add_modifier(modifier);
        }
    }
    Span::styled(text, own)
}
