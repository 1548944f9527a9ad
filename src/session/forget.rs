//! Forgetting for good: what can be asked for, what that comes to, and the operation that does it.

use super::core::Session;
use super::gone::Gone;
use super::history::History;
use super::log::{Action, Operation, TextId};
use super::store::{Line, PurgeId, Reader, Text};
use super::transcript::Transcript;
use crate::error::Result;
use crate::message::{Message, Role};
use std::ops::RangeInclusive;

/// What to destroy in a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Forget {
    /// These turns of the current branch, in all their versions, on every branch.
    Turns(RangeInclusive<usize>),
    /// Every version of a turn, every system prompt and every typed line that holds exactly this text, in view or not.
    Text(String),
    /// Whatever no branch or mark shows now: what was erased, undone, dropped or edited away, and typed commands.
    Hidden,
    /// The system prompt and its earlier versions. One that another branch has set for itself stays.
    System,
}

/// What a forgetting takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The messages that some branch or mark shows, oldest first.
    pub shown: Vec<Message>,
    /// The others.
    pub hidden: Vec<Message>,
    /// How many typed lines.
    pub typed_lines: usize,
}

impl Loss {
    /// Whether it takes nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A request whose turns have been looked up, so that another process can't change what their numbers mean.
enum Target<'a> {
    Lineages(Vec<TextId>),
    Text(&'a str),
    Hidden,
    System,
}

/// All that must go for a target.
struct Doom {
    gone: Gone,
    lines: Vec<Line>,
}

impl Session {
    /// This leaves a purge to finish, of the session's K/V files and of `others`. It does so even if it takes nothing,
    /// since a question that got no reply has K/V and no text.
    pub fn forget(&mut self, what: &Forget, others: &str) -> Result<(Loss, PurgeId)> {
        let target = self.history().target(what)?;
        let owner = self.summary().owner;
        let mut outcome = None;
        self.commit(|history, writer| {
            let doom = history.doom(&target, writer)?;
            for (id, _) in history.texts_in(&doom.gone) {
                writer.destroy_text(id)?;
            }
            if doom.gone.count() > 0 {
                writer.destroy_logits_hashes()?;
            }
            for line in &doom.lines {
                writer.destroy_line(line)?;
            }
            outcome = Some((history.loss(&doom), writer.order_purge(owner, others)?));
            Ok(Operation {
                forgotten: doom.gone.lineages.into_iter().collect(),
                destroyed: doom.gone.texts.into_iter().collect(),
                ..Operation::new(Action::Forget, Vec::new())
            })
        })?;
        Ok(outcome.expect("the commit has made it"))
    }

    pub fn loss(&self, what: &Forget) -> Result<Loss> {
        let history = self.history();
        let target = history.target(what)?;
        let doom = self.store().read(self.summary().id, |reader| history.doom(&target, reader))?;
        Ok(history.loss(&doom))
    }
}

impl History {
    /// What would be left of the current branch.
    pub(crate) fn transcript_without(&self, what: &Forget) -> Result<Transcript<'_>> {
        let gone = self.gone_with(&self.target(what)?);
        let system = self.system_at(self.head()).filter(|id| !gone.texts.contains(id));
        let turns = self.visible_at(self.head()).into_iter().filter(|placed| !gone.has_turn(&placed.turn));
        Ok(Transcript {
            system: system.map(|id| self.texts[&id].content.as_str()),
            turns: turns.map(|placed| self.read_turn(placed.turn)).collect(),
        })
    }

    fn target<'a>(&self, what: &'a Forget) -> Result<Target<'a>> {
        Ok(match what {
            Forget::Turns(turns) => {
                Target::Lineages(self.select(turns.clone())?.iter().map(|placed| placed.turn.lineage).collect())
            }
            Forget::Text(text) => {
                ensure!(!text.trim().is_empty(), error!(Setting, "give the text to forget"));
                Target::Text(text)
            }
            Forget::Hidden => Target::Hidden,
            Forget::System => Target::System,
        })
    }

    fn gone_with(&self, target: &Target) -> Gone {
        match target {
            Target::Lineages(chosen) => self.doom_turns(chosen),
            Target::Text(needle) => self.doom_holders(needle),
            Target::Hidden => self.doom_hidden(),
            Target::System => self.doom_system(),
        }
    }

    fn doom(&self, target: &Target, reader: &Reader) -> Result<Doom> {
        let gone = self.gone_with(target);
        let lost: Vec<&str> = self.texts_in(&gone).flat_map(|(_, text)| text.contents()).map(str::trim).collect();
        let shown = self.shown_texts();
        let is_shown = |line: &Line| shown.iter().any(|id| self.texts[id].content.contains(line.text.trim()));
        let mut lines = reader.lines()?;
        lines.retain(|line| {
            let is_named = match target {
                Target::Text(needle) => line.text.contains(needle),
                Target::Hidden => line.is_own && !is_shown(line),
                Target::Lineages(_) | Target::System => false,
            };
            is_named || lost.iter().any(|text| led_to(line, text))
        });
        Ok(Doom { gone, lines })
    }

    fn texts_in<'a>(&'a self, gone: &Gone) -> impl Iterator<Item = (TextId, &'a Text)> {
        self.texts.iter().map(|(&id, text)| (id, text)).filter(|(id, text)| gone.has_text(*id, text.lineage))
    }

    fn loss(&self, doom: &Doom) -> Loss {
        let shown = self.shown_texts();
        let roles = self.roles();
        let mut loss = Loss { typed_lines: doom.lines.len(), ..Loss::default() };
        for (id, text) in self.texts_in(&doom.gone) {
            let role = roles.get(&id).copied().unwrap_or(Role::User);
            let message = Message { reasoning: text.reasoning.clone(), ..Message::new(role, &text.content) };
            let list = if shown.contains(&id) { &mut loss.shown } else { &mut loss.hidden };
            list.extend_from_slice(&text.tool_use);
            list.extend((!text.is_open).then_some(message));
        }
        // Each version of a turn has its own copy of the calls and results so far.
        let mut listed = loss.shown.clone();
        loss.hidden.retain(|message| {
            let is_copy = message.is_tool_use() && listed.contains(message);
            listed.extend(message.is_tool_use().then(|| message.clone()));
            !is_copy
        });
        loss
    }
}

/// The session's own line may hold the text or be part of it. Another session's must be the text.
fn led_to(line: &Line, text: &str) -> bool {
    let overlaps = || line.text.contains(text) || text.contains(&line.text);
    !text.is_empty() && (line.text == text || (line.is_own && overlaps()))
}
