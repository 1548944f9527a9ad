//! Destroying a chat's text for good, with all K/V that may derive from it.

use super::footing::Footing;
use super::state::Chat;
use crate::cache::{Tail, Taint};
use crate::error::Result;
use crate::runtime::purging::Spared;
use crate::session::{Forget, Loss, Transcript};
use crate::step::Token;
use std::collections::HashSet;
use std::ops::RangeInclusive;

impl Chat {
    /// Destroys turns for good: all their versions on every branch, the typed lines that they came from, and all K/V
    /// that may derive from them, in memory and on disk. Later replies that repeat their text are left as they are.
    pub fn forget(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        self.destroy(&Forget::Turns(turns))?;
        Ok(())
    }

    /// What [`destroy`](Self::destroy) would take. This changes nothing.
    pub fn would_destroy(&self, what: &Forget) -> Result<Loss> {
        self.session.loss(what)
    }

    /// Destroys messages for good, with the typed lines that they came from and all K/V that may derive from them.
    ///
    /// It succeeds only once all of that is gone, and no other process can write it again. If they are gone from the
    /// chat and something is left, the error says what. The next start of any process then removes that, as it does
    /// after a kill. Other chats and prefixes keep any copies of their own.
    pub fn destroy(&mut self, what: &Forget) -> Result<Loss> {
        let kept = self.history().transcript_without(what)?;
        let tail = self.tail(&self.tokens_of(&self.history().transcript()), &kept);
        let others = serde_json::to_string(&tail).expect("a tail is plain data");
        let (loss, purge) = self.session.forget(what, &others)?;

        let taint = self.taint(tail);
        // An engine that has stopped has no K/V, and mustn't keep the files from going.
        let _ = self.purge_memory(taint.clone());
        self.chats.finish_purges(Some(&Spared { purge, pages: taint.innocent }))?;
        // It is done, whatever becomes of this. Until a sync succeeds, the chat only writes no K/V.
        let _ = self.sync();
        Ok(loss)
    }

    /// Destroys the K/V in memory that may derive from what another process has forgotten.
    pub(super) fn follow_forgetting(&mut self) -> Result<()> {
        let tail = self.tail(&self.footing.tokens().ids, &self.history().transcript());
        self.purge_memory(self.taint(tail))
    }

    fn purge_memory(&mut self, taint: Taint) -> Result<()> {
        self.purge_former_runtimes();
        self.runtime.engine().call(|core| core.end_background())?;
        self.footing = Footing::default();
        self.previous.clear();
        self.runtime.engine().call(move |core| core.remove(&|label| taint.reaches(label)))?;
        self.purged = self.history().forgotten();
        Ok(())
    }

    /// The chat has no more use for any of its K/V there, so all of that goes.
    fn purge_former_runtimes(&self) {
        for runtime in self.open_former_runtimes() {
            let taint = Taint { owner: self.session.summary().owner, tail: Tail::default(), innocent: HashSet::new() };
            // An engine that has stopped has no K/V.
            let _ = runtime.engine().call(move |core| core.remove(&|label| taint.reaches(label)));
        }
    }

    fn tail(&self, before: &[Token], kept: &Transcript) -> Tail {
        Tail::of(self.runtime.root(""), before, &self.tokens_of(kept))
    }

    /// All of the chat's K/V but that of the current branch as it is now.
    fn taint(&self, tail: Tail) -> Taint {
        let innocent = self.runtime.root("").chain(&self.tokens_of(&self.history().transcript())).collect();
        Taint { owner: self.session.summary().owner, tail, innocent }
    }

    /// Forgetting must work in a chat that can't be rendered, too.
    fn tokens_of(&self, transcript: &Transcript) -> Vec<Token> {
        self.outlook_of(transcript).map(|outlook| outlook.tokens).unwrap_or_default()
    }
}
