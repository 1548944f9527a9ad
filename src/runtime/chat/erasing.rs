//! The three ways to remove turns: exactly, by shifting K/V, and for good.

use super::Chat;
use crate::cache::{Label, common_len};
use crate::error::Result;
use crate::runtime::{Event, Prompt, Request, Work};
use crate::step::{PAGE_TOKENS, Token};
use std::collections::HashSet;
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
        let old = self.coming_prefix(&self.session.history().transcript())?.0;
        self.session.erase(turns)?;
        let request = self.request(Prompt::of_tokens(old.clone()), &self.settings());
        self.make_exact_if(true);

        // The erase has happened. If the shift can't follow, the exact way still works.
        let Ok((new, _)) = self.coming_prefix(&self.session.history().transcript()) else { return Ok(()) };
        let start = common_len(&old, &new);
        if self.runtime.options().cache && new.len() < old.len() && old.ends_with(&new[start..]) {
            let terms = self.runtime.terms("", request.owner, request.storing, old.len());
            if let Ok((tokens, lease)) =
                self.runtime.engine().shift(request.prompt.tokens, start..start + old.len() - new.len(), terms)
            {
                (self.held, self.lease, self.preparing) = (tokens, Some(lease), None);
            }
        }
        Ok(())
    }

    /// Replaces shifted K/V with exact K/V, and returns how many tokens that computed.
    pub fn recompute(&mut self, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<usize> {
        self.make_exact_if(true);
        let prefix = self.coming_prefix(&self.session.history().transcript())?.0;
        if prefix.is_empty() {
            return Ok(0);
        }
        let request = Request { work: Work::Prefill, ..self.request(Prompt::of_tokens(prefix), &self.settings()) };
        let tokens = request.prompt.tokens.clone();
        let finished = self.runtime.finish(request, on_event)?;
        (self.held, self.lease) = (tokens, finished.lease);
        Ok(finished.reply.prompt_tokens - finished.reply.cached_tokens)
    }

    /// Destroys turns for good: all their versions on every branch, the typed lines that they came from, and all K/V
    /// that may derive from them, in memory and on disk. Later replies that repeat their text are left as they are.
    pub fn forget(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        let before = self.coming_tokens();
        self.session.forget(turns)?;
        self.purge(before)
    }

    fn coming_tokens(&self) -> Vec<Token> {
        self.coming_prefix(&self.session.history().transcript()).map(|(prefix, _)| prefix).unwrap_or_default()
    }

    /// Destroys the K/V that may derive from forgotten turns. `before` is the chat's tokens while it had them.
    pub(super) fn purge(&mut self, before: Vec<Token>) -> Result<()> {
        let after = self.coming_tokens();
        self.runtime.engine().call(|core| core.end_background())?;
        (self.held, self.lease, self.preparing, self.previous) = Default::default();
        // Pages of the messages that remain can't derive from anything else. All others of this chat's may.
        let (owner, root) =
            (self.session.summary().owner, self.runtime.terms("", 0, crate::runtime::Storing::Never, 0).root);
        let innocent: HashSet<_> = root.chain(&after).collect();
        // Another chat or a `run` may have been the first to compute the same tokens.
        let parted = common_len(&before, &after);
        let parents = std::iter::once(root).chain(root.chain(&before));
        let tainted: Vec<_> =
            parents.zip(before.chunks(PAGE_TOKENS).map(<[_]>::to_vec)).enumerate().skip(parted / PAGE_TOKENS).collect();
        let doomed = move |label: &Label| {
            let shares_forgotten = |(index, (parent, keys)): &(usize, (_, Vec<_>))| {
                *parent == label.parent && index * PAGE_TOKENS + common_len(keys, &label.keys) > parted
            };
            (label.owner == owner || tainted.iter().any(shares_forgotten)) && !innocent.contains(&label.id())
        };
        // The files go even if this runtime has the disk tier off.
        let folder =
            self.runtime.options().home.as_ref().filter(|_| self.session.store().is_saved()).map(|home| home.kv());
        self.runtime
            .engine()
            .call(move |core| {
                core.remove(&doomed).and_then(|()| folder.map_or(Ok(0), |folder| folder.remove(&doomed)))
            })?
            .map(drop)
    }
}
