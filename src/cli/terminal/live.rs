//! Shows a reply while it is made: a bar for a long prompt, dim reasoning, the answer, and any calls.

use super::markdown::Markdown;
use super::print::{self, Form};
use super::progress;
use super::text::{DIM, call_line};
use crate::cli::interrupt;
use crate::error::Result;
use crate::{Event, ToolCall};
use indicatif::ProgressBar;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// A prompt that is read sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(400);

pub struct Live {
    printer: Printer,
    started: Instant,
    /// How much of the prompt is read, until all of it is.
    reading: Option<PromptProgress>,
    bar: Option<ProgressBar>,
    /// What was printed last.
    latest: Option<Part>,
    outcome: Result<()>,
}

enum Printer {
    /// The reply is printed as a record, afterwards.
    Silent,
    /// What isn't a terminal gets the answer alone, exactly, and then each call as a line of JSON.
    Plain,
    Styled(Markdown),
}

#[derive(Clone, Copy)]
struct PromptProgress {
    done: u64,
    total: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Reasoning,
    Answer,
}

impl Live {
    pub fn new(form: Form) -> Self {
        let printer = match (form, print::width()) {
            (Form::Json, _) => Printer::Silent,
            (Form::Text, None) => Printer::Plain,
            (Form::Text, Some(width)) => Printer::Styled(Markdown::new(width)),
        };
        Self { printer, started: Instant::now(), reading: None, bar: None, latest: None, outcome: Ok(()) }
    }

    /// Says to stop after Ctrl-C, or if the output has gone.
    pub fn on(&mut self, event: Event) -> ControlFlow<()> {
        match event {
            Event::Prompt { done, total } => {
                self.reading = (done < total).then_some(PromptProgress { done: done as u64, total: total as u64 });
            }
            Event::Reasoning(text) if self.outcome.is_ok() => self.outcome = self.print(text, Part::Reasoning),
            Event::Text(text) if self.outcome.is_ok() => self.outcome = self.print(text, Part::Answer),
            Event::Call(call) if self.outcome.is_ok() => self.outcome = self.print_call(call),
            _ => {}
        }
        self.update_bar();
        if self.outcome.is_err() { ControlFlow::Break(()) } else { interrupt::flow() }
    }

    /// Ends the reply's last line, and reports any failure to print.
    pub fn close(mut self) -> Result<()> {
        self.bar = None;
        self.outcome.clone()?;
        self.end_line()
    }

    fn print_call(&mut self, call: &ToolCall) -> Result<()> {
        self.end_line()?;
        match self.printer {
            Printer::Silent => Ok(()),
            Printer::Plain => print::json(call),
            Printer::Styled(_) => print::line(call_line(call)),
        }
    }

    fn end_line(&mut self) -> Result<()> {
        let latest = self.latest.take();
        match &mut self.printer {
            _ if latest.is_none() => Ok(()),
            Printer::Styled(markdown) => print::show(&markdown.flush()),
            Printer::Plain | Printer::Silent => print::write("\n"),
        }
    }

    fn update_bar(&mut self) {
        let Some(PromptProgress { done, total }) = self.reading.filter(|_| self.started.elapsed() > PATIENCE) else {
            self.bar = None;
            return;
        };
        let start = || progress::bar("reading", total, "{pos}/{len} tokens").with_position(done);
        self.bar.get_or_insert_with(start).set_position(done);
    }

    fn print(&mut self, text: &str, part: Part) -> Result<()> {
        match &mut self.printer {
            Printer::Plain if part == Part::Answer => print::write(text)?,
            Printer::Plain | Printer::Silent => return Ok(()),
            Printer::Styled(markdown) => {
                let ends_reasoning = self.latest == Some(Part::Reasoning) && part == Part::Answer;
                let gap = if ends_reasoning { markdown.flush() + "\n" } else { String::new() };
                markdown.base = if part == Part::Reasoning { DIM } else { anstyle::Style::new() };
                print::show(&(gap + &markdown.push(text)))?;
            }
        }
        self.latest = Some(part);
        Ok(())
    }
}
