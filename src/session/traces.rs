//! What else must go when a turn is forgotten.

use super::history::History;
use super::log::{Head, TextId, TurnIds};
use std::collections::HashSet;

impl History {
    /// Turns out of view that asked what one of `lineages` ever asked, after the same turn.
    pub(super) fn twins(&self, lineages: &[TextId]) -> Vec<TextId> {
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
    pub(super) fn unreachable(&self) -> Vec<TextId> {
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
