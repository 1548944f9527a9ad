//! Making one reply for a chat: what the model sees, running it, and what is kept of it.

use super::footing::Footing;
use super::miss::{LastTurn, Miss};
use super::state::Chat;
use super::window::View;
use crate::cache::common_len;
use crate::error::Result;
use crate::message::Message;
use crate::runtime::instance::Runtime;
use crate::runtime::reply::{Event, Reply};
use crate::runtime::settings::Settings;
use crate::session::{Answer, Transcript};
use crate::step::Token;
use crate::tool::ToolChoice;
use std::ops::ControlFlow;

/// How much of what a prompt shares with the last goes before the part that was rolled back, for drafts to match on.
const DRAFT_LEAD_TOKENS: usize = 8;

/// The model's next message in a turn.
#[derive(Clone)]
pub struct Task {
    /// The calls and results that it follows.
    pub tool_use: Vec<Message>,
    pub settings: Settings,
    /// The tokens that it begins with.
    pub kept: Vec<Token>,
}

impl Task {
    pub fn new(tool_use: Vec<Message>, mut settings: Settings) -> Self {
        // Otherwise no turn could ever end.
        if !tool_use.is_empty() && settings.tool_choice.forces_a_call() {
            settings.tool_choice = ToolChoice::Auto;
        }
        Self { tool_use, settings, kept: Vec::new() }
    }

    /// All that the turn has after its question, once `reply` is made.
    pub fn answered(&self, runtime: &Runtime, reply: &Reply) -> Answer {
        let messages = [&self.tool_use[..], &[reply.message()]].concat();
        Answer::new(messages, Some(reply.seed)).made(runtime.making(&self.settings, &self.kept, reply))
    }
}

impl Chat {
    /// Another last message in an existing turn. Calls that have all their results are kept, with those.
    pub(super) fn task_again(&self, turn: usize, settings: Settings) -> Task {
        Task::new(self.history().transcript().turns[turn - 1].settled_tool_use().into(), settings)
    }

    /// The current branch up to where a task in an existing turn begins. `newer` is for the turns just before that.
    pub(super) fn lead_up<'a>(&'a self, turn: usize, newer: &'a [Answer], task: &'a Task) -> Transcript<'a> {
        let mut transcript = self.history().transcript();
        let old = transcript.turns[turn - 1];
        transcript.turns.truncate(turn - 1);
        for (earlier, answer) in transcript.turns.iter_mut().rev().zip(newer.iter().rev()) {
            *earlier = answer.to(earlier.question);
        }
        transcript.turns.push(old.reopened(&task.tool_use));
        transcript
    }

    /// What the model sees of that.
    pub(super) fn view_for(&self, turn: usize, newer: &[Answer], task: &Task) -> Result<View> {
        self.counts.view_before(task.kept.len(), &self.runtime, &self.lead_up(turn, newer, task), &task.settings)
    }

    pub(super) fn answer_turn(
        &mut self,
        turn: usize,
        newer: &[Answer],
        task: Task,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<(Answer, Reply)> {
        let view = self.view_for(turn, newer, &task)?;
        self.answer(view, task, &self.old_reply(turn)?, on_event)
    }

    /// The tokens of a turn's reply, which another may resemble.
    pub(super) fn old_reply(&self, turn: usize) -> Result<Vec<Token>> {
        self.runtime.tokenize(self.history().transcript().turns[turn - 1].reply.unwrap_or_default())
    }

    pub(super) fn answer(
        &mut self,
        view: View,
        task: Task,
        old_reply: &[Token],
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<(Answer, Reply)> {
        self.session.check_present()?;
        let prompt = self.on_held_kv(view.prompt);
        let mut tokens = prompt.tokens.clone();
        tokens.ids.extend(&task.kept);
        let parted = common_len(&self.previous, &tokens.ids);
        let rolled_back = &self.previous[parted.saturating_sub(DRAFT_LEAD_TOKENS)..];
        let mut request = self.request(prompt, &task.settings);
        request.inner.draft_sources = [rolled_back, old_reply].concat();
        request.inner.kept.clone_from(&task.kept);
        let mut handle = self.runtime.submit(request)?;
        self.has_asked = true;

        let reply = Reply { dropped_turns: view.dropped_turns, ..handle.watch(on_event)? };
        let miss = Miss::explain(&self.runtime, &self.footing.tokens().ids, &tokens.ids, &reply);
        self.last_turn = Some(LastTurn { miss, replaced_on: None, moved_to: None });
        tokens.ids.extend(&reply.token_ids);
        self.previous.clone_from(&tokens.ids);
        self.footing = Footing::new(tokens, handle.into_lease());
        Ok((task.answered(&self.runtime, &reply), reply))
    }
}
