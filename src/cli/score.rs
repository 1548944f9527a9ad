//! `retake score`: the perplexity of a text.

use super::flags::Flags;
use super::{input, interrupt, terminal};
use crate::error::Result;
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
    let runtime = &flags.start(None)?.runtime;
    let tokens: Vec<u32> = runtime.first_token().into_iter().chain(runtime.tokenize(&text)?).collect();
    ensure!(
        tokens.len() > 1,
        error!(Request, "the text has one token, and the first isn't scored").with_hint("give a longer text")
    );
    interrupt::catch();

    // Each window opens with the last token of the one before, so that every token but the first is scored once.
    let (bar, scored, mut logprob) =
        (terminal::bar("scoring", tokens.len() as u64, "{pos}/{len} tokens"), tokens.len() - 1, 0.0);
    let lead = runtime.first_token().filter(|_| runtime.context() > 2);
    let stride = runtime.context() - 1 - usize::from(lead.is_some());
    for start in (0..scored).step_by(stride) {
        let window = tokens[start..tokens.len().min(start + stride + 1)].iter().copied();
        let lead = lead.filter(|_| start > 0);
        let logprobs = runtime.score(&lead.into_iter().chain(window).collect::<Vec<_>>(), |event| {
            if let crate::Event::Prompt { done, .. } = event {
                bar.set_position((start + done) as u64);
            }
            interrupt::flow()
        })?;
        logprob += logprobs.into_iter().skip(usize::from(lead.is_some())).map(f64::from).sum::<f64>();
    }
    drop(bar);
    let (perplexity, windows) = ((-logprob / scored as f64).exp(), scored.div_ceil(stride));
    let text = format!("perplexity {perplexity:.4} over {scored} tokens in {}", terminal::counted(windows, "window"));
    terminal::report(
        flags.json,
        json!({ "type": "score", "perplexity": perplexity, "tokens": scored, "windows": windows }),
        text,
    )
}
