//! Erases part of a chat and part of a token sequence, and shows that both then equal a fresh start.
//!
//! Run it with `cargo run --release --example rollback [MODEL]`.

use retake::{Chat, Options, Runtime, Sequence};
use std::ops::ControlFlow::Continue;

fn main() -> retake::Result<()> {
    let model = std::env::args().nth(1).unwrap_or_else(|| "smollm2-135m".into());
    let runtime = Runtime::open(Options::new(model))?;
    let mut settings = runtime.settings();
    settings.seed = Some(1);
    settings.max_tokens = Some(24);

    let mut chat = Chat::new(&runtime)?;
    chat.set_settings(settings.clone())?;
    chat.send("Name a planet.", |_| Continue(()))?;
    chat.send("My code word is plum.", |_| Continue(()))?;
    chat.erase(2..=2)?;
    let reply = chat.send("Name another.", |_| Continue(()))?;
    println!("chat: {} ({} of {} tokens reused)", reply.text, reply.cached_tokens, reply.prompt_tokens);

    let mut sequence = Sequence::new(&runtime);
    sequence.settings = settings.clone();
    sequence.append(&runtime.tokenize("Once upon a time,")?)?;
    let aside = sequence.append(&runtime.tokenize(" in a submarine,")?)?;
    sequence.append(&runtime.tokenize(" there lived")?)?;
    sequence.erase(aside)?;

    let mut fresh = Sequence::new(&runtime);
    fresh.settings = settings;
    fresh.append(sequence.tokens())?;
    let erased = sequence.generate(12)?;
    let fresh = fresh.generate(12)?;
    println!("sequence: {}", runtime.detokenize(sequence.tokens()));
    println!("same logits as a sequence that never had the aside: {}", erased.logits_hash == fresh.logits_hash);
    Ok(())
}
