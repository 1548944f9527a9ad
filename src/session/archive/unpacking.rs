//! From an archive to a new session. Each node is a version, made by an operation of its own.

use super::form::{Archive, Contents, Entry, Point};
use crate::error::Result;
use crate::session::answer::Answer;
use crate::session::core::Session;
use crate::session::history::FIRST_BRANCH;
use crate::session::log::{Action, Change, EMPTY_HEAD, Head, Operation, Revision, TextId, TurnIds};
use crate::session::making::{Birthplace, Making};
use crate::session::names::{IfTaken, Named};
use crate::session::setup::Setup;
use crate::session::store::{NewText, Store, Summary, Writer};
use serde_json::Value;
use std::collections::HashMap;

/// The texts that are stored so far.
#[derive(Default)]
struct Stored<'a> {
    lineages: HashMap<usize, TextId>,
    /// Takes share their question.
    questions: HashMap<(TextId, &'a str, usize), TextId>,
}

impl Session {
    /// Without a name, one is made up.
    pub fn restore(
        store: &Store,
        name: Option<&str>,
        setup: &Setup,
        settings: Value,
        Archive(contents): &Archive,
        if_taken: IfTaken,
    ) -> Result<Summary> {
        if let Some(name) = name {
            Named::Chat.check(name)?;
        }
        let name = store.create(name, setup, if_taken, |writer| {
            add_versions(writer, contents)?;
            if let Some(updated_ms) = contents.updated_ms {
                writer.backdate(updated_ms)?;
            }
            writer.append(head_of(contents.nodes.len()), &start(contents, settings))
        })?;
        store.get(&name)
    }
}

fn head_of(node: usize) -> Head {
    node + 1
}

fn add_versions(writer: &Writer, contents: &Contents) -> Result<()> {
    let depths = contents.depths();
    let mut stored = Stored::default();
    let mut turns = Vec::new();
    for entry in &contents.turns {
        let birthplace = entry.made_at.map(|node| {
            let place = depths[node] - 1;
            Birthplace { head: head_of(node), place, turns_before: place }
        });
        turns.push(stored.add(writer, entry, birthplace)?);
    }

    let mut systems = Vec::new();
    for (index, node) in contents.nodes.iter().enumerate() {
        let revision = match *node {
            Point::Root { .. } => {
                let system = node.system().map(|text| writer.add_text(NewText::plain(text))).transpose()?;
                Revision { system, ..Revision::same_turns_as(EMPTY_HEAD) }
            }
            Point::After { parent, turn } => Revision {
                base: head_of(parent),
                system: systems[parent],
                at: depths[parent],
                remove: 0,
                insert: vec![turns[turn]],
            },
        };
        systems.push(revision.system);
        writer.append(head_of(index), &Operation::version(revision))?;
    }
    Ok(())
}

fn start(contents: &Contents, settings: Value) -> Operation {
    let mut changes = vec![Change::Branch { name: FIRST_BRANCH.into(), head: None }];
    for (name, &node) in &contents.branches {
        changes.push(Change::Branch { name: name.clone(), head: Some(head_of(node)) });
    }
    for (name, &node) in &contents.marks {
        changes.push(Change::Mark { name: name.clone(), head: Some(head_of(node)) });
    }
    changes.extend([Change::Current(contents.current.clone()), Change::Settings(settings)]);
    Operation::new(Action::Start, changes)
}

impl<'a> Stored<'a> {
    fn add(&mut self, writer: &Writer, entry: &'a Entry, birthplace: Option<Birthplace>) -> Result<TurnIds> {
        let known = entry.lineage.and_then(|number| self.lineages.get(&number).copied());
        let add_question = |text| self.add_question(writer, known, text, entry.attached_bytes);
        let question = entry.question.as_deref().map(add_question).transpose()?;
        let add_answer = |answer: Answer| writer.add_text(answer.as_text(known.or(question), birthplace));
        let reply = answer_of(entry).map(add_answer).transpose()?;
        let lineage = known.or(question).or(reply).expect("a turn has a message");
        self.lineages.extend(entry.lineage.map(|number| (number, lineage)));
        Ok(TurnIds { lineage, question, reply })
    }

    fn add_question(
        &mut self,
        writer: &Writer,
        lineage: Option<TextId>,
        text: &'a str,
        attached_bytes: usize,
    ) -> Result<TextId> {
        if let Some(&id) = lineage.and_then(|lineage| self.questions.get(&(lineage, text, attached_bytes))) {
            return Ok(id);
        }
        let id = writer.add_text(NewText { lineage, attached_bytes, ..NewText::plain(text) })?;
        self.questions.insert((lineage.unwrap_or(id), text, attached_bytes), id);
        Ok(id)
    }
}

fn answer_of(entry: &Entry) -> Option<Answer> {
    let answer = (!entry.answer.is_empty()).then(|| Answer::new(entry.answer.clone(), entry.seed))?;
    let Some(origin) = &entry.origin else { return Some(answer) };
    let (unshown, logits_hash) = (entry.unshown.clone(), entry.logits_hash.clone());
    Some(answer.made(Making { origin: origin.to_string(), unshown, logits_hash }))
}
