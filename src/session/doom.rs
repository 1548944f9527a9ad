//! Which texts each way of forgetting takes.

use super::gone::Gone;
use super::history::History;
use super::log::{Head, TextId, TurnIds};
use crate::message::Role;
use std::collections::{HashMap, HashSet};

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
    /// These turns in all their versions, and their twins. Undone turns that nothing can bring back go too, since no
    /// number names them any more.
    pub(super) fn doom_turns(&self, chosen: &[TextId]) -> Gone {
        let lineages = chosen.iter().copied().chain(self.twins(chosen)).chain(self.unreachable()).collect();
        Gone { lineages, ..Gone::default() }
    }

    /// The system prompts and the versions of turns that hold `needle`. A text that another version needs stays.
    pub(super) fn doom_holders(&self, needle: &str) -> Gone {
        let holds = |id: TextId| self.texts.get(&id).is_some_and(|text| text.holds(needle));
        let turns = self.insertions().map(|insertion| insertion.turn);
        let clean_turns = turns.filter(|turn| !self.is_forgotten(turn) && !turn.texts().any(holds));
        let clean_systems = self.systems().filter(|&id| !holds(id));
        self.all_texts_but(&clean_turns.flat_map(|turn| turn.texts()).chain(clean_systems).collect())
    }

    pub(super) fn doom_hidden(&self) -> Gone {
        self.all_texts_but(&self.shown_texts())
    }

    /// Every system prompt but those that another branch or mark has of its own.
    pub(super) fn doom_system(&self) -> Gone {
        let content = |id: TextId| self.texts.get(&id).map(|text| text.content.as_str());
        let ancestry = std::iter::successors(self.revision(self.head()), |revision| self.revision(revision.base));
        let ours: HashSet<&str> = ancestry.filter_map(|revision| content(revision.system?)).collect();
        let shown = self.shown_texts();
        let is_doomed = |&id: &TextId| content(id).is_some_and(|text| ours.contains(text) || !shown.contains(&id));
        Gone { texts: self.systems().filter(is_doomed).collect(), ..Gone::default() }
    }

    /// The texts that some branch or mark shows now.
    pub(super) fn shown_texts(&self) -> HashSet<TextId> {
        let mut shown = HashSet::new();
        for (_, &head) in self.named_heads() {
            shown.extend(self.system_at(head));
            shown.extend(self.visible_at(head).into_iter().flat_map(|placed| placed.turn.texts()));
        }
        shown
    }

    /// What each text has been put into a version as.
    pub(super) fn roles(&self) -> HashMap<TextId, Role> {
        let mut roles: HashMap<TextId, Role> = self.systems().map(|id| (id, Role::System)).collect();
        for Insertion { turn, .. } in self.insertions() {
            roles.extend(turn.question.map(|id| (id, Role::User)));
            roles.extend(turn.reply.map(|id| (id, Role::Assistant)));
        }
        roles
    }

    fn all_texts_but(&self, kept: &HashSet<TextId>) -> Gone {
        Gone { texts: self.texts.keys().copied().filter(|id| !kept.contains(id)).collect(), ..Gone::default() }
    }

    fn systems(&self) -> impl Iterator<Item = TextId> {
        self.revisions.values().filter_map(|counted| counted.revision.system)
    }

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
        all.filter(|lineage| !reachable.contains(lineage) && !self.gone.lineages.contains(lineage)).collect()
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
