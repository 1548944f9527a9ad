//! The perplexity of a text.

use crate::{Error, Event, Goal, Prompt, Request, Result, Runtime, Settings, Storing};
use std::ops::ControlFlow;

/// How surprising a text is to a model.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Perplexity {
    /// The exponential of the mean negative log-probability.
    pub value: f64,
    /// How many tokens were scored: all but the first.
    pub tokens: usize,
    /// In how many windows of the context's size.
    pub windows: usize,
}

/// Scores a text of any length. Each [`Event::Prompt`] counts the tokens of the whole text.
pub fn perplexity(
    runtime: &Runtime,
    text: &str,
    mut on_event: impl FnMut(Event) -> ControlFlow<()>,
) -> Result<Perplexity> {
    let tokens: Vec<u32> = runtime.first_token().into_iter().chain(runtime.tokenize(text)?).collect();
    ensure!(
        tokens.len() > 1,
        error!(Request, "the text has one token, and the first isn't scored").with_hint("give a longer text")
    );
    // Each window opens with the last token of the one before, so that every token but the first is scored once.
    // Before that, later windows have the model's first token, as any text does.
    let lead = runtime.first_token().filter(|_| runtime.context() > 2);
    let stride = runtime.context() - 1 - usize::from(lead.is_some());
    let mut logprob = 0.0;
    for (window, scored) in tokens[1..].chunks(stride).enumerate() {
        let start = window * stride;
        let prompt: Vec<u32> = lead.filter(|_| window > 0).into_iter().chain([tokens[start]]).collect();
        let mut request = Request::new(Prompt::tokens(prompt), &Settings::default());
        request.goal = Goal::Score(scored.into());
        request.storing = Storing::Never;
        let reply = runtime.submit(request)?.watch(|event| match event {
            Event::Prompt { done, .. } => {
                on_event(Event::Prompt { done: tokens.len().min(start + done), total: tokens.len() })
            }
            _ => on_event(Event::Waiting),
        })?;
        ensure!(reply.token_ids.len() == scored.len(), Error::interrupted());
        logprob += reply.token_logprobs.into_iter().flatten().map(f64::from).sum::<f64>();
    }
    let scored = tokens.len() - 1;
    Ok(Perplexity { value: (-logprob / scored as f64).exp(), tokens: scored, windows: scored.div_ceil(stride) })
}
