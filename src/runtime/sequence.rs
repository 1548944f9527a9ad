//! A sequence of tokens that can be extended, cut and forked.

use super::settings::fresh_seed;
use super::{Finished, Prompt, Reply, Request, Runtime, Settings, Storing, Work};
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
        let settings = Settings { seed: Some(fresh_seed()), ..runtime.settings() };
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
        let (start, mut longer) = (self.len(), self.tokens.clone());
        longer.ids.extend(tokens);
        if !tokens.is_empty() {
            self.lease = self.run(longer.clone(), Work::Prefill, None, false)?.lease;
            (self.tokens, self.generated) = (longer, 0);
        }
        Ok(start..self.len())
    }

    /// Appends tokens whose K/V is computed with the next reply.
    pub(crate) fn push(&mut self, tokens: &[u32]) {
        self.tokens.ids.extend(tokens);
        self.generated = 0;
    }

    /// Generates and appends up to `count` tokens. Calling it again goes on exactly as one longer call would have.
    pub fn generate(&mut self, count: usize) -> Result<Reply> {
        Ok(self.generate_with(count, false)?.reply)
    }

    pub(crate) fn generate_with(&mut self, count: usize, keep_logits: bool) -> Result<Finished> {
        let mut finished = self.run(self.tokens.clone(), Work::Generate, Some(count), keep_logits)?;
        self.tokens.ids.extend(&finished.reply.token_ids);
        (self.generated, self.lease) = (self.generated + finished.reply.token_ids.len(), finished.lease.take());
        Ok(finished)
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
        if self.check(&range)? {
            let later = self.tokens.ids[range.end..].to_vec();
            self.truncate(range.start)?;
            self.generated = if later.is_empty() { self.generated } else { 0 };
            self.tokens.ids.extend(later);
        }
        Ok(())
    }

    /// Removes tokens and moves the later ones' K/V up without computing it again. That K/V still bears the mark of
    /// what was erased, so the sequence is approximate until [`recompute`](Self::recompute). Recurrent models refuse.
    pub fn erase_shifted(&mut self, range: Range<usize>) -> Result<()> {
        self.runtime.check_shiftable()?;
        if self.check(&range)? {
            let terms = self.runtime.terms("", 0, Storing::Evicted, self.len());
            let (tokens, lease) = self.runtime.engine().shift(self.tokens.clone(), range, terms)?;
            (self.tokens, self.generated, self.lease) = (tokens, 0, Some(lease));
        }
        Ok(())
    }

    /// Computes whatever K/V is missing or approximate.
    pub fn recompute(&mut self) -> Result<()> {
        let exact = Tokens::new(self.tokens.ids.clone());
        if !self.is_empty() {
            self.lease = self.run(exact.clone(), Work::Prefill, None, false)?.lease;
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
        (self.tokens, self.generated, self.lease) = (Tokens::default(), 0, None);
    }

    /// Says whether a valid range holds any token.
    fn check(&self, range: &Range<usize>) -> Result<bool> {
        ensure!(
            range.start <= range.end && range.end <= self.len(),
            error!(Request, "can't erase {range:?} of {} tokens", self.len())
                .with_hint("give a forward range within them")
        );
        Ok(!range.is_empty())
    }

    fn run(&self, tokens: Tokens, work: Work, max_tokens: Option<usize>, keep_logits: bool) -> Result<Finished> {
        let settings = Settings { max_tokens, ..self.settings.clone() };
        let continued = max_tokens.map(|_| self.generated);
        let request =
            Request { work, continued, keep_logits, ..Request::new(Prompt { tokens, ..Prompt::default() }, &settings) };
        self.runtime.finish(request, |_| ControlFlow::Continue(()))
    }
}
