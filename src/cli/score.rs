//! `retake score`: the perplexity of a text.

use super::flags::Flags;
use super::terminal::{self, counted};
use super::{input, interrupt};
use crate::measure::{self, Perplexity};
use crate::{Event, Result};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(id = "score")]
pub struct Args {
    /// A text file, or - for standard input. A text longer than --ctx is scored in windows of that size
    file: PathBuf,
}

pub fn run(args: &Args, flags: &Flags) -> Result<()> {
    let text = input::read_text(&args.file)?;
    ensure!(
        !text.trim().is_empty(),
        error!(Request, "{} is empty", args.file.display()).with_hint("give some text to score")
    );
    let runtime = flags.start_without_drafts()?.runtime;
    interrupt::catch();
    let mut bar = None;
    let Perplexity { value, tokens, windows, .. } = measure::perplexity(&runtime, &text, |event| {
        if let Event::Prompt { done, total } = event {
            let start = || terminal::bar("scoring", total as u64, "{pos}/{len} tokens");
            bar.get_or_insert_with(start).set_position(done as u64);
        }
        interrupt::flow()
    })?;
    drop(bar);
    flags.form().report(
        json!({ "type": "score", "perplexity": value, "tokens": tokens, "windows": windows }),
        format_args!("perplexity {value:.4} over {tokens} tokens in {}", counted(windows, "window")),
    )
}
