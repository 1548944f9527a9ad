//! Shows a reply while it is made: a bar for a long prompt, dim reasoning, and then the answer.

use super::{DIM, Markdown};
use crate::Event;
use crate::cli::interrupt;
use crate::error::Result;
use indicatif::ProgressBar;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// A prompt that is read sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(400);

pub struct Live {
    /// Whether the text is printed at all.
    shown: bool,
    /// Absent when the output isn't a terminal, which gets the answer alone, exactly.
    markdown: Option<Markdown>,
    reasoning: bool,
    started: Instant,
    prompt: Option<(usize, usize)>,
    bar: Option<ProgressBar>,
    wrote: bool,
    outcome: Result<()>,
}

impl Live {
    pub fn new(shown: bool) -> Self {
        let markdown = super::width().map(Markdown::new);
        Self {
            shown,
            markdown,
            reasoning: false,
            started: Instant::now(),
            prompt: None,
            bar: None,
            wrote: false,
            outcome: Ok(()),
        }
    }

    /// Says to stop after Ctrl-C, or if the output has gone.
    pub fn on(&mut self, event: Event) -> ControlFlow<()> {
        match event {
            Event::Prompt { done, total } => self.prompt = (done < total).then_some((done, total)),
            Event::Reasoning(text) if self.markdown.is_some() => self.print(text, true),
            Event::Text(text) => self.print(text, false),
            _ => {}
        }
        match self.prompt.filter(|_| self.started.elapsed() > PATIENCE) {
            Some((done, total)) => {
                let start = || super::bar("reading", total as u64, "{pos}/{len} tokens").with_position(done as u64);
                self.bar.get_or_insert_with(start).set_position(done as u64);
            }
            None => self.bar = None,
        }
        if self.outcome.is_err() { ControlFlow::Break(()) } else { interrupt::flow() }
    }

    fn print(&mut self, text: &str, reasoning: bool) {
        if !self.shown || self.outcome.is_err() {
            return;
        }
        self.outcome = match &mut self.markdown {
            Some(markdown) => {
                let gap = if self.reasoning && !reasoning { markdown.finish() + "\n" } else { String::new() };
                markdown.base = if reasoning { DIM } else { anstyle::Style::new() };
                super::show(&(gap + &markdown.push(text)))
            }
            None => super::write(text),
        };
        (self.reasoning, self.wrote) = (reasoning, true);
    }

    /// Ends the reply's last line, and reports any failure to print.
    pub fn finish(mut self) -> Result<()> {
        self.bar = None;
        self.outcome?;
        match &mut self.markdown {
            _ if !self.wrote => Ok(()),
            Some(markdown) => super::show(&markdown.finish()),
            None => super::write("\n"),
        }
    }
}
