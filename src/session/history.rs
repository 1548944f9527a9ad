//! A session's state, from replaying its log: versions, the names for them, and what can be undone.

use super::log::{Action, Change, Head, Revision, TextId, TurnIds};
use super::names::Named;
use super::store::Text;
use super::transcript::{Transcript, Turn, Version};
use crate::error::Result;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

pub const FIRST_BRANCH: &str = "main";

/// All that a chat holds: its branches and marks, and what can be undone.
pub struct History {
    pub(super) texts: BTreeMap<TextId, Text>,
    pub(super) last_text: TextId,
    pub(super) operations: usize,
    /// Each with its count of turns.
    pub(super) revisions: HashMap<Head, (Revision, usize)>,
    pub(super) forgotten: HashSet<TextId>,
    pub(super) branch: String,
    pub(super) branches: BTreeMap<String, Head>,
    pub(super) marks: BTreeMap<String, Head>,
    pub(super) settings: Value,
    pub(super) undo: Vec<Step>,
    pub(super) redo: Vec<Step>,
    /// The current branch's head and its turns, forgotten ones included.
    pub(super) current: (Head, Vec<TurnIds>),
}

/// The changes that take an operation back, or make it again.
pub(super) struct Step {
    pub(super) number: usize,
    pub(super) action: Action,
    pub(super) changes: Vec<Change>,
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            texts: BTreeMap::new(),
            last_text: 0,
            operations: 0,
            revisions: HashMap::new(),
            forgotten: HashSet::new(),
            branch: FIRST_BRANCH.into(),
            branches: [(FIRST_BRANCH.into(), 0)].into(),
            marks: BTreeMap::new(),
            settings: Value::Null,
            undo: Vec::new(),
            redo: Vec::new(),
            current: (0, Vec::new()),
        }
    }

    /// How many changes have been made, counting the start and each undo.
    pub fn operations(&self) -> usize {
        self.operations
    }

    pub(super) fn last_text(&self) -> TextId {
        self.last_text
    }

    /// The current branch. The first is `main`.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    pub(crate) fn settings(&self) -> &Value {
        &self.settings
    }

    pub(super) fn head(&self) -> Head {
        self.current.0
    }

    /// The current branch's turns.
    pub fn transcript(&self) -> Transcript<'_> {
        self.transcript_at(self.head())
    }

    /// The names of the branches, in order.
    pub fn branches(&self) -> impl Iterator<Item = &str> {
        self.branches.keys().map(String::as_str)
    }

    /// The names of the marks, in order.
    pub fn marks(&self) -> impl Iterator<Item = &str> {
        self.marks.keys().map(String::as_str)
    }

    /// Every branch, then every mark.
    pub fn versions(&self) -> impl Iterator<Item = Version<'_>> {
        self.named_heads().map(|(name, &head)| self.version_at(name, head))
    }

    /// The branch or mark of this name.
    pub fn version(&self, name: &str) -> Result<Version<'_>> {
        let head = self.resolve(name)?;
        let (name, _) = self.named_heads().find(|&(known, _)| known == name).expect("the name was resolved");
        Ok(self.version_at(name, head))
    }

    fn named_heads(&self) -> impl Iterator<Item = (&String, &Head)> {
        self.branches.iter().chain(&self.marks)
    }

    fn version_at<'a>(&'a self, name: &'a str, head: Head) -> Version<'a> {
        Version { name, is_mark: self.marks.contains_key(name), transcript: self.transcript_at(head) }
    }

    pub(super) fn resolve(&self, name: &str) -> Result<Head> {
        let head = self.branches.get(name).or(self.marks.get(name));
        head.copied().ok_or_else(|| Named::Version.missing(name, self.branches().chain(self.marks())))
    }

    /// How many turns have been destroyed.
    pub(crate) fn forgotten(&self) -> usize {
        self.forgotten.len()
    }

    /// Every head that a name has now, or would have after some undos or redos.
    pub(super) fn heads(&self) -> impl Iterator<Item = Head> {
        let stacked =
            self.undo.iter().chain(&self.redo).flat_map(|step| &step.changes).filter_map(|change| match change {
                Change::Branch { head, .. } | Change::Mark { head, .. } => *head,
                _ => None,
            });
        self.branches.values().chain(self.marks.values()).copied().chain(stacked)
    }

    /// What an undo would take back.
    pub fn next_undo(&self) -> Option<Action> {
        self.next_action(&self.undo)
    }

    /// What a redo would make again.
    pub fn next_redo(&self) -> Option<Action> {
        self.next_action(&self.redo)
    }

    fn next_action(&self, steps: &[Step]) -> Option<Action> {
        steps.iter().rev().find(|step| !self.is_void(step)).map(|step| step.action)
    }

    /// Whether an operation did nothing but make a version of one turn, which is now forgotten.
    pub(super) fn is_void(&self, step: &Step) -> bool {
        let inserted = self
            .revisions
            .get(&step.number)
            .filter(|_| step.changes.len() == 1)
            .map(|(revision, _)| &revision.insert[..]);
        matches!(inserted, Some([turn]) if self.forgotten.contains(&turn.lineage))
    }

    pub(super) fn system_at(&self, head: Head) -> Option<TextId> {
        self.revisions.get(&head)?.0.system
    }

    /// The turns that aren't forgotten, each with its place among all.
    pub(super) fn visible(&self, head: Head) -> Vec<(usize, TurnIds)> {
        self.turns_at(head)
            .into_iter()
            .enumerate()
            .filter(|(_, turn)| !self.forgotten.contains(&turn.lineage))
            .collect()
    }

    pub(super) fn len_at(&self, head: Head) -> usize {
        self.revisions.get(&head).map_or(0, |&(_, len)| len)
    }

    fn transcript_at(&self, head: Head) -> Transcript<'_> {
        let text = |id: Option<TextId>| id.map(|id| &self.texts[&id]);
        let exchange = |(_, turn): (usize, TurnIds)| Turn {
            question: text(turn.question).map(|text| text.content.as_str()),
            reply: text(turn.reply).map(|text| text.content.as_str()),
            reasoning: text(turn.reply).and_then(|text| text.reasoning.as_deref()),
            seed: text(turn.reply).and_then(|text| text.seed),
        };
        Transcript {
            system: text(self.system_at(head)).map(|text| text.content.as_str()),
            turns: self.visible(head).into_iter().map(exchange).collect(),
        }
    }

    pub(super) fn turns_at(&self, mut head: Head) -> Vec<TurnIds> {
        let mut splices = Vec::new();
        while let Some((revision, _)) = self.revisions.get(&head).filter(|_| head != self.current.0) {
            splices.push(revision);
            head = revision.base;
        }
        let mut turns = if head == self.current.0 { self.current.1.clone() } else { Vec::new() };
        for revision in splices.into_iter().rev() {
            turns.splice(revision.at..revision.at + revision.remove, revision.insert.iter().copied());
        }
        turns
    }

    pub(super) fn is_name(&self, name: &str) -> bool {
        self.branches.contains_key(name) || self.marks.contains_key(name)
    }

    /// Refuses a range that is reversed or reaches past the turns.
    pub fn check_range(&self, turns: RangeInclusive<usize>) -> Result<()> {
        select(self, turns).map(drop)
    }
}

pub(super) fn select(history: &History, numbers: RangeInclusive<usize>) -> Result<Vec<(usize, TurnIds)>> {
    let (mut turns, (first, last)) = (history.visible(history.head()), numbers.into_inner());
    ensure!(!turns.is_empty(), error!(Request, "there are no turns yet").with_hint("send a message first"));
    ensure!(
        first <= last,
        error!(Request, "the range {first}-{last} is reversed").with_hint(format!("write {last}-{first}"))
    );
    let outside = if first == 0 { first } else { last };
    ensure!(
        first >= 1 && last <= turns.len(),
        error!(Request, "there is no turn {outside}").with_hint(format!("the turns are 1 to {}", turns.len()))
    );
    Ok(turns.drain(first - 1..last).collect())
}
