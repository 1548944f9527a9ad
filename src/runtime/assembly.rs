//! Turns the tokens that the engine samples into a request's updates and its finished reply.

use super::loading::Model;
use super::mailbox::{Finished, Outlet};
use super::reply::{Reply, Update, milliseconds};
use super::request::Inner;
use super::settings::Settings;
use super::weighing::Weighing;
use crate::engine::{FinishReason, Flow, Job, Outcome, Sink, sampler};
use crate::error::{Error, Result};
use crate::step::Token;
use crate::text::{CallPiece, Piece, Stream};
use crate::tool::ToolCall;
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
    /// What kept tokens have given. It waits for the prompt to be read, as any reply does.
    opening: Vec<Update>,
    calling: Option<Calling>,
    pub keeps_lease: bool,
    pub weighing: Option<Weighing>,
}

/// For a reply that may call tools.
struct Calling {
    /// Ids come from the prompt, since a template may print them, and the next reply must depend on nothing else.
    ids: blake3::Hasher,
    /// The call that has begun.
    open: Option<ToolCall>,
}

impl Assembly {
    pub fn new(
        model: Arc<Model>,
        outlet: Outlet,
        prompt: &[Token],
        seed: u64,
        stream: Stream,
        settings: &Settings,
        inner: &Inner,
    ) -> Self {
        let calling =
            || Calling { ids: blake3::Hasher::new().update(bytemuck::cast_slice(prompt)).clone(), open: None };
        Self {
            model,
            outlet,
            reply: Reply::begun(prompt, seed, settings),
            stream,
            hasher: blake3::Hasher::new(),
            started: Instant::now(),
            logprobs: settings.logprobs,
            kept_logits: inner.keep_logits.then(Vec::new),
            may_continue: inner.continued.is_some(),
            opening: Vec::new(),
            calling: (!settings.tools.is_empty()).then(calling),
            keeps_lease: false,
            weighing: None,
        }
    }

    pub fn mark_approximate(&mut self) {
        self.reply.approximate = true;
    }

    /// Gives out the text of tokens that the reply begins with. No stop string in them ends it.
    pub fn begin_with(&mut self, kept: &[Token]) {
        self.reply.prompt_tokens += kept.len();
        if let Some(prompt) = &mut self.reply.prompt_token_ids {
            prompt.extend(kept);
        }
        let mut updates = Vec::new();
        for &token in kept {
            let piece = self.stream.push(&self.bytes_of(token));
            updates.extend(self.updates_of(piece));
            while let Some(piece) = self.stream.pass_stop() {
                updates.extend(self.updates_of(piece));
            }
        }
        self.opening = updates;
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
        let (logprob, top_logprobs) = logprobs(id, logits, count);
        self.reply.token_logprobs.get_or_insert_default().push(logprob);
        self.reply.top_logprobs.get_or_insert_default().push(top_logprobs.clone());
        Update::Token { id, logprob: Some(logprob), top_logprobs }
    }

    /// What the stream is given for a token.
    fn bytes_of(&self, token: Token) -> Vec<u8> {
        let language = &self.model.language;
        if language.end_tokens.contains(&token) {
            return Vec::new();
        }
        let marker = self.calling.as_ref().and_then(|_| language.notation().text_of(token));
        marker.map_or_else(|| language.tokenizer.bytes(token), Vec::from)
    }

    fn updates_of(&mut self, piece: Piece) -> Vec<Update> {
        let mut updates = Vec::new();
        updates.extend((!piece.reasoning.is_empty()).then_some(Update::Reasoning(piece.reasoning)));
        updates.extend((!piece.answer.is_empty()).then_some(Update::Text(piece.answer)));
        for piece in piece.calls {
            updates.extend(self.add_to_calls(piece));
        }
        updates
    }

    fn add_to_calls(&mut self, piece: CallPiece) -> Option<Update> {
        let Calling { ids, open } = self.calling.as_mut()?;
        Some(match piece {
            CallPiece::Name(name) => {
                let id = ToolCall::id_from(ids.update(name.as_bytes()).finalize());
                *open = Some(ToolCall::new(&id, &name, ""));
                Update::CallStart { id, name }
            }
            CallPiece::Arguments(json) => {
                open.as_mut()?.arguments += &json;
                Update::Arguments(json)
            }
            CallPiece::End => {
                let call = open.take().filter(ToolCall::has_json_arguments)?;
                self.reply.tool_calls.push(call.clone());
                Update::Call(call)
            }
        })
    }
}

impl Sink for Assembly {
    fn progress(&mut self, done: usize, total: usize) {
        self.outlet.post([Update::Prompt { done, total }]);
    }

    fn prompt_token(&mut self, id: Token, logits: Option<&[f32]>) {
        let (logprob, top) = logits.map(|logits| logprobs(id, logits, self.logprobs.unwrap_or(0))).unzip();
        self.outlet.post([Update::PromptToken { id, logprob, top_logprobs: top.unwrap_or_default() }]);
    }

    fn token(&mut self, token: Token, logits: &[f32]) -> Flow {
        let recorded = self.record(token, logits);
        let piece = self.stream.push(&self.bytes_of(token));
        let updates = self.updates_of(piece);
        self.outlet.post(self.opening.drain(..).chain([recorded]).chain(updates));
        if self.stream.is_stopped() { Flow::Stop } else { Flow::Continue }
    }

    fn finish(mut self: Box<Self>, outcome: Result<Outcome>) -> Vec<Job> {
        let outcome = outcome.and_then(|outcome| {
            self.outlet.hold(outcome.lease.clone().filter(|_| self.keeps_lease));
            let is_nothing = outcome.reason == FinishReason::Interrupted && self.reply.token_ids.is_empty();
            if is_nothing { Err(Error::interrupted()) } else { Ok(outcome) }
        });
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(cause) => {
                self.outlet.close(Err(cause));
                return Vec::new();
            }
        };
        let rest = if self.may_continue { self.stream.suspend() } else { self.stream.finish() };
        let updates = self.updates_of(rest);
        self.outlet.post(self.opening.drain(..).chain(updates));

        let Self { outlet, mut reply, stream, hasher, started, kept_logits, weighing, .. } = *self;
        let has_called = outcome.reason == FinishReason::Stop && !reply.tool_calls.is_empty();
        reply.stop_string = stream.stopped_by;
        reply.text = stream.whole.answer;
        reply.reasoning = Some(stream.whole.reasoning).filter(|text| !text.is_empty());
        reply.finish_reason = if has_called { FinishReason::ToolCalls } else { outcome.reason };
        reply.cached_tokens = outcome.reused.len;
        reply.disk_tokens = outcome.reused.from_disk;
        reply.drafted_tokens = outcome.drafted;
        reply.logits_hash = hasher.finalize().to_hex().to_string();
        reply.end_clock(started);

        let finished = Finished { reply, logits: kept_logits.unwrap_or_default() };
        if let Some(weighing) = weighing {
            return weighing.begin(outlet, finished, started, outcome.lease);
        }
        outlet.close(Ok(finished));
        Vec::new()
    }
}

/// A token's log-probability, and the `count` most likely tokens with theirs.
fn logprobs(token: Token, logits: &[f32], count: usize) -> (f32, Vec<(Token, f32)>) {
    let total = sampler::log_total(logits);
    (logits[token as usize] - total, sampler::top_logprobs(logits, count, total))
}
