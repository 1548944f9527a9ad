//! Turns the tokens that the engine samples into a request's updates and its finished reply.

use super::loading::Model;
use super::mailbox::{Finished, Mailbox};
use super::prompt::Encoded;
use super::reply::{Reply, Update};
use super::request::Inner;
use super::settings::Settings;
use crate::engine::{self, FinishReason, Flow, Outcome, Sink, sampler};
use crate::error::{Error, Result};
use crate::step::Token;
use crate::text::{Piece, Stream};
use std::sync::Arc;
use std::time::Instant;

pub struct Assembly {
    model: Arc<Model>,
    outlet: Outlet,
    reply: Reply,
    stream: Stream,
    hasher: blake3::Hasher,
    started: Instant,
    /// How many runners-up to report with each token.
    logprobs: Option<usize>,
    kept_logits: Option<Vec<Vec<f32>>>,
    may_continue: bool,
    pub keeps_lease: bool,
}

/// Tells the caller even if the engine dies with the request.
struct Outlet(Arc<Mailbox>);

impl Drop for Outlet {
    fn drop(&mut self) {
        self.0.close(Err(engine::stopped()));
    }
}

impl Assembly {
    pub fn new(
        model: Arc<Model>,
        mailbox: Arc<Mailbox>,
        reply: Reply,
        prompt: &Encoded,
        settings: &Settings,
        inner: &Inner,
    ) -> Self {
        let tokenizer = &model.language.tokenizer;
        let mut stream = Stream::new(settings.stop.clone(), prompt.start);
        if prompt.opens_message && tokenizer.adds_space {
            stream.drop_leading_space();
        }
        for &token in &prompt.tokens.ids[prompt.len() - inner.continued.unwrap_or(0)..] {
            stream.resume_after(&tokenizer.bytes(token));
        }
        Self {
            model,
            outlet: Outlet(mailbox),
            reply,
            stream,
            hasher: blake3::Hasher::new(),
            started: Instant::now(),
            logprobs: settings.logprobs,
            kept_logits: inner.keep_logits.then(Vec::new),
            may_continue: inner.continued.is_some(),
            keeps_lease: false,
        }
    }

    /// Adds a token to the reply, with any log-probabilities.
    fn record(&mut self, id: Token, logits: &[f32]) -> Update {
        if self.reply.token_ids.is_empty() {
            self.reply.first_token_ms = milliseconds(self.started);
        }
        self.reply.token_ids.push(id);
        self.hasher.update(bytemuck::cast_slice(logits));
        if let Some(kept) = &mut self.kept_logits {
            kept.push(logits.to_vec());
        }
        let Some(count) = self.logprobs else { return Update::Token { id, logprob: None, top_logprobs: Vec::new() } };
        let total = sampler::log_total(logits);
        let logprob = logits[id as usize] - total;
        let top_logprobs = sampler::top_logprobs(logits, count, total);
        self.reply.token_logprobs.get_or_insert_default().push(logprob);
        self.reply.top_logprobs.get_or_insert_default().push(top_logprobs.clone());
        Update::Token { id, logprob: Some(logprob), top_logprobs }
    }
}

impl Sink for Assembly {
    fn progress(&mut self, done: usize, total: usize) {
        self.outlet.0.post([Update::Prompt { done, total }]);
    }

    fn token(&mut self, token: Token, logits: &[f32]) -> Flow {
        let recorded = self.record(token, logits);
        let language = &self.model.language;
        let bytes = if language.end_tokens.contains(&token) { Vec::new() } else { language.tokenizer.bytes(token) };
        let piece = self.stream.push(&bytes);
        self.outlet.0.post([recorded].into_iter().chain(updates_of(piece)));
        if self.stream.is_stopped() { Flow::Stop } else { Flow::Continue }
    }

    fn finish(self: Box<Self>, outcome: Result<Outcome>) {
        let Self { outlet, mut reply, mut stream, hasher, started, kept_logits, may_continue, keeps_lease, .. } = *self;
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(cause) => return outlet.0.close(Err(cause)),
        };
        outlet.0.hold(outcome.lease.filter(|_| keeps_lease));
        if outcome.reason == FinishReason::Interrupted && reply.token_ids.is_empty() {
            return outlet.0.close(Err(Error::interrupted()));
        }
        let rest = if may_continue { stream.suspend() } else { stream.finish() };
        outlet.0.post(updates_of(rest));
        reply.text = stream.whole.answer;
        reply.reasoning = Some(stream.whole.reasoning).filter(|text| !text.is_empty());
        reply.finish_reason = outcome.reason;
        reply.cached_tokens = outcome.reused.len;
        reply.disk_tokens = outcome.reused.from_disk;
        reply.drafted_tokens = outcome.drafted;
        reply.logits_hash = hasher.finalize().to_hex().to_string();
        reply.total_ms = milliseconds(started);

        outlet.0.close(Ok(Finished { reply, logits: kept_logits.unwrap_or_default() }));
    }
}

fn updates_of(piece: Piece) -> impl Iterator<Item = Update> {
    let reasoning = (!piece.reasoning.is_empty()).then_some(Update::Reasoning(piece.reasoning));
    let answer = (!piece.answer.is_empty()).then_some(Update::Text(piece.answer));
    reasoning.into_iter().chain(answer)
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_micros() as f64 / 1000.0
}
