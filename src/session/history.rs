//! A session's state, from replaying its log: versions, the names for them, and what can be undone.

use super::gone::Gone;
use super::log::{Action, Change, EMPTY_HEAD, Head, Revision, TextId, TurnIds};
use super::names::Named;
use super::store::Text;
use super::transcript::{Transcript, Turn, Version};
use crate::error::Result;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

pub const FIRST_BRANCH: &str = "main";

/// All that a chat holds: its branches and marks, and what can be undone.
pub struct History {
    pub(super) texts: BTreeMap<TextId, Text>,
    pub(super) last_text: TextId,
    pub(super) operations: usize,
    pub(super) revisions: HashMap<Head, CountedRevision>,
    pub(super) gone: Gone,
    pub(super) branch: String,
    pub(super) branches: BTreeMap<String, Head>,
    pub(super) marks: BTreeMap<String, Head>,
    pub(super) settings: Value,
    pub(super) undo: Vec<Reversal>,
    pub(super) redo: Vec<Reversal>,
    pub(super) current: Current,
}

pub(super) struct CountedRevision {
    pub revision: Revision,
    /// The turns of the version that it makes, forgotten ones included.
    pub turn_count: usize,
}

/// The changes that take an operation back, or make it again.
pub(super) struct Reversal {
    /// The operation's number.
    pub number: usize,
    pub action: Action,
    pub changes: Vec<Change>,
}

/// The current branch's version, which is kept whole so that reading it needs no splicing.
pub(super) struct Current {
    pub head: Head,
    /// Forgotten turns too.
    pub turns: Vec<TurnIds>,
}

/// A turn that isn't forgotten, with its place among all the turns of its version.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub place: usize,
    pub turn: TurnIds,
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            texts: BTreeMap::new(),
            last_text: 0,
            operations: 0,
            revisions: HashMap::new(),
            gone: Gone::default(),
            branch: FIRST_BRANCH.into(),
            branches: [(FIRST_BRANCH.into(), EMPTY_HEAD)].into(),
            marks: BTreeMap::new(),
            settings: Value::Null,
            undo: Vec::new(),
            redo: Vec::new(),
            current: Current { head: EMPTY_HEAD, turns: Vec::new() },
        }
    }

    /// How many changes have been made, counting the start and each undo.
    pub fn operations(&self) -> usize {
        self.operations
    }

    /// The number that the next operation will have.
    pub(super) fn next_number(&self) -> usize {
        self.operations + 1
    }

    /// The current branch. The first is `main`.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    pub(crate) fn settings(&self) -> &Value {
        &self.settings
    }

    pub(super) fn head(&self) -> Head {
        self.current.head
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

    pub(super) fn is_name(&self, name: &str) -> bool {
        self.branches.contains_key(name) || self.marks.contains_key(name)
    }

    pub(super) fn named_heads(&self) -> impl Iterator<Item = (&String, &Head)> {
        self.branches.iter().chain(&self.marks)
    }

    fn version_at<'a>(&'a self, name: &'a str, head: Head) -> Version<'a> {
        Version { name, is_mark: self.marks.contains_key(name), transcript: self.transcript_at(head) }
    }

    pub(super) fn resolve(&self, name: &str) -> Result<Head> {
        let head = self.branches.get(name).or(self.marks.get(name));
        head.copied().ok_or_else(|| Named::Version.missing(name, self.branches().chain(self.marks())))
    }

    /// A count that grows whenever something is destroyed.
    pub(crate) fn forgotten(&self) -> usize {
        self.gone.count()
    }

    /// Every head that a name has now, or would have after some undos or redos.
    pub(super) fn heads(&self) -> impl Iterator<Item = Head> {
        let changes = self.undo.iter().chain(&self.redo).flat_map(|reversal| &reversal.changes);
        let stacked = changes.filter_map(|change| match change {
            Change::Branch { head, .. } | Change::Mark { head, .. } => *head,
            Change::Current(_) | Change::Settings(_) | Change::Name { .. } | Change::Setup { .. } => None,
        });
        self.named_heads().map(|(_, &head)| head).chain(stacked)
    }

    pub(super) fn is_forgotten(&self, turn: &TurnIds) -> bool {
        self.gone.has_turn(turn)
    }

    /// What the operation of this number made, if it made a version.
    pub(super) fn revision(&self, head: Head) -> Option<&Revision> {
        self.revisions.get(&head).map(|counted| &counted.revision)
    }

    pub(super) fn system_at(&self, head: Head) -> Option<TextId> {
        self.revision(head)?.system.filter(|id| !self.gone.texts.contains(id))
    }

    pub(super) fn system_text(&self, head: Head) -> Option<&str> {
        self.system_at(head).map(|id| self.texts[&id].content.as_str())
    }

    /// How many turns a version has, forgotten ones included.
    pub(super) fn len_at(&self, head: Head) -> usize {
        self.revisions.get(&head).map_or(0, |counted| counted.turn_count)
    }

    /// A version's turns, forgotten ones included.
    pub(super) fn turns_at(&self, mut head: Head) -> Vec<TurnIds> {
        let mut splices = Vec::new();
        while head != self.current.head
            && let Some(revision) = self.revision(head)
        {
            splices.push(revision);
            head = revision.base;
        }
        let mut turns = if head == self.current.head { self.current.turns.clone() } else { Vec::new() };
        for revision in splices.into_iter().rev() {
            turns.splice(revision.at..revision.at + revision.remove, revision.insert.iter().copied());
        }
        turns
    }

    pub(super) fn visible_at(&self, head: Head) -> Vec<Placed> {
        let all = self.turns_at(head).into_iter().enumerate().map(|(place, turn)| Placed { place, turn });
        all.filter(|placed| !self.is_forgotten(&placed.turn)).collect()
    }

    fn transcript_at(&self, head: Head) -> Transcript<'_> {
        Transcript {
            system: self.system_text(head),
            turns: self.visible_at(head).into_iter().map(|placed| self.read_turn(placed.turn)).collect(),
        }
    }

    pub(super) fn read_turn(&self, ids: TurnIds) -> Turn<'_> {
        let question = ids.question.map(|id| &self.texts[&id]);
        let reply = ids.reply.map(|id| &self.texts[&id]);
        Turn {
            question: question.map(|text| text.content.as_str()),
            tool_use: reply.map_or(&[], |text| &text.tool_use),
            reply: reply.filter(|text| !text.is_open).map(|text| text.content.as_str()),
            reasoning: reply.and_then(|text| text.reasoning.as_deref()),
            seed: reply.and_then(|text| text.seed),
            attached_bytes: question.map_or(0, |text| text.attached_bytes),
            making: reply.and_then(|text| text.making.as_ref()),
        }
    }

    /// Refuses a range that is reversed or reaches past the turns.
    pub fn check_range(&self, turns: RangeInclusive<usize>) -> Result<()> {
        self.select(turns)?;
        Ok(())
    }

    /// The current branch's turns of these numbers, which count from 1. There is at least one.
    pub(super) fn select(&self, numbers: RangeInclusive<usize>) -> Result<Vec<Placed>> {
        let turns = self.visible_at(self.head());
        let (first, last) = numbers.into_inner();
        ensure!(!turns.is_empty(), error!(Request, "there are no turns yet").with_hint("send a message first"));
        ensure!(
            first <= last,
            error!(Request, "the range {first}-{last} is reversed").with_hint(format!("write {last}-{first}"))
        );
        let no_turn = |number: usize| {
            error!(Request, "there is no turn {number}").with_hint(format!("the turns are 1 to {}", turns.len()))
        };
        ensure!(first >= 1, no_turn(first));
        ensure!(last <= turns.len(), no_turn(last));
        Ok(turns[first - 1..last].to_vec())
    }
}
