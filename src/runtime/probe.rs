//! The one way past the public API, for the code that checks and measures the runtime itself: `verify` and `measure`.

pub use crate::cache::Rule;
pub use crate::cache::replay::{Replay, TraceRequest};
pub use crate::engine::sampler::log_total;
pub use crate::model::reference::Reference;

use super::chat::Chat;
use super::chats::Chats;
use super::home::Home;
use super::instance::Runtime;
use super::options::Options;
use super::origin::Origin;
use super::prompt::Prompt;
use super::reply::{Event, Reply};
use super::request::Request;
use super::sequence::Sequence;
use super::settings::Settings;
use crate::backend::cpu;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::session::{History, Node, Transcript};
use crate::step::{Kind, PAGE_TOKENS, Token};
use std::ops::ControlFlow;
use std::path::PathBuf;

/// A reply, with the logits behind each of its tokens.
pub struct Evidence {
    pub reply: Reply,
    pub logits: Vec<Vec<f32>>,
}

/// What a step on the CPU reads.
pub struct Traffic {
    pub weight_bytes: u64,
    /// The K/V of each earlier position.
    pub position_bytes: u64,
}

/// Another runtime on the same weights, with an engine and a cache of its own.
pub fn sibling(runtime: &Runtime, options: Options) -> Result<Runtime> {
    runtime.sibling(options)
}

pub fn is_recurrent(runtime: &Runtime) -> bool {
    runtime.is_recurrent()
}

/// What [`Origin::device`] says of its replies.
pub fn device_identity(runtime: &Runtime) -> String {
    runtime.model().network.placement.hardware.identity()
}

pub fn vocabulary(runtime: &Runtime) -> usize {
    runtime.model().network.vocabulary()
}

pub fn too_long(runtime: &Runtime, tokens: usize) -> Error {
    runtime.too_long(tokens)
}

/// The tokens that any next question after `messages` will begin with.
pub fn coming_prefix(runtime: &Runtime, messages: &[Message], settings: &Settings) -> Result<Vec<Token>> {
    runtime.coming_prefix(messages, settings)
}

/// What is wrong with the cache's counts, queues, tiers or tree, if anything is.
pub fn inconsistency(runtime: &Runtime) -> Result<Option<String>> {
    runtime.engine().call(|core| core.check().err())
}

pub fn kv_files(home: &Home) -> Result<Vec<PathBuf>> {
    home.kv_files()
}

/// Makes a reply go on to its limit.
pub fn ignore_end_tokens(request: &mut Request) {
    request.inner.past_end_tokens = true;
}

pub fn answer(
    runtime: &Runtime,
    mut request: Request,
    on_event: impl FnMut(Event) -> ControlFlow<()>,
) -> Result<Evidence> {
    request.inner.keep_logits = true;
    let handle = runtime.submit(request)?;
    handle.relay_events(on_event);
    let finished = handle.take_finished()?;
    Ok(Evidence { reply: finished.reply, logits: finished.logits })
}

/// Appends tokens whose K/V is computed with the next reply.
pub fn push(sequence: &mut Sequence, tokens: &[Token]) {
    sequence.push(tokens);
}

pub fn generate(sequence: &mut Sequence, count: usize) -> Result<Evidence> {
    let mut request = sequence.continuation(count);
    request.inner.keep_logits = true;
    let finished = sequence.absorb(request, |_| ControlFlow::Continue(()))?;
    Ok(Evidence { reply: finished.reply, logits: finished.logits })
}

/// The encoded prompt for a question after a chat's current branch, on any shifted K/V.
pub fn prompt_for(chat: &Chat, question: &str) -> Result<Prompt> {
    Ok(chat.prompt_for(question)?.into())
}

/// An unsaved chat with a saved one's current branch and settings.
pub fn copy_of(runtime: &Runtime, saved: &History) -> Result<Chat> {
    let settings = runtime.settings().overlaid_with(saved.settings());
    Chat::create(runtime, &Chats::in_memory()?, None, &settings, &saved.transcript().messages())
}

/// The chat as it was when a node's reply had just been made, unless some of that is forgotten.
pub fn as_answered<'a>(history: &'a History, node: &Node) -> Option<Transcript<'a>> {
    history.as_answered(node)
}

/// The request that makes the last message of such a chat again, up to where it ended.
pub fn request_again(answered: &Transcript, origin: &Origin) -> Request {
    let mut messages = answered.messages_from(origin.dropped_turns.min(answered.turns.len()));
    messages.pop();
    let (kept, sampled) = origin.token_ids.split_at(origin.kept_tokens.min(origin.token_ids.len()));
    let settings = Settings { max_tokens: Some(sampled.len().max(1)), ..origin.settings.clone() };
    let mut request = Request::new(Prompt::messages(messages), &settings);
    request.inner.kept = kept.into();
    // Drafts change no answer, and these are right if anything is.
    request.inner.draft_sources.clone_from(&origin.token_ids);
    request
}

/// Stock candle-transformers on the same checkpoint, and on the same device if that is one of candle's.
pub fn reference(runtime: &Runtime) -> Result<Reference> {
    runtime.model().reference()
}

/// There is none to tell of but on the CPU.
pub fn traffic(runtime: &Runtime) -> Option<Traffic> {
    let position_bytes = runtime.model().network.sizes().bytes(Kind::Page) / PAGE_TOKENS as u64;
    Some(Traffic { weight_bytes: runtime.model().network.streamed_bytes()?, position_bytes })
}

/// How many bytes a second the runtime's threads can read from memory, at best.
pub fn memory_bandwidth(runtime: &Runtime) -> f64 {
    let pool = runtime.host().0.pool.with_threads(runtime.options().thread_count());
    cpu::memory_bandwidth(&mut pool.lock())
}

/// Makes runtimes with these options run a model that errs, or with none a sound one.
#[cfg(test)]
pub fn plant(options: &mut Options, fault: Option<super::options::Fault>) {
    options.fault = fault;
}
