//! An archive's parts. They are also its file, which `docs/chat-files.md` describes, so fields may only be added.

use crate::message::Message;
use crate::session::setup::Setup;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashSet};

/// A whole chat, apart from any store: its branches, marks, takes and settings, and how each reply was made. What
/// can be undone isn't part of it.
///
/// [`Chats::export`](crate::Chats::export) makes one, [`Chats::restore`](crate::Chats::restore) makes a chat of one, and
/// [`wire`](crate::wire) writes and reads their files.
#[derive(Clone, Debug, PartialEq)]
pub struct Archive(pub(crate) Contents);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub name: Option<String>,
    pub model: Option<Setup>,
    #[serde(default)]
    pub settings: Map<String, Value>,
    pub current: String,
    /// Each name's node.
    pub branches: BTreeMap<String, usize>,
    #[serde(default)]
    pub marks: BTreeMap<String, usize>,
    /// A parent comes before its children.
    pub nodes: Vec<Point>,
    /// Oldest first. Several nodes may have one turn, each after other turns.
    pub turns: Vec<Entry>,
    /// Another program's chat keeps its date, which is often all that there is to find it by.
    #[serde(skip)]
    pub updated_ms: Option<i64>,
}

/// A node of the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a node must have `parent` and `turn`, or else `system`")]
pub enum Point {
    After {
        parent: usize,
        turn: usize,
    },
    Root {
        /// It may be null, but not missing, or any object would be a root.
        #[serde(deserialize_with = "Option::deserialize")]
        system: Option<String>,
    },
}

/// A turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// The same for all edits and retries of a turn, which are forgotten together. Without one, it is on its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<usize>,
    pub question: Option<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub attached_bytes: usize,
    pub answer: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logits_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unshown: Option<String>,
    /// The node that the reply was made in, which no branch or mark need show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_at: Option<usize>,
}

impl Archive {
    /// The name of the chat that it was made of, or the title of another program's.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// How many branches it has.
    pub fn branches(&self) -> usize {
        self.0.branches.len()
    }

    /// How many messages it has, counting once what its branches share.
    pub fn messages(&self) -> usize {
        let in_turns = self.0.turns.iter().map(|turn| usize::from(turn.question.is_some()) + turn.answer.len());
        in_turns.sum::<usize>() + self.0.nodes.iter().filter(|node| node.system().is_some()).count()
    }

    /// How many of its turns and system prompts no branch or mark shows. They were erased or edited after a reply
    /// saw them, and are there so that it can be made again.
    pub fn hidden(&self) -> usize {
        let Contents { nodes, turns, .. } = &self.0;
        let is_shown = self.0.reached_from(self.0.named());
        let marked = || nodes.iter().zip(&is_shown);
        let shown_turns: HashSet<usize> = marked().filter(|(_, shown)| **shown).filter_map(|(n, _)| n.turn()).collect();
        let hidden_systems = marked().filter(|(node, shown)| !**shown && node.system().is_some());
        turns.len() - shown_turns.len() + hidden_systems.count()
    }

    /// Gives all of its branches and marks this system prompt. Its replies can then no longer be made again.
    pub fn set_system(&mut self, text: &str) {
        for node in &mut self.0.nodes {
            if let Point::Root { system } = node {
                *system = Some(text.into());
            }
        }
        for turn in &mut self.0.turns {
            turn.made_at = None;
        }
    }
}

impl Contents {
    /// The nodes that the branches and the marks are at.
    pub fn named(&self) -> impl Iterator<Item = usize> {
        self.branches.values().chain(self.marks.values()).copied()
    }

    /// For each node, whether it is on the way to one of `ends`.
    pub fn reached_from(&self, ends: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut is_reached = vec![false; self.nodes.len()];
        for end in ends {
            is_reached[end] = true;
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Point::After { parent, .. } = *node {
                is_reached[parent] |= is_reached[index];
            }
        }
        is_reached
    }

    /// For each node, how many turns lead to it.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths: Vec<usize> = Vec::new();
        for node in &self.nodes {
            depths.push(match *node {
                Point::After { parent, .. } => depths[parent] + 1,
                Point::Root { .. } => 0,
            });
        }
        depths
    }
}

impl Point {
    pub fn turn(&self) -> Option<usize> {
        match *self {
            Self::After { turn, .. } => Some(turn),
            Self::Root { .. } => None,
        }
    }

    pub fn system(&self) -> Option<&str> {
        match self {
            Self::After { .. } => None,
            Self::Root { system } => system.as_deref(),
        }
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
