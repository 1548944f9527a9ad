//! Comparing with stock candle-transformers. Two implementations sum in different orders, so this is the one stage
//! with a tolerance, which its name states.

use super::judge::Judge;
use super::stage::{Stage, Verdict};
use crate::runtime::probe::{Reference, log_total};
use crate::{KvType, Message, Quant, Result, Role, Runtime};
use std::time::Instant;

/// F16 K/V alone moves a log-probability by up to 0.02.
const TOLERANCE: f32 = 0.05;
/// How many of the most likely tokens are compared at each position.
const COMPARED_TOKENS: usize = 5;

pub fn compare(
    judge: &mut Judge,
    runtime: &Runtime,
    mut reference: Reference,
    system: &str,
    question: &str,
) -> Result<()> {
    let mut options = runtime.options().clone();
    options.quant = Quant::None;
    options.kv_type = KvType::F16;
    options.cache = false;
    options.home = None;
    let unquantized = Runtime::open_on(runtime.host(), options)?;
    let mut settings = judge.settings.clone();
    settings.logprobs = Some(COMPARED_TOKENS);
    let messages = [Message::new(Role::System, system), Message::new(Role::User, question)];
    let reply = unquantized.reply(&messages, &settings, |_| judge.flow())?;

    let started = Instant::now();
    let inputs = reply.prompt_token_ids.as_deref().into_iter().chain(reply.token_ids.chunks(1));
    let mut differences = Vec::new();
    for (ours, input) in reply.top_logprobs.iter().flatten().zip(inputs) {
        let logits = reference.feed(input)?;
        let total = log_total(&logits);
        differences.extend(ours.iter().map(|&(token, logprob)| (logits[token as usize] - total - logprob).abs()));
    }
    // Unlike `f32::max`, this keeps a NaN.
    let largest = differences.into_iter().max_by(f32::total_cmp);
    judge.stages.push(Stage {
        name: format!("8 stock candle, unquantized, within {TOLERANCE}"),
        result: Verdict::of(largest.is_some_and(|largest| largest <= TOLERANCE)),
        computed_tokens: reply.prompt_tokens,
        total_ms: reply.total_ms,
        cold_ms: started.elapsed().as_secs_f64() * 1000.0,
        largest_difference: largest,
        text: reply.text,
        ..Stage::default()
    });
    Ok(())
}
