//! Turns the tokens that the engine samples into streamed text and a finished reply.

use super::loading::Model;
use super::request::{Chosen, Finished, Update};
use crate::engine::{self, Flow, Outcome, Sink, sampler};
use crate::error::Result;
use crate::step::Token;
use crate::text::Stream;
use std::sync::Arc;
use std::time::Instant;

/// Tells the caller even if the engine dies with the request.
pub struct Delivery(pub Option<Box<dyn FnMut(Update) + Send>>);

impl Delivery {
    fn send(&mut self, update: Update) {
        let last = matches!(update, Update::Done(_));
        if let Some(deliver) = &mut self.0 {
            deliver(update);
        }
        self.0.take_if(|_| last);
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.send(Update::Done(Err(engine::stopped())));
        }
    }
}

pub struct Assembly {
    pub model: Arc<Model>,
    pub deliver: Delivery,
    pub finished: Finished,
    pub stream: Stream,
    pub hasher: blake3::Hasher,
    pub started: Instant,
    pub logprobs: Option<usize>,
    pub keep_logits: bool,
    pub may_continue: bool,
}

impl Sink for Assembly {
    fn progress(&mut self, done: usize, total: usize) {
        self.deliver.send(Update::Prompt { done, total });
    }

    fn token(&mut self, token: Token, logits: &[f32]) -> Flow {
        let reply = &mut self.finished.reply;
        if reply.token_ids.is_empty() {
            reply.first_token_ms = milliseconds(self.started);
        }
        reply.token_ids.push(token);
        self.hasher.update(bytemuck::cast_slice(logits));
        self.finished.logits.extend(self.keep_logits.then(|| logits.to_vec()));
        let chosen = self.logprobs.map(|count| {
            let total = sampler::log_total(logits);
            let chosen = Chosen {
                token,
                logprob: logits[token as usize] - total,
                top: sampler::top_logprobs(logits, count, total),
            };
            reply.top_logprobs.get_or_insert_default().push(chosen.top.clone());
            self.finished.logprobs.push(chosen.logprob);
            chosen
        });
        let bytes = if self.model.language.end_tokens.contains(&token) {
            Vec::new()
        } else {
            self.model.language.tokenizer.bytes(token)
        };
        self.deliver.send(Update::Piece(self.stream.push(&bytes), chosen));
        if self.stream.is_stopped() { Flow::Stop } else { Flow::Continue }
    }

    fn finish(self: Box<Self>, outcome: Result<Outcome>) {
        let Self { mut deliver, mut finished, mut stream, hasher, started, may_continue, .. } = *self;
        let done = outcome.map(|outcome| {
            deliver.send(Update::Piece(stream.finish(may_continue), None));
            let reply = &mut finished.reply;
            reply.finish_reason = outcome.reason;
            (reply.text, reply.reasoning) =
                (stream.whole.answer, Some(stream.whole.reasoning).filter(|text| !text.is_empty()));
            (reply.cached_tokens, reply.disk_tokens, reply.drafted_tokens) =
                (outcome.reused.len, outcome.reused.from_disk, outcome.drafted);
            (reply.logits_hash, reply.total_ms) = (hasher.finalize().to_hex().to_string(), milliseconds(started));
            Box::new(Finished { lease: outcome.lease, ..finished })
        });
        deliver.send(Update::Done(done));
    }
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_micros() as f64 / 1000.0
}
