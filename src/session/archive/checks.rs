//! Reading an archive from JSON. One that has passed here makes a sound session.

use super::form::{Archive, Contents, Entry, Point};
use crate::error::Result;
use crate::message::{Message, Role};
use crate::session::grouping::goes_on_in_the_turn;
use crate::session::names::Named;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashSet;

const FORMAT: &str = "retake";
/// It is raised when an older release could no longer read the file right.
const VERSION: u64 = 1;
/// Showing a chat's tree goes through every turn of every branch and mark.
const MOST_NAMED_TURNS: usize = 10_000_000;

#[derive(Serialize)]
struct Labelled<'a> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    contents: &'a Contents,
}

impl Archive {
    pub(crate) fn to_json(&self) -> String {
        let labelled = Labelled { format: FORMAT, version: VERSION, contents: &self.0 };
        serde_json::to_string(&labelled).expect("an archive is plain data")
    }

    /// Whether the JSON says that it is one.
    pub(crate) fn is_format_of(json: &Value) -> bool {
        json["format"] == FORMAT
    }

    pub(crate) fn from_json(json: &Value) -> Result<Self> {
        let version = json["version"].as_u64().filter(|&version| version > 0);
        let version = version.ok_or_else(|| damaged("it has no version"))?;
        ensure!(
            version <= VERSION,
            error!(Request, "it is from a newer release (version {version})").with_hint("upgrade retake")
        );
        let mut contents = Contents::deserialize(json).map_err(damaged)?;
        for (entry, index) in contents.turns.iter_mut().zip(0..) {
            entry.check().map_err(|fault| damaged(format_args!("turn {index} {fault}")))?;
        }
        contents.check_links().map_err(damaged)?;
        contents.check_names()?;
        contents.check_size()?;
        Ok(Self(contents))
    }
}

impl Contents {
    fn check_links(&self) -> Result<(), String> {
        for (index, node) in self.nodes.iter().enumerate() {
            if let Point::After { parent, turn } = *node {
                ensure!(parent < index, format!("node {index} doesn't come after its parent"));
                ensure!(turn < self.turns.len(), format!("node {index} has the turn {turn}, which is missing"));
            }
        }
        let used: HashSet<usize> = self.nodes.iter().filter_map(Point::turn).collect();
        for (index, entry) in self.turns.iter().enumerate() {
            ensure!(used.contains(&index), format!("no node has the turn {index}"));
            let has_a_turn = |node: usize| self.nodes.get(node).and_then(Point::turn).is_some();
            ensure!(entry.made_at.is_none_or(has_a_turn), format!("turn {index} was made at no turn's node"));
        }
        ensure!(self.named().all(|node| node < self.nodes.len()), "a branch or mark is at a missing node".to_owned());
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        for name in self.branches.keys().chain(self.marks.keys()) {
            Named::Version.check(name)?;
        }
        ensure!(self.branches.contains_key(&self.current), damaged("the current branch is missing"));
        ensure!(!self.marks.keys().any(|mark| self.branches.contains_key(mark)), damaged("a mark has a branch's name"));
        Ok(())
    }

    pub(super) fn check_size(&self) -> Result<()> {
        let depths = self.depths();
        ensure!(
            self.named().map(|node| depths[node]).sum::<usize>() <= MOST_NAMED_TURNS,
            error!(Request, "its branches and marks have over {MOST_NAMED_TURNS} turns between them")
                .with_hint("remove some")
        );
        Ok(())
    }
}

impl Entry {
    fn check(&mut self) -> Result<(), &'static str> {
        ensure!(self.question.is_some() || !self.answer.is_empty(), "is empty");
        let question = self.question.as_deref().unwrap_or_default();
        ensure!(question.is_char_boundary(self.attached_bytes), "has `attached_bytes` that don't fit its question");
        let is_one_answer = self.answer.first().is_none_or(|first| first.role == Role::Assistant)
            && self.answer.windows(2).all(|pair| goes_on_in_the_turn(&pair[0], &pair[1]));
        ensure!(is_one_answer, "has an answer that is more than calls, results and then a reply");
        Message::pair_results(&mut self.answer).map_err(|_| "has a result for no call")
    }
}

fn damaged(fault: impl std::fmt::Display) -> crate::error::Error {
    error!(Request, "it is damaged: {fault}").with_hint("export the chat again")
}
