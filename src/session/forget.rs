//! Forgetting turns for good, and what else must go with them.

use super::core::Session;
use super::history::History;
use super::log::{Action, Head, Operation, TextId, TurnIds};
use super::store::PurgeId;
use crate::error::Result;
use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

impl Session {
    /// Destroys every version of these turns, and the typed lines that they came from. Undone turns that nothing can
    /// bring back go too, since no number names them any more.
    ///
    /// This leaves a purge to finish, of the session's K/V files and of `others`.
    pub fn forget(&mut self, turns: RangeInclusive<usize>, others: &str) -> Result<PurgeId> {
        let owner = self.summary().owner;
        let mut purge = None;
        let chosen: Vec<TextId> = self.history().select(turns)?.iter().map(|placed| placed.turn.lineage).collect();
        self.commit(|history, writer| {
            let mut lineages = BTreeSet::new();
            lineages.extend(history.twins(&chosen));
            lineages.extend(history.unreachable());
            lineages.extend(chosen);
            for (&id, text) in &history.texts {
                if lineages.contains(&text.lineage) {
                    writer.destroy_text(id, &text.content)?;
                }
            }
            purge = Some(writer.order_purge(owner, others)?);
            Ok(Operation { forgotten: lineages.into_iter().collect(), ..Operation::new(Action::Forget, Vec::new()) })
        })?;
        Ok(purge.expect("the commit has ordered it"))
    }
}

/// A turn as some revision put it into the version `head`.
struct Insertion<'a> {
    head: Head,
    place: usize,
    turn: &'a TurnIds,
}

#[derive(PartialEq, Eq, Hash)]
struct Asking<'a> {
    question: &'a str,
    /// The lineage of the turn before. A first turn has none.
    after: Option<TextId>,
}

impl History {
    /// Turns out of view that asked what one of `lineages` ever asked, after the same turn.
    fn twins(&self, lineages: &[TextId]) -> Vec<TextId> {
        let own = self.insertions().filter(|insertion| lineages.contains(&insertion.turn.lineage));
        let askings: HashSet<Asking> = own.filter_map(|insertion| self.asking(&insertion)).collect();
        let in_view: HashSet<TextId> = self.current.turns.iter().map(|turn| turn.lineage).collect();
        self.insertions()
            .filter(|insertion| !in_view.contains(&insertion.turn.lineage))
            .filter(|insertion| askings.iter().any(|asking| self.repeats(insertion, asking)))
            .map(|insertion| insertion.turn.lineage)
            .collect()
    }

    /// Turns that no branch, mark, undo or redo leads to.
    fn unreachable(&self) -> Vec<TextId> {
        let mut seen = HashSet::new();
        let mut reachable = HashSet::new();
        for mut head in self.heads() {
            while let Some(revision) = self.revision(head)
                && !seen.contains(&head)
            {
                seen.insert(head);
                reachable.extend(revision.insert.iter().map(|turn| turn.lineage));
                head = revision.base;
            }
        }
        let all = self.insertions().map(|insertion| insertion.turn.lineage);
        all.filter(|lineage| !reachable.contains(lineage) && !self.forgotten.contains(lineage)).collect()
    }

    fn insertions(&self) -> impl Iterator<Item = Insertion<'_>> {
        self.revisions.iter().flat_map(|(&head, counted)| {
            let places = counted.revision.at..;
            places.zip(&counted.revision.insert).map(move |(place, turn)| Insertion { head, place, turn })
        })
    }

    fn asking(&self, insertion: &Insertion) -> Option<Asking<'_>> {
        Some(Asking { question: self.question(insertion.turn)?, after: self.lineage_before(insertion) })
    }

    /// The questions are compared first, since finding the turn before means splicing a whole version.
    fn repeats(&self, insertion: &Insertion, asking: &Asking) -> bool {
        self.question(insertion.turn) == Some(asking.question) && self.lineage_before(insertion) == asking.after
    }

    fn question(&self, turn: &TurnIds) -> Option<&str> {
        let text = self.texts.get(&turn.question?)?;
        Some(&text.content)
    }

    fn lineage_before(&self, insertion: &Insertion) -> Option<TextId> {
        let place = insertion.place.checked_sub(1)?;
        Some(self.turns_at(insertion.head)[place].lineage)
    }
}
