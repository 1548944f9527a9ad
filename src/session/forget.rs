//! Forgetting turns for good, and what else must go with them.

use super::core::Session;
use super::history::{History, select};
use super::log::{Action, Head, Operation, TextId, TurnIds};
use super::store::Text;
use crate::error::Result;
use std::collections::HashSet;
use std::ops::RangeInclusive;

impl Session {
    /// Destroys every version of these turns, and the typed lines that they came from. Undone turns that nothing can
    /// bring back go too, since no number names them any more.
    pub fn forget(&mut self, turns: RangeInclusive<usize>) -> Result<()> {
        let chosen: Vec<TextId> = select(self.history(), turns)?.iter().map(|(_, turn)| turn.lineage).collect();
        self.commit(|history, writer| {
            let mut lineages = [history.twins(&chosen), history.unreachable(), chosen].concat();
            lineages.sort_unstable();
            lineages.dedup();
            let texts: Vec<(&TextId, &Text)> =
                history.texts.iter().filter(|(_, text)| lineages.binary_search(&text.lineage).is_ok()).collect();
            texts.into_iter().try_for_each(|(&id, text)| writer.destroy_text(id, &text.content))?;
            Ok(Operation { forgotten: lineages, ..Operation::new(Action::Forget, Vec::new()) })
        })?;
        self.store().compact();
        Ok(())
    }
}

impl History {
    /// Turns out of view that asked what one of `lineages` ever asked, after the same turn.
    fn twins(&self, lineages: &[TextId]) -> Vec<TextId> {
        let question = |turn: &TurnIds| self.texts.get(&turn.question?).map(|text| text.content.as_str());
        let versions = || {
            self.revisions.iter().flat_map(|(&head, (revision, _))| {
                (revision.at..).zip(&revision.insert).map(move |(place, turn)| (head, place, turn))
            })
        };
        let before = |head: Head, place: usize| place.checked_sub(1).map(|place| self.turns_at(head)[place].lineage);
        let own: HashSet<_> = versions()
            .filter(|(.., turn)| lineages.contains(&turn.lineage))
            .filter_map(|(head, place, turn)| Some((question(turn)?, before(head, place))))
            .collect();
        let in_view: HashSet<TextId> = self.turns_at(self.head()).iter().map(|turn| turn.lineage).collect();
        let is_twin = |&(head, place, turn): &(Head, usize, &TurnIds)| {
            !in_view.contains(&turn.lineage)
                && own.iter().any(|&(text, after)| question(turn) == Some(text) && after == before(head, place))
        };
        versions().filter(is_twin).map(|(.., turn)| turn.lineage).collect()
    }

    /// Turns that no branch, mark, undo or redo leads to.
    fn unreachable(&self) -> Vec<TextId> {
        let (mut seen, mut reachable) = (HashSet::new(), HashSet::new());
        for mut head in self.heads() {
            while let Some((revision, _)) = self.revisions.get(&head).filter(|_| seen.insert(head)) {
                reachable.extend(revision.insert.iter().map(|turn| turn.lineage));
                head = revision.base;
            }
        }
        let all = self.revisions.values().flat_map(|(revision, _)| &revision.insert).map(|turn| turn.lineage);
        all.filter(|lineage| !reachable.contains(lineage) && !self.forgotten.contains(lineage)).collect()
    }
}
