//! Taking over the terminal, and giving it back as it was: on leaving, on an error, on a panic and on a signal.

use super::state::{Browser, Choice, Deed};
use crate::cli::interrupt;
use crate::platform::signals;
use crate::{History, Result};
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyEventKind};
use ratatui::crossterm::{cursor, execute};
use std::io;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// How often the window's size and Ctrl-C from outside are looked at.
const PATIENCE: Duration = Duration::from_millis(100);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// While it lives, the terminal is raw and on its other screen.
struct Screen(ratatui::DefaultTerminal);

/// Shows the tree from a turn of the current branch, until the user asks for something.
pub fn browse(history: &History, turn: usize, notice: Option<String>) -> Result<Choice> {
    let mut browser = Browser::new(history, turn, notice);
    let outcome = Screen::take().and_then(|mut screen| screen.run(&mut browser));
    give_back();
    outcome.map_err(|cause| error!(Request, "can't use the terminal ({cause})").with_hint("/tree prints the tree"))
}

impl Screen {
    fn take() -> io::Result<Self> {
        static WATCHING: Once = Once::new();
        WATCHING.call_once(|| signals::before_ending(give_back));
        IS_TAKEN.store(true, Ordering::SeqCst);
        let screen = Self(ratatui::try_init()?);
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }

    fn run(&mut self, browser: &mut Browser) -> io::Result<Choice> {
        loop {
            // Keys that are waiting come before a frame, so that holding one down never lags.
            if !event::poll(Duration::ZERO)? {
                let area = self.0.draw(|frame| browser.draw(frame))?.area;
                while !event::poll(PATIENCE)? && self.0.size()? == area.as_size() {
                    if interrupt::flow().is_break() {
                        return Ok(browser.choose(Deed::Leave));
                    }
                }
                continue;
            }
            match event::read()? {
                Event::Key(key) if key.kind != KeyEventKind::Release => {
                    if let Some(choice) = browser.press(key) {
                        discard_waiting_keys()?;
                        return Ok(choice);
                    }
                }
                Event::Paste(text) => browser.paste(&text),
                _ => {}
            }
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// They were typed for whatever comes next, and would otherwise wait for the next tree, where a letter can erase.
fn discard_waiting_keys() -> io::Result<()> {
    while event::poll(Duration::ZERO)? {
        event::read()?;
    }
    Ok(())
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        // If this fails, the terminal has gone.
        let _ = execute!(io::stdout(), DisableBracketedPaste, cursor::Show);
        let _ = ratatui::try_restore();
    }
}
