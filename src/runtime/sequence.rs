//! A sequence of tokens that can be extended, cut and forked.

use super::claim::Claim;
use super::instance::Runtime;
use super::mailbox::Finished;
use super::prompt::Encoded;
use super::reply::{Reply, Update};
use super::request::{Goal, Request};
use super::settings::Settings;
use crate::cache::Storing;
use crate::engine::{Lease, Tokens};
use crate::error::Result;
use std::ops::{ControlFlow, Range};

/// Tokens and their K/V, with no template and no roles.
///
/// Every change takes effect at once, and whatever K/V it makes stale is computed again when next needed. So unless
/// [`erase_shifted`](Self::erase_shifted) was used, the logits are those of a new sequence with the same tokens.
pub struct Sequence {
    /// How tokens are generated. The seed is fixed when the sequence is made.
    pub settings: Settings,
    runtime: Runtime,
    tokens: Tokens,
    /// How many of the last tokens were generated with no other change between.
    generated: usize,
    lease: Option<Lease>,
}

impl Sequence {
    /// An empty sequence.
    pub fn new(runtime: &Runtime) -> Self {
        let settings = runtime.settings().seeded();
        Self { settings, runtime: runtime.clone(), tokens: Tokens::default(), generated: 0, lease: None }
    }

    /// The tokens, appended and generated.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens.ids
    }

    /// How many tokens there are.
    pub fn len(&self) -> usize {
        self.tokens.ids.len()
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.tokens.ids.is_empty()
    }

    /// Whether some K/V has come from a shifted erase.
    pub fn is_approximate(&self) -> bool {
        self.tokens.is_marked()
    }

    /// Appends tokens and computes their K/V, generating nothing. Returns where they lie.
    pub fn append(&mut self, tokens: &[u32]) -> Result<Range<usize>> {
        let start = self.len();
        if !tokens.is_empty() {
            let mut longer = self.tokens.clone();
            longer.ids.extend(tokens);
            let lease = self.prefill(&longer)?;
            self.stand_on(longer, lease);
        }
        Ok(start..self.len())
    }

    /// Generates and appends up to `count` tokens. Calling it again goes on exactly as one longer call would have.
    pub fn generate(&mut self, count: usize) -> Result<Reply> {
        self.stream(count, |_| ControlFlow::Continue(()))
    }

    /// The same, while `on_update` sees each token and its text, and stops it by returning `Break`. The model may be a
    /// few tokens ahead by then; those are shown and kept too.
    pub fn stream(&mut self, count: usize, on_update: impl FnMut(Update) -> ControlFlow<()>) -> Result<Reply> {
        Ok(self.absorb(self.continuation(count), on_update)?.reply)
    }

    /// The log-probability of each of `continuation`'s tokens, if they came next. The sequence stays as it is.
    pub fn score(&self, continuation: &[u32]) -> Result<Vec<f32>> {
        let request = self.request(&self.tokens, Goal::Score(continuation.into()));
        Ok(self.runtime.submit(request)?.wait()?.token_logprobs.unwrap_or_default())
    }

    /// Keeps the first `len` tokens. It is an error if there are fewer.
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        ensure!(
            len <= self.len(),
            error!(Request, "can't keep {len} tokens of {}", self.len()).with_hint("give a smaller length")
        );
        self.generated = self.generated.saturating_sub(self.len() - len);
        self.tokens.truncate(len);
        Ok(())
    }

    /// Removes tokens and keeps the later ones, exactly. A range that is reversed or too long changes nothing.
    pub fn erase(&mut self, range: Range<usize>) -> Result<()> {
        self.check(&range)?;
        if range.is_empty() {
            return Ok(());
        }
        let later = self.tokens.ids[range.end..].to_vec();
        self.truncate(range.start)?;
        if !later.is_empty() {
            self.push(&later);
        }
        Ok(())
    }

    /// Removes tokens and moves the later ones' K/V up without computing it again. That K/V still bears the mark of
    /// what was erased, so the sequence is approximate until [`recompute`](Self::recompute). Recurrent models refuse.
    pub fn erase_shifted(&mut self, range: Range<usize>) -> Result<()> {
        self.runtime.check_shiftable()?;
        self.check(&range)?;
        if !range.is_empty() {
            let terms = self.runtime.terms("", &Claim::Nobody, Storing::Evicted, self.len());
            let (tokens, lease) = self.runtime.engine().shift(self.tokens.clone(), range, terms)?;
            self.stand_on(tokens, Some(lease));
        }
        Ok(())
    }

    /// Computes whatever K/V is missing or approximate.
    pub fn recompute(&mut self) -> Result<()> {
        let exact = Tokens::new(self.tokens.ids.clone());
        if !self.is_empty() {
            self.lease = self.prefill(&exact)?;
        }
        self.tokens = exact;
        Ok(())
    }

    /// An independent copy, which shares all K/V and copies none.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self {
            settings: self.settings.clone(),
            runtime: self.runtime.clone(),
            tokens: self.tokens.clone(),
            lease: self.lease.clone(),
            ..*self
        }
    }

    /// Removes all tokens, and lets go of their K/V.
    pub fn reset(&mut self) {
        self.stand_on(Tokens::default(), None);
    }

    /// Appends tokens whose K/V is computed with the next reply.
    pub(super) fn push(&mut self, tokens: &[u32]) {
        self.tokens.ids.extend(tokens);
        self.generated = 0;
    }

    /// The request for up to `count` more tokens of the present reply.
    pub(super) fn continuation(&self, count: usize) -> Request {
        let mut request = self.request(&self.tokens, Goal::Reply);
        request.settings.max_tokens = Some(count);
        request.inner.continued = Some(self.generated);
        request
    }

    /// Runs a continuation, and appends what it generates.
    pub(super) fn absorb(
        &mut self,
        continuation: Request,
        mut on_update: impl FnMut(Update) -> ControlFlow<()>,
    ) -> Result<Finished> {
        let mut handle = self.runtime.submit(continuation)?;
        while let Some(update) = handle.next() {
            if on_update(update).is_break() {
                handle.stop();
            }
        }
        let finished = handle.take_finished()?;
        self.tokens.ids.extend(&finished.reply.token_ids);
        self.generated += finished.reply.token_ids.len();
        self.lease = handle.into_lease();
        Ok(finished)
    }

    /// Takes other tokens, which end any reply, and the lease on their K/V.
    fn stand_on(&mut self, tokens: Tokens, lease: Option<Lease>) {
        self.tokens = tokens;
        self.generated = 0;
        self.lease = lease;
    }

    fn check(&self, range: &Range<usize>) -> Result<()> {
        ensure!(
            range.start <= range.end && range.end <= self.len(),
            error!(Request, "can't erase {range:?} of {} tokens", self.len())
                .with_hint("give a forward range within them")
        );
        Ok(())
    }

    fn prefill(&self, tokens: &Tokens) -> Result<Option<Lease>> {
        let mut handle = self.runtime.submit(self.request(tokens, Goal::Prefill))?;
        handle.wait()?;
        Ok(handle.into_lease())
    }

    fn request(&self, tokens: &Tokens, goal: Goal) -> Request {
        let mut request = Request::new(Encoded::plain(tokens.clone()).into(), &self.settings);
        request.settings.max_tokens = None;
        if goal != Goal::Reply {
            request.settings = request.settings.unguided();
        }
        Request { goal, storing: Storing::Evicted, hold: true, ..request }
    }
}
