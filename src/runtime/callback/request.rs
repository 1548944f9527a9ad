//! Hands work to the engine, and waits for it.

use super::assembly::{Assembly, Delivery};
use super::prompt::Prompt;
use super::settings::fresh_seed;
use super::{Event, FinishReason, Reply, Runtime, Settings};
use crate::cache::{Owner, Storing, Terms};
use crate::engine::{self, Generate, Goal, Job, Lease};
use crate::error::{Error, Result};
use crate::step::Token;
use crate::text::{Piece, Stream};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How soon a caller who waits gets a chance to stop.
const TICK: Duration = Duration::from_millis(25);
/// How many of the last turn edges a recurrent model keeps its state at, besides the first.
const LATE_EDGES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    Generate,
    /// Generates past end tokens too.
    GenerateAll,
    Prefill,
    /// A prefill that gives way to everything else.
    Prepare,
    /// Reports each prompt token's log-probability, from the second on.
    Score,
}

pub(crate) struct Request {
    pub prompt: Prompt,
    pub settings: Settings,
    pub work: Work,
    pub storing: Storing,
    pub owner: Owner,
    /// Added to the runtime's salt.
    pub salt: String,
    /// Text that the reply may resemble, such as the one that it replaces.
    pub draft_sources: Vec<Token>,
    /// For a reply that comes in parts: how many of the prompt's last tokens are its earlier parts.
    pub continued: Option<usize>,
    pub keep_logits: bool,
}

impl Request {
    pub fn new(prompt: Prompt, settings: &Settings) -> Self {
        let (salt, draft_sources) = Default::default();
        Self {
            prompt,
            settings: settings.clone(),
            work: Work::Generate,
            storing: Storing::Evicted,
            owner: 0,
            salt,
            draft_sources,
            continued: None,
            keep_logits: false,
        }
    }
}

pub(crate) enum Update {
    Prompt {
        done: usize,
        total: usize,
    },
    /// New text, which may be none, and the token that brought it.
    Piece(Piece, Option<Chosen>),
    Done(Result<Box<Finished>>),
}

/// A token, if log-probabilities were asked for.
pub(crate) struct Chosen {
    pub token: Token,
    pub logprob: f32,
    pub top: Vec<(Token, f32)>,
}

pub(crate) struct Finished {
    pub reply: Reply,
    pub lease: Option<Lease>,
    /// Each token's log-probability, if any were asked for.
    pub logprobs: Vec<f32>,
    /// Each token's logits, if they were asked for.
    pub logits: Vec<Vec<f32>>,
}

/// Dropping this cancels the request.
pub(crate) struct Ticket(Arc<AtomicBool>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Runtime {
    /// Starts a request. `deliver` is called on the engine's thread, must not block, and ends with one `Done`.
    pub(crate) fn submit_with(&self, request: Request, deliver: impl FnMut(Update) + Send + 'static) -> Result<Ticket> {
        let (Prompt { mut tokens, is_chat, thinking }, settings, work) =
            (request.prompt, request.settings, request.work);
        settings.validate()?;
        let (model, options, len) = (self.model(), self.options(), tokens.ids.len());
        let generates = matches!(work, Work::Generate | Work::GenerateAll);
        ensure!(len > 0, error!(Request, "the prompt is empty").with_hint("give some text"));
        self.check_tokens(&tokens.ids)?;
        if len + usize::from(generates) > self.context() {
            return Err(self.too_long(len));
        }

        let seed = settings.seed.unwrap_or_else(fresh_seed);
        let reply =
            Reply { approximate: tokens.is_marked() && options.cache, ..Reply::begun(&tokens.ids, seed, &settings) };
        let terms = Terms {
            priorities: settings.priorities.clone(),
            ..self.terms(&request.salt, request.owner, request.storing, len)
        };
        let goal = match work {
            Work::Prefill | Work::Prepare => Goal::Prefill,
            Work::Score => Goal::Score { next: 1 },
            Work::Generate | Work::GenerateAll => Goal::Generate(Generate {
                sampling: settings.sampling,
                seed,
                first_index: request.continued.unwrap_or(0),
                max_tokens: settings.max_tokens.unwrap_or(usize::MAX).min(self.context() - len),
                end_tokens: if work == Work::Generate { model.language.end_tokens.clone() } else { [].into() },
                draft_sources: options.drafts.then_some(request.draft_sources),
            }),
        };
        if !options.cache || work == Work::Score {
            tokens.mark(0);
        }
        // Later prompts part from this one after the system prompt, or after one of the last messages.
        let mut edges: Vec<usize> =
            (1..len).filter(|&at| model.language.end_tokens.contains(&tokens.ids[at - 1])).collect();
        edges.drain(edges.len().min(1)..edges.len().saturating_sub(LATE_EDGES).max(edges.len().min(1)));

        let mut stream = Stream::new(settings.stop, thinking, is_chat && model.language.tokenizer.adds_space);
        tokens.ids[len - request.continued.unwrap_or(0)..]
            .iter()
            .for_each(|&token| stream.resume_after(&model.language.tokenizer.bytes(token)));
        let sink = Box::new(Assembly {
            model: Arc::clone(model),
            deliver: Delivery(Some(Box::new(deliver))),
            finished: Finished { reply, lease: None, logprobs: Vec::new(), logits: Vec::new() },
            stream,
            hasher: blake3::Hasher::new(),
            started: Instant::now(),
            logprobs: settings.logprobs,
            keep_logits: request.keep_logits,
            may_continue: request.continued.is_some(),
        });
        let cancel = Arc::new(AtomicBool::new(false));
        self.engine().submit(Job {
            tokens,
            terms,
            goal,
            edges,
            background: work == Work::Prepare,
            cancel: cancel.clone(),
            sink,
        });
        Ok(Ticket(cancel))
    }

    /// Runs a request to its end. One that is stopped before its first token is an error.
    pub(crate) fn finish(
        &self,
        request: Request,
        mut on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Finished> {
        let (sender, updates) = mpsc::channel();
        let mut ticket = Some(self.submit_with(request, move |update| drop(sender.send(update)))?);
        loop {
            let stop = match updates.recv_timeout(TICK) {
                Ok(Update::Prompt { done, total }) => on_event(Event::Prompt { done, total }).is_break(),
                Ok(Update::Piece(Piece { reasoning, answer }, _)) => {
                    let events = [
                        (!reasoning.is_empty()).then_some(Event::Reasoning(&reasoning)),
                        (!answer.is_empty()).then_some(Event::Text(&answer)),
                    ];
                    events.into_iter().flatten().filter(|&event| on_event(event).is_break()).count() > 0
                        || on_event(Event::Waiting).is_break()
                }
                Ok(Update::Done(Ok(done)))
                    if done.reply.finish_reason == FinishReason::Interrupted && done.reply.token_ids.is_empty() =>
                {
                    return Err(Error::interrupted());
                }
                Ok(Update::Done(done)) => return done.map(|done| *done),
                Err(RecvTimeoutError::Timeout) => on_event(Event::Waiting).is_break(),
                Err(RecvTimeoutError::Disconnected) => return Err(engine::stopped()),
            };
            ticket.take_if(|_| stop);
        }
    }
}
