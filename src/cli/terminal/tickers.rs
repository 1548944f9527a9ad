//! Shows several replies while they are made: a line each, with its latest words.

use super::live::Live;
use super::print::Form;
use super::text::clip;
use crate::Event;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use std::ops::ControlFlow;
use unicode_width::UnicodeWidthStr;

/// More lines might not fit on the screen.
const MOST_LINES: usize = 12;

/// They are on standard error, if that is a terminal, and are cleared when this is dropped.
pub struct Tickers {
    /// It prints no text, and shows the prompt being read.
    reading: Live,
    lines: Vec<(ProgressBar, String)>,
    speaking: usize,
    columns: usize,
}

impl Tickers {
    pub fn new(count: usize, columns: usize) -> Self {
        let group = MultiProgress::new();
        let style = ProgressStyle::with_template("{msg:.dim}").expect("the template is valid");
        let line = |_| {
            let bar = ProgressBar::no_length().with_style(style.clone()).with_finish(ProgressFinish::AndClear);
            (group.add(bar), String::new())
        };
        let lines = (0..count.min(MOST_LINES)).map(line).collect();
        Self { reading: Live::new(Form::Json), lines, speaking: 0, columns }
    }

    /// Says to stop after Ctrl-C.
    pub fn on(&mut self, event: Event) -> ControlFlow<()> {
        match event {
            Event::Take(index) => self.speaking = index,
            Event::Text(text) | Event::Reasoning(text) => self.add(text),
            _ => {}
        }
        self.reading.on(event)
    }

    fn add(&mut self, text: &str) {
        let Some((bar, latest)) = self.lines.get_mut(self.speaking) else { return };
        let room = self.columns - "┊ ".len();
        *latest += text;
        while latest.width() > room {
            latest.remove(0);
        }
        bar.set_message(format!("┊ {}", clip(latest, room)));
    }
}
