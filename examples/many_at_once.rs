//! Asks several questions at once from async code, on one thread. Any executor would do as well as this one.
//!
//! Run it with `cargo run --release --example many_at_once [MODEL]`.

use futures_util::stream::{FuturesUnordered, StreamExt};
use retake::{Options, Preset, Prompt, Reply, Runtime};

const QUESTIONS: [&str; 4] = ["Name a planet.", "What is 12 times 12?", "Why is the sky blue?", "Name a fruit."];

fn main() -> retake::Result<()> {
    let model = std::env::args().nth(1).unwrap_or_else(|| "smollm2-135m".into());
    let runtime = Runtime::open(Options::new(model))?;
    futures_executor::block_on(ask_all(&runtime))
}

async fn ask_all(runtime: &Runtime) -> retake::Result<()> {
    let mut preset = Preset::new(runtime.settings());
    preset.system = Some("You are a patient teacher. Answer every question in one short and simple sentence.".into());
    preset.settings.seed = Some(1);
    preset.settings.max_tokens = Some(32);

    // The requests share the model's steps, and the system prompt is computed once.
    let mut replies: FuturesUnordered<_> = QUESTIONS.iter().map(|question| ask(runtime, &preset, question)).collect();
    while let Some(answered) = replies.next().await {
        let (question, reply) = answered?;
        println!("{question} {} ({} of {} tokens reused)", reply.text, reply.cached_tokens, reply.prompt_tokens);
    }
    Ok(())
}

async fn ask<'a>(runtime: &Runtime, preset: &Preset, question: &'a str) -> retake::Result<(&'a str, Reply)> {
    let handle = runtime.submit(preset.request(Prompt::question(question)))?;
    Ok((question, handle.await?))
}
