//! What each key does.

use super::state::{Browser, Choice, Deed};
use crate::Query;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

pub const USUAL_KEYS: &str = "Enter go  e edit  r retry  x erase  c compare  / search  ? keys  q leave";
pub const ALL_KEYS: [(&str, &str); 12] = [
    ("↑ ↓", "move; so do k j, PgUp PgDn, Home End"),
    ("← →", "the other takes and edits in this place"),
    ("Enter", "go there, on a new branch if none ends there"),
    ("e E", "edit the question, the reply"),
    ("r", "retry"),
    ("x", "erase the turn"),
    ("u", "undo"),
    ("c", "compare other turns with this one, or stop"),
    ("/", "search; n N go to the next, the one before"),
    ("Space b", "scroll this preview down, up"),
    ("?", "show these keys, or stop"),
    ("q Esc", "leave"),
];
const SCROLL_LINES: usize = 5;

impl Browser<'_> {
    pub fn press(&mut self, key: KeyEvent) -> Option<Choice> {
        self.notice = None;
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return matches!(key.code, KeyCode::Char('c' | 'd')).then(|| self.choose(Deed::Leave));
        }
        if self.typing.is_some() {
            self.type_search(key.code);
            return None;
        }
        if let Some(deed) = self.deed_of(key.code) {
            let needs_a_turn = !matches!(deed, Deed::Leave | Deed::Go | Deed::Undo);
            if needs_a_turn && self.tree.nodes[self.node()].turn.is_none() {
                self.notice = Some("move to a turn first".into());
                return None;
            }
            return Some(self.choose(deed));
        }
        self.look(key.code);
        None
    }

    /// Typed text is never keys, or a pasted word could erase a turn.
    pub fn paste(&mut self, text: &str) {
        if let Some(typed) = &mut self.typing {
            typed.push_str(&text.replace(char::is_control, " "));
        }
    }

    fn deed_of(&self, code: KeyCode) -> Option<Deed> {
        Some(match code {
            KeyCode::Esc if self.compared.is_some() || self.shows_keys => return None,
            KeyCode::Esc | KeyCode::Char('q') => Deed::Leave,
            KeyCode::Enter => Deed::Go,
            KeyCode::Char('e') => Deed::EditQuestion,
            KeyCode::Char('E') => Deed::EditReply,
            KeyCode::Char('r') => Deed::Retry,
            KeyCode::Char('x') | KeyCode::Delete => Deed::Erase,
            KeyCode::Char('u') => Deed::Undo,
            _ => return None,
        })
    }

    /// The keys that only change what is shown.
    fn look(&mut self, code: KeyCode) {
        let page = self.page.cast_signed();
        let scrolls = matches!(code, KeyCode::Char(' ' | 'b'));
        self.shows_keys = if code == KeyCode::Char('?') { !self.shows_keys } else { self.shows_keys && scrolls };
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-page),
            KeyCode::PageDown => self.move_by(page),
            KeyCode::Home | KeyCode::Char('g') => self.move_by(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.move_by(isize::MAX),
            KeyCode::Left | KeyCode::Char('h') => self.move_sideways(-1),
            KeyCode::Right | KeyCode::Char('l') => self.move_sideways(1),
            KeyCode::Char(' ') => self.scrolled += SCROLL_LINES,
            KeyCode::Char('b') => self.scrolled = self.scrolled.saturating_sub(SCROLL_LINES),
            KeyCode::Char('c') if self.compared.is_none() => {
                self.compared = Some(self.node());
                self.notice = Some("move to another turn to see how it differs; c stops".into());
            }
            KeyCode::Char('c') | KeyCode::Esc => self.compared = None,
            KeyCode::Char('/') => self.typing = Some(String::new()),
            KeyCode::Char('n') => self.find(1),
            KeyCode::Char('N') => self.find(-1),
            _ => {}
        }
    }

    fn type_search(&mut self, code: KeyCode) {
        let Some(mut typed) = self.typing.take() else { return };
        match code {
            KeyCode::Esc => return,
            KeyCode::Enter => return self.search(&typed),
            KeyCode::Backspace => typed.truncate(typed.floor_char_boundary(typed.len().saturating_sub(1))),
            KeyCode::Char(c) => typed.push(c),
            _ => {}
        }
        self.typing = Some(typed);
    }

    fn search(&mut self, text: &str) {
        match Query::new(text) {
            Ok(query) => {
                self.query = Some(query);
                self.find(1);
            }
            Err(cause) => self.notice = Some(cause.to_string()),
        }
    }
}
