//! The shifted erase: builds a sequence's K/V from an older one's, computing nothing.

use super::core::Core;
use super::lease::Lease;
use super::tokens::Tokens;
use crate::cache::{Terms, Trail};
use crate::error::{ErrorKind, Result};
use crate::step::PAGE_TOKENS;
use std::ops::Range;

impl Core {
    pub(super) fn shift(&mut self, old: &Tokens, erased: Range<usize>, terms: Terms) -> Result<(Tokens, Lease)> {
        assert!(!self.cache.is_recurrent(), "a state can't be shifted");
        self.end_background();
        match self.try_shift(old, erased.clone(), terms.clone()) {
            Err(cause) if cause.kind() == ErrorKind::Memory && self.dismiss_scout() => {
                self.try_shift(old, erased, terms)
            }
            outcome => outcome,
        }
    }

    fn try_shift(&mut self, old: &Tokens, erased: Range<usize>, terms: Terms) -> Result<(Tokens, Lease)> {
        let old_keys = old.keys();
        let (source, found) = self.cache.open(self.runner.slots(), &old_keys, terms.clone())?;
        let mut new = old.clone();
        new.truncate(erased.start);
        new.ids.extend(&old.ids[erased.end..]);
        // Only K/V that exists can move. The rest is computed when it is needed.
        let len = if found.len > erased.end { found.len - erased.len() } else { found.len.min(erased.start) };
        if len > erased.start {
            new.mark(erased.start);
        }
        let built = self.build(&source, found.len, &new, len, erased, terms);
        let hold = self.cache.close(self.runner.slots(), source, &old_keys[..found.len]);
        self.release_hold(hold);
        Ok((new, built?))
    }

    /// Makes the first `len` positions of `new` from the `source_len` that `source` has.
    fn build(
        &mut self,
        source: &Trail,
        source_len: usize,
        new: &Tokens,
        len: usize,
        erased: Range<usize>,
        terms: Terms,
    ) -> Result<Lease> {
        let keys = new.keys();
        let (mut trail, kept) = self.cache.open(self.runner.slots(), &keys[..len.min(erased.start)], terms)?;
        let moved_pages = if len > erased.start { erased.start / PAGE_TOKENS..len.div_ceil(PAGE_TOKENS) } else { 0..0 };
        let mut built = Ok(());
        for index in moved_pages {
            let bytes = self.runner.shifted_page(source.pages(), source_len, erased.clone(), index);
            built = bytes.and_then(|bytes| self.cache.replace_page(self.runner.slots(), &mut trail, index, &bytes));
            if built.is_err() {
                break;
            }
        }
        let valid = if built.is_ok() { len } else { kept.len / PAGE_TOKENS * PAGE_TOKENS };
        let lease = self.leases.issue(self.cache.close(self.runner.slots(), trail, &keys[..valid]));
        built.map(|()| lease)
    }
}
