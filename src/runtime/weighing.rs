//! Each choice's log-probability as a whole answer: its tokens and then an end token, where the reply's answer began.
//!
//! That is known only when any reasoning has ended. So the reply's job is followed by one for each choice, all of
//! which stand on its K/V, and the reply is given once the last of them has ended.

use super::mailbox::{Finished, Outlet};
use crate::cache::{Storing, Terms};
use crate::engine::{FinishReason, Flow, Goal, Job, Lease, Outcome, Sink, Tokens, Wishes, sampler};
use crate::error::{Error, Result};
use crate::step::Token;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// What the choices' jobs are made of.
pub struct Weighing {
    pub choices: Vec<(String, Vec<Token>)>,
    pub prompt: Tokens,
    pub may_reason: bool,
    pub terms: Terms,
    pub wishes: Arc<Wishes>,
    pub end_tokens: Arc<[Token]>,
    pub context: usize,
}

/// A reply that waits for its choices' jobs. Dropping it gives the reply.
struct Waiting {
    outlet: Outlet,
    finished: Option<Finished>,
    started: Instant,
    /// Each choice, with its log-probability once that is whole.
    logprobs: Vec<(String, Option<f32>)>,
    failure: Option<Error>,
    /// Private K/V lasts only while it is held.
    _lease: Option<Lease>,
}

struct Scale {
    waiting: Arc<Mutex<Waiting>>,
    index: usize,
    end_tokens: Arc<[Token]>,
    logprob: f32,
}

impl Weighing {
    /// The jobs that finish this reply. It is given at once if it has no answer to weigh the others against.
    pub fn begin(self, outlet: Outlet, finished: Finished, started: Instant, lease: Option<Lease>) -> Vec<Job> {
        let Some(before) = self.tokens_before_answer(&finished) else {
            outlet.close(Ok(finished));
            return Vec::new();
        };
        let waiting = Arc::new(Mutex::new(Waiting {
            outlet,
            finished: Some(finished),
            started,
            logprobs: self.choices.iter().map(|(choice, _)| (choice.clone(), None)).collect(),
            failure: None,
            _lease: lease.filter(|_| before.is_marked()),
        }));
        let job = |(index, (_, spelt)): (usize, &(String, Vec<Token>))| {
            let scale = Scale { waiting: waiting.clone(), index, end_tokens: self.end_tokens.clone(), logprob: 0.0 };
            self.job(&before, spelt, scale)
        };
        self.choices.iter().enumerate().map(job).collect()
    }

    fn tokens_before_answer(&self, Finished { reply, .. }: &Finished) -> Option<Tokens> {
        let mut tokens = self.prompt.clone();
        match reply.finish_reason {
            FinishReason::Stop if self.may_reason => {
                let (_, spelt) = self.choices.iter().find(|(choice, _)| *choice == reply.text)?;
                let ids = &reply.token_ids;
                let text_len = ids.len() - usize::from(ids.last().is_some_and(|last| self.end_tokens.contains(last)));
                tokens.ids.extend(ids[..text_len].strip_suffix(&spelt[..])?);
            }
            FinishReason::Stop | FinishReason::Length if !self.may_reason => {}
            _ => return None,
        }
        self.choices.iter().all(|(_, spelt)| tokens.ids.len() + spelt.len() < self.context).then_some(tokens)
    }

    fn job(&self, before: &Tokens, spelt: &[Token], scale: Scale) -> Job {
        let next = before.ids.len();
        let mut tokens = before.clone();
        tokens.ids.extend(spelt.iter().chain(self.end_tokens.first()));
        tokens.mark(next);
        Job {
            terms: Terms { storing: Storing::Never, prompt_len: tokens.ids.len(), ..self.terms.clone() },
            tokens,
            goal: Goal::Score { next },
            edges: Vec::new(),
            background: false,
            wishes: self.wishes.clone(),
            sink: Box::new(scale),
        }
    }
}

impl Scale {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for Scale {
    /// Any end token would end the answer, so they count together.
    fn token(&mut self, token: Token, logits: &[f32]) -> Flow {
        let mut alike = if self.end_tokens.contains(&token) { self.end_tokens.to_vec() } else { vec![token] };
        alike.sort_unstable();
        alike.dedup();
        let own: Vec<f32> = alike.iter().filter_map(|&token| logits.get(token as usize).copied()).collect();
        self.logprob += sampler::log_total(&own) - sampler::log_total(logits);
        Flow::Continue
    }

    fn finish(self: Box<Self>, outcome: Result<Outcome>) -> Vec<Job> {
        let mut waiting = self.waiting();
        match outcome {
            Ok(outcome) if outcome.reason == FinishReason::Stop => waiting.logprobs[self.index].1 = Some(self.logprob),
            Ok(_) => {}
            Err(cause) => waiting.failure = Some(cause),
        }
        Vec::new()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let Some(mut finished) = self.finished.take() else { return };
        let reply = &mut finished.reply;
        reply.choice_logprobs = self.logprobs.drain(..).map(|(choice, logprob)| Some((choice, logprob?))).collect();
        if reply.choice_logprobs.is_none() {
            reply.finish_reason = FinishReason::Interrupted;
        }
        reply.end_clock(self.started);
        self.outlet.close(self.failure.take().map_or(Ok(finished), Err));
    }
}
