//! An archive of lists of messages, which share their turns for as long as those are the same.

use super::form::{Archive, Contents, Entry, Point};
use crate::error::Result;
use crate::message::Message;
use crate::session::grouping::{Exchange, group};
use crate::session::history::FIRST_BRANCH;
use crate::session::names::all_free;
use std::collections::HashMap;

#[derive(Default)]
struct Growing {
    contents: Contents,
    /// Each node's children, and under `None` the roots.
    children: HashMap<Option<usize>, Vec<usize>>,
}

impl Archive {
    /// The branches come oldest first, and the one at index `current` is the main one. Of the others, one that adds
    /// nothing is left out.
    pub(crate) fn of_branches(
        name: Option<String>,
        branches: impl IntoIterator<Item = Vec<Message>>,
        current: usize,
    ) -> Result<Self> {
        let mut growing = Growing::default();
        let mut ends = branches.into_iter().map(|branch| growing.add_branch(branch)).collect::<Result<Vec<_>>>()?;
        let main = ends.remove(current);
        ends.retain(|&end| end != main && !growing.children.contains_key(&Some(end)));
        ends.sort_unstable();
        ends.dedup();
        let branches = all_free("take", |_| false).zip(ends).chain([(FIRST_BRANCH.into(), main)]).collect();
        let contents = Contents { name, current: FIRST_BRANCH.into(), branches, ..growing.contents };
        contents.check_size()?;
        Ok(Self(contents))
    }

    /// Says how much of a question's start is files.
    pub(crate) fn note_files(&mut self, question: &str, attached_bytes: usize) {
        for turn in self.0.turns.iter_mut().filter(|turn| turn.question.as_deref() == Some(question)) {
            turn.attached_bytes = question.floor_char_boundary(attached_bytes);
        }
    }
}

impl Growing {
    /// Returns the node that it ends at.
    fn add_branch(&mut self, messages: Vec<Message>) -> Result<usize> {
        let mut messages = Message::without_names(messages);
        Message::pair_results(&mut messages)?;
        let grouped = group(&messages)?;
        let mut node = self.add_root(grouped.system.map(|message| message.content.as_str()));
        for exchange in &grouped.turns {
            node = self.add_child(node, exchange);
        }
        Ok(node)
    }

    fn add_root(&mut self, system: Option<&str>) -> usize {
        let known = self.children_of(None).iter().copied().find(|&root| self.contents.nodes[root].system() == system);
        known.unwrap_or_else(|| self.add_node(None, Point::Root { system: system.map(Into::into) }))
    }

    /// Turns in one place are edits or retries of each other, so they have one lineage.
    fn add_child(&mut self, parent: usize, exchange: &Exchange) -> usize {
        let question = exchange.question.map(|message| message.content.as_str());
        let is_it = |&child: &usize| {
            let entry = self.contents.nodes[child].turn().map(|turn| &self.contents.turns[turn]);
            entry.is_some_and(|entry| entry.question.as_deref() == question && entry.answer == exchange.answer)
        };
        if let Some(known) = self.children_of(Some(parent)).iter().copied().find(is_it) {
            return known;
        }
        let turn = self.contents.turns.len();
        self.contents.turns.push(Entry {
            lineage: Some(parent),
            question: question.map(Into::into),
            answer: exchange.answer.into(),
            ..Entry::default()
        });
        self.add_node(Some(parent), Point::After { parent, turn })
    }

    fn children_of(&self, parent: Option<usize>) -> &[usize] {
        self.children.get(&parent).map_or(&[], Vec::as_slice)
    }

    fn add_node(&mut self, parent: Option<usize>, node: Point) -> usize {
        let index = self.contents.nodes.len();
        self.contents.nodes.push(node);
        self.children.entry(parent).or_default().push(index);
        index
    }
}
