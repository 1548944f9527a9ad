//! The three ways to remove turns: exactly, by shifting K/V, and for good.

use super::footing::Footing;
use super::state::Chat;
use crate::cache::{Id, Label, Owner, Storing, common_len};
use crate::engine::Tokens;
use crate::error::{Error, Result};
use crate::runtime::home::Home;

use crate::runtime::reply::Event;
use crate::step::{PAGE_TOKENS, Token};
use std::collections::{HashMap, HashSet};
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

    /// Destroys turns for good: all their versions on every branch, the typed lines that they came from, and all K/V
    /// that may derive from them, in memory and on disk. Later replies that repeat their text are left as they are.
    pub fn forget(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        let before = self.outlook_tokens();
        self.session.forget(turns)?;
        self.purge(&before)
    }

    /// Destroys the K/V that may derive from forgotten turns. `before` is the chat's tokens while it had them.
    pub(super) fn purge(&mut self, before: &[Token]) -> Result<()> {
        let taint = Taint::new(self.session.summary().owner, self.runtime.root(""), before, &self.outlook_tokens());
        self.runtime.engine().call(|core| core.end_background())?;
        self.footing = Footing::default();
        self.previous.clear();
        let in_tiers = taint.clone();
        self.runtime.engine().call(move |core| core.remove(&|label| in_tiers.reaches(label)))?;
        self.purged = self.history().forgotten();
        // The files go even if this runtime has the disk tier off.
        if let Some(folder) = self.chats.home.as_ref().map(Home::kv) {
            let purged = folder.purge(&|label| taint.reaches(label));
            purged.map_err(|cause| Error::io("remove K/V files from", folder.root(), cause))?;
        }
        Ok(())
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

    /// Forgetting must work in a chat that can't be rendered, too.
    fn outlook_tokens(&self) -> Vec<Token> {
        self.outlook().map(|outlook| outlook.tokens).unwrap_or_default()
    }
}

/// Which pages and states may derive from forgotten turns.
#[derive(Clone)]
struct Taint {
    owner: Owner,
    /// Pages of the messages that remain, which can't derive from anything else. All others of the chat's may.
    innocent: HashSet<Id>,
    /// Another chat or a `run` may have been the first to compute the forgotten tokens. For each parent, a child is
    /// tainted if it begins with these: the page's tokens up to and including its first forgotten one.
    beginnings: HashMap<Id, Vec<Token>>,
}

impl Taint {
    fn new(owner: Owner, root: Id, before: &[Token], after: &[Token]) -> Self {
        let parted = common_len(before, after);
        let parents = std::iter::once(root).chain(root.chain(before));
        let mut beginnings = HashMap::new();
        for (index, (parent, page)) in parents.zip(before.chunks(PAGE_TOKENS)).enumerate() {
            let len = (parted + 1).saturating_sub(index * PAGE_TOKENS);
            if let Some(beginning) = page.get(..len) {
                beginnings.insert(parent, beginning.to_vec());
            }
        }
        Self { owner, innocent: root.chain(after).collect(), beginnings }
    }

    fn reaches(&self, label: &Label) -> bool {
        let shares_forgotten = self.beginnings.get(&label.parent).is_some_and(|keys| label.keys.starts_with(keys));
        (label.owner == self.owner || shares_forgotten) && !self.innocent.contains(&label.id())
    }
}
