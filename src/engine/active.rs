//! One job on its way: its tokens so far, how many have K/V, and what it does with a step's logits.

use super::draft::{Draftee, Drafter, Proposal, Pursuit, Tally, Text};
use super::job::{FinishReason, Flow, Generate, Goal, Job, Outcome};
use super::lease::Lease;
use super::sampler::{Bars, Sampler};
use crate::cache::{Errand, Key, Match};
use crate::error::{Error, Result, Setting};
use crate::guide::{self, Next};
use crate::step::Token;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// How often a recurrent model's state is kept inside a long prompt.
const SNAPSHOT_INTERVAL: usize = 512;
/// The most rows with logits in one step of scoring, which bounds their memory.
const SCORED_ROWS: usize = 64;
/// A recurrent model runs a reply's tokens again after a wrong draft. Up to this many, it still counts as generating.
const MOST_CAUGHT_UP: usize = 32;

pub struct Active {
    pub job: Job,
    /// What the cache sees for each token.
    pub keys: Vec<Key>,
    /// How many tokens have K/V.
    pub computed: usize,
    /// What the first lookup found. A job that is put back to wait is looked up again.
    pub reused: Option<Match>,
    drafted: usize,
    /// Whether there was no memory for it the last time that it was alone.
    pub refused: bool,
    /// Whether it waits because there was no memory for it.
    pub lacks_memory: bool,
    /// What is being read from disk for it while it waits.
    pub errand: Option<Arc<Errand>>,
    pub submitted: Instant,
    pub finish: Option<Result<FinishReason>>,
    /// This step's tokens: those that lack K/V, then any drafts.
    pub rows: Vec<Token>,
    /// How many of them are not drafts.
    known_rows: usize,
    pub drafter: Drafter,
}

impl Active {
    pub fn new(job: Job) -> Self {
        let keys = job.tokens.keys();
        Self {
            job,
            keys,
            computed: 0,
            reused: None,
            drafted: 0,
            refused: false,
            lacks_memory: false,
            errand: None,
            submitted: Instant::now(),
            finish: None,
            rows: Vec::new(),
            known_rows: 0,
            drafter: Drafter::default(),
        }
    }

    /// A job that follows from another is no request of its own, so its lookup doesn't count as a first.
    pub fn sequel(job: Job) -> Self {
        Self { reused: Some(Match::default()), ..Self::new(job) }
    }

    pub fn is_cancelled(&self) -> bool {
        self.job.wishes.cancel.load(Relaxed)
    }

    pub fn is_paused(&self) -> bool {
        self.job.wishes.pause.load(Relaxed) && !self.is_cancelled()
    }

    pub fn prompt_len(&self) -> usize {
        self.job.terms.prompt_len
    }

    pub fn generated(&self) -> usize {
        self.keys.len() - self.prompt_len()
    }

    pub fn pending(&self) -> usize {
        self.keys.len() - self.computed
    }

    pub fn is_generating(&self) -> bool {
        self.generated() > 0 && self.pending() <= MOST_CAUGHT_UP
    }

    /// Whether it is a background job with all of its K/V.
    pub fn is_prepared(&self) -> bool {
        self.job.background && self.pending() == 0
    }

    pub fn is_scheduled(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn has_drafts(&self) -> bool {
        self.rows.len() > self.known_rows
    }

    pub fn computed_keys(&self) -> &[Key] {
        &self.keys[..self.computed]
    }

    /// The keys that may come from the cache. The last token is run again wherever its logits are needed.
    pub fn reusable(&self) -> &[Key] {
        match self.job.goal {
            Goal::Prefill => &self.keys,
            Goal::Score { next } => &self.keys[..next - 1],
            Goal::Generate(_) => &self.keys[..self.keys.len() - 1],
        }
    }

    /// The next position after `computed` at which a recurrent model's state is kept.
    pub fn next_snapshot(&self) -> Option<usize> {
        let regular = [
            (self.computed + 1).next_multiple_of(SNAPSHOT_INTERVAL),
            self.reusable().len().min(self.prompt_len().saturating_sub(1)),
        ];
        let before_reply = |at: &usize| (self.computed + 1..self.prompt_len()).contains(at);
        self.job.edges.iter().copied().chain(regular).filter(before_reply).min()
    }

    /// Chooses this step's rows: up to `most` tokens that lack K/V.
    pub fn plan(&mut self, most: usize) {
        let most = match self.job.goal {
            Goal::Score { next } => most.min(next - 1 - self.computed + SCORED_ROWS),
            _ => most,
        };
        let ids = &self.job.tokens.ids;
        self.rows.clear();
        self.rows.extend(&ids[self.computed..ids.len().min(self.computed + most)]);
        self.known_rows = self.rows.len();
    }

    /// Begins the drafts of a job that is generating, with any forced tokens.
    pub fn propose(&mut self, tally: &mut Tally) -> Option<Proposal<'_>> {
        let Goal::Generate(goal) = &self.job.goal else { return None };
        let sources = goal.draft_sources.as_ref()?;
        let reply = Draftee { text: text_of(&self.job, &self.keys), max_tokens: goal.max_tokens };
        let mut proposal = Proposal::new(&mut self.drafter, reply, sources, &mut self.rows);
        if let Some(Next::Forced(tokens)) = goal.guide.as_ref().map(|guide| guide.next()) {
            proposal.force(tokens, tally);
        }
        Some(proposal)
    }

    pub fn with_pursuit<T>(&mut self, work: impl FnOnce(&mut Pursuit, Text) -> T) -> T {
        work(&mut self.drafter.pursuit, text_of(&self.job, &self.keys))
    }

    /// How many of this step's last rows need logits.
    pub fn wanted(&self) -> usize {
        match self.job.goal {
            Goal::Prefill => 0,
            Goal::Score { next } => (self.computed + self.rows.len()).saturating_sub(next - 1),
            Goal::Generate(_) if self.rows.len() < self.pending() => 0,
            Goal::Generate(_) => 1 + self.rows.len() - self.known_rows,
        }
    }

    /// Uses the logits of the wanted rows. Returns how many of the rows were the sequence's real tokens.
    pub fn absorb(&mut self, logits: &[f32], sampler: &mut Sampler) -> usize {
        let known = self.known_rows;
        let vocabulary = logits.len() / self.wanted().max(1);
        let each_row = logits.chunks_exact(vocabulary.max(1));
        if self.computed < self.prompt_len() {
            self.report_progress(self.computed + known);
        }
        if matches!(self.job.goal, Goal::Generate(_)) {
            return known + self.sample(each_row, known, sampler);
        }
        self.score(each_row);
        if known == self.pending() && !self.job.background {
            self.finish.get_or_insert(Ok(FinishReason::Stop));
        }
        known
    }

    pub fn report_progress(&mut self, computed: usize) {
        let total = self.prompt_len();
        self.job.sink.progress(computed.min(total), total);
    }

    /// Gives the jobs that follow from this one. One that failed or was interrupted has none.
    pub fn report(self, reason: Result<FinishReason>, lease: Option<Lease>) -> Vec<Job> {
        let reused = self.reused.unwrap_or_default();
        self.job.sink.finish(reason.map(|reason| Outcome { reason, reused, drafted: self.drafted, lease }))
    }

    fn score<'a>(&mut self, each_row: impl Iterator<Item = &'a [f32]>) {
        let Goal::Score { next } = &mut self.job.goal else { return };
        for (logits, &token) in each_row.zip(&self.job.tokens.ids[*next..]) {
            if !are_finite(logits) {
                self.finish = Some(Err(overflowed()));
                return;
            }
            self.job.sink.token(token, logits);
            *next += 1;
        }
    }

    /// Samples a token from each row for as long as the drafts were right, and returns how many were.
    fn sample<'a>(&mut self, each_row: impl Iterator<Item = &'a [f32]>, known: usize, sampler: &mut Sampler) -> usize {
        let mut accepted = 0;
        for logits in each_row {
            // Only here is it known that the row counts. That of a wrong draft may hold anything.
            self.finish =
                if are_finite(logits) { self.add_token(logits, sampler).transpose() } else { Some(Err(overflowed())) };
            // The next logits came after the draft, so they count only if the draft was this very token.
            if self.finish.is_some() || self.rows.get(known + accepted) != self.keys.last() {
                break;
            }
            accepted += 1;
        }
        self.drafted += accepted;
        accepted
    }

    /// Says why the reply has ended, if it has.
    fn add_token(&mut self, logits: &[f32], sampler: &mut Sampler) -> Result<Option<FinishReason>> {
        let generated = self.generated();
        let Goal::Generate(goal) = &mut self.job.goal else { return Ok(None) };
        let ids = &mut self.job.tokens.ids;
        let mut among = |allowed| {
            let bars = Bars { suppressed: &goal.suppressed, allowed, biases: &goal.biases };
            sampler.sample(logits, &goal.sampling, bars, goal.seed, goal.first_index + generated, ids)
        };
        let token = match goal.guide.as_ref().map(|guide| guide.next()) {
            None | Some(Next::Any) => among(None),
            Some(Next::Among(allowed)) => among(Some(allowed)),
            Some(Next::Forced(tokens)) => Some(tokens[0]),
            Some(Next::End) => return Ok(Some(FinishReason::Stop)),
        };
        let token = token.ok_or_else(guide::dead_end)?;
        if let Some(sources) = &goal.draft_sources {
            self.drafter.echo.observe(ids, sources, token);
        }
        ids.push(token);
        self.keys.push(token);
        if self.job.sink.token(token, logits) == Flow::Stop || ends_with(goal, token)? {
            return Ok(Some(FinishReason::Stop));
        }
        Ok((generated + 1 == goal.max_tokens).then_some(FinishReason::Length))
    }
}

/// A reply that can't go on ends at once, with no step for an end token.
fn ends_with(goal: &mut Generate, token: Token) -> Result<bool> {
    let is_end_token = goal.end_tokens.contains(&token);
    let Some(guide) = goal.guide.as_mut().filter(|_| !is_end_token) else { return Ok(is_end_token) };
    guide.accept(token)?;
    Ok(matches!(guide.next(), Next::End))
}

fn text_of<'a>(job: &'a Job, keys: &'a [Key]) -> Text<'a> {
    Text { tokens: &job.tokens.ids, keys, terms: &job.terms, edge: job.edges.iter().copied().max() }
}

fn are_finite(logits: &[f32]) -> bool {
    // Without an early exit, this is vectorized.
    logits.iter().fold(true, |all, logit| all & logit.is_finite())
}

fn overflowed() -> Error {
    error!(Model, "the model computed NaN or infinity, so its weights are damaged or overflow this type")
        .with_hint(phrase!["get the model again, or use ", Setting::Dtype, " f32"])
}
