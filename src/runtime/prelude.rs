//! Scores a job's prompt before the job runs, which then finds that K/V in the cache.

use crate::engine::{FinishReason, Flow, Goal, Job, Outcome, Sink};
use crate::error::Result;
use crate::step::Token;

struct Prelude(Job);

pub fn scoring_its_prompt(mut job: Job) -> Job {
    job.sink.prompt_token(job.tokens.ids[0], None);
    if job.tokens.ids.len() == 1 {
        return job;
    }
    Job {
        tokens: job.tokens.clone(),
        terms: job.terms.clone(),
        goal: Goal::Score { next: 1 },
        edges: job.edges.clone(),
        background: false,
        wishes: job.wishes.clone(),
        sink: Box::new(Prelude(job)),
    }
}

impl Sink for Prelude {
    fn token(&mut self, token: Token, logits: &[f32]) -> Flow {
        self.0.sink.prompt_token(token, Some(logits));
        Flow::Continue
    }

    fn finish(self: Box<Self>, outcome: Result<Outcome>) -> Vec<Job> {
        match outcome {
            Ok(outcome) if outcome.reason == FinishReason::Stop => vec![self.0],
            outcome => self.0.sink.finish(outcome),
        }
    }
}
