//! The two ways to remove turns that can be undone: exactly, and by shifting K/V.

use super::footing::Footing;
use super::state::Chat;
use crate::cache::{Storing, common_len};
use crate::engine::Tokens;
use crate::error::Result;
use crate::runtime::reply::Event;
use std::ops::{ControlFlow, RangeInclusive};

impl Chat {
    /// Removes turns and keeps the later ones, whose K/V is computed again from the first changed token.
    pub fn erase(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        self.change(|session| session.erase(turns))
    }

    /// Removes turns and moves the later ones' K/V up, computing nothing. Replies are then approximate until
    /// [`recompute`](Self::recompute) or another change to the history. Recurrent models refuse.
    ///
    /// Where there is no K/V to move, or the template rewrites the later turns, this is a plain erase.
    pub fn erase_shifted(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        self.runtime.check_shiftable()?;
        let before = self.footing.tokens().continued_as(self.outlook()?.tokens);
        self.erase(turns)?;
        // The erase has happened. If the shift can't follow, the exact way still works.
        if let Some(shifted) = self.shift_from(before) {
            self.footing = shifted;
        }
        Ok(())
    }

    /// Replaces shifted K/V with exact K/V, and returns how many tokens that computed.
    pub fn recompute(&mut self, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<usize> {
        self.footing.make_exact();
        let tokens = Tokens::new(self.outlook()?.tokens);
        if tokens.ids.is_empty() {
            return Ok(0);
        }
        let mut handle = self.runtime.submit(self.prefill_request(tokens.clone()))?;
        let reply = handle.watch(on_event)?;
        self.footing = Footing::new(tokens, handle.into_lease());
        Ok(reply.prompt_tokens - reply.cached_tokens)
    }

    /// The present tokens on K/V that is moved from `before`'s, if they are those with one range cut out.
    fn shift_from(&self, before: Tokens) -> Option<Footing> {
        let after = self.outlook().ok()?.tokens;
        let start = common_len(&before.ids, &after);
        let is_one_cut = after.len() < before.ids.len() && before.ids.ends_with(&after[start..]);
        if !self.runtime.options().cache || !is_one_cut {
            return None;
        }
        let erased = start..start + before.ids.len() - after.len();
        let terms = self.runtime.terms("", &self.claim(), Storing::Always, before.ids.len());
        let (tokens, lease) = self.runtime.engine().shift(before, erased, terms).ok()?;
        Some(Footing::new(tokens, Some(lease)))
    }
}
