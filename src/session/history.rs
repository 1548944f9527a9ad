//! A session's state, from replaying its log: versions, the names for them, and what can be undone.

use super::log::{Action, Change, Head, Operation, Revision, TextId, TurnIds};
use super::store::Text;
use super::transcript::{Transcript, Turn, Version};
use crate::error::{Result, Setting, suggestion};

use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};

pub const FIRST_BRANCH: &str = "main";

/// All that a chat holds: its branches and marks, and what can be undone.
pub struct History {
    pub(super) texts: BTreeMap<TextId, Text>,
    last_text: TextId,
    operations: usize,
    /// Each with its count of turns.
    pub(super) revisions: HashMap<Head, (Revision, usize)>,
    pub(super) forgotten: HashSet<TextId>,
    pub(super) branch: String,
    pub(super) branches: BTreeMap<String, Head>,
    pub(super) marks: BTreeMap<String, Head>,
    settings: Value,
    undo: Vec<Step>,
    redo: Vec<Step>,
    /// The current branch's head and its turns, forgotten ones included.
    current: (Head, Vec<TurnIds>),
}

/// The changes that take an operation back, or make it again.
struct Step {
    number: usize,
    action: Action,
    changes: Vec<Change>,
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
        self.branches.get(name).or(self.marks.get(name)).copied().ok_or_else(|| {
            let listed = || phrase![Setting::ListVersions, " shows them"];
            let hint = suggestion(name, self.branches().chain(self.marks())).map_or_else(listed, Into::into);
            error!(Request, "there is no branch or mark `{name}`").with_hint(hint)
        })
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
    fn is_void(&self, step: &Step) -> bool {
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

    /// Replays more of the log. An error says what in it makes no sense.
    pub(super) fn extend(
        &mut self,
        texts: Vec<(TextId, Text)>,
        operations: Vec<Operation>,
    ) -> Result<(), &'static str> {
        self.last_text = texts.last().map_or(self.last_text, |&(id, _)| id);
        self.texts.extend(texts);
        let (first, forgotten) = (self.operations + 1, self.forgotten.len());
        operations.into_iter().try_for_each(|operation| self.apply(operation))?;
        if self.forgotten.len() > forgotten {
            self.texts.retain(|_, text| !self.forgotten.contains(&text.lineage));
        }
        for (revision, _) in (first..=self.operations).filter_map(|number| self.revisions.get(&number)) {
            let turns = revision.insert.iter().filter(|turn| !self.forgotten.contains(&turn.lineage));
            if !turns
                .flat_map(|turn| [turn.question, turn.reply])
                .chain([revision.system])
                .flatten()
                .all(|id| self.texts.contains_key(&id))
            {
                return Err("a message is missing");
            }
        }
        let head = *self.branches.get(&self.branch).ok_or("the current branch is missing")?;
        self.current = (head, self.turns_at(head));
        Ok(())
    }

    fn apply(&mut self, operation: Operation) -> Result<(), &'static str> {
        self.operations += 1;
        if let Some(revision) = operation.revision {
            let kept = self
                .len_at(revision.base)
                .checked_sub(revision.remove)
                .filter(|&kept| revision.at <= kept && revision.base < self.operations);
            let len = kept.ok_or("a change is out of range")? + revision.insert.len();
            self.revisions.insert(self.operations, (revision, len));
        }
        self.forgotten.extend(operation.forgotten);
        let step = self.invert(Step { number: self.operations, action: operation.action, changes: operation.changes });
        match operation.action {
            Action::Start | Action::Reopen | Action::Forget => {}
            Action::Undo | Action::Redo => loop {
                let undoing = operation.action == Action::Undo;
                let step =
                    (if undoing { self.undo.pop() } else { self.redo.pop() }).ok_or("an undo has nothing to act on")?;
                let (void, step) = (self.is_void(&step), self.invert(step));
                if undoing {
                    self.redo.push(step)
                } else {
                    self.undo.push(step)
                }
                if !void {
                    break;
                }
            },
            _ => {
                self.undo.push(step);
                self.redo.clear();
            }
        }
        Ok(())
    }

    /// Makes a step's changes, and returns the step that reverses them.
    fn invert(&mut self, step: Step) -> Step {
        let swap = |names: &mut BTreeMap<String, Head>, name: &String, head| match head {
            Some(head) => names.insert(name.clone(), head),
            None => names.remove(name),
        };
        let make = |change| match change {
            Change::Branch { name, head } => Change::Branch { head: swap(&mut self.branches, &name, head), name },
            Change::Mark { name, head } => Change::Mark { head: swap(&mut self.marks, &name, head), name },
            Change::Current(name) => Change::Current(std::mem::replace(&mut self.branch, name)),
            Change::Settings(settings) => Change::Settings(std::mem::replace(&mut self.settings, settings)),
        };
        let mut changes: Vec<Change> = step.changes.into_iter().map(make).collect();
        changes.reverse();
        Step { changes, ..step }
    }
}
