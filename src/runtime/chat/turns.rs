//! Getting replies: to a new question, again for an old one, and ahead of time for whatever comes next.

use super::Chat;
use super::window::TokenCounts;
use crate::cache::common_len;
use crate::error::{ErrorKind, Result};
use crate::runtime::{
    Action, Event, FinishReason, Prompt, Reply, Request, Settings, Storing, Transcript, Turn, Update, Work, fresh_seed,
};
use crate::session::Answer;
use crate::step::Token;
use std::ops::ControlFlow;

/// Why the last prompt wasn't reused further than it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    /// Only what was new was computed.
    None,
    CacheOff,
    /// Neither memory nor disk had more of it.
    NeverSeen,
    /// It differs from the one before from this token on.
    Changed(usize),
    TurnsDropped,
    Evicted,
    /// A recurrent model had no later state to resume from.
    NoState,
}

/// How a chat fills the context.
pub(crate) struct Fill {
    pub sizes: TokenCounts,
    /// The index of the first turn that the next question would have in view.
    pub first: usize,
    pub tokens: usize,
    /// How many of those tokens have K/V that is held.
    pub held: usize,
}

impl Chat {
    /// Asks a question. `on_event` sees the reply as it is made, and stops it by returning `Break`.
    ///
    /// A stopped reply is kept as far as it got. If it had no token yet, the question is taken back too, and the
    /// error's kind is [`Interrupted`](crate::ErrorKind::Interrupted).
    pub fn send(&mut self, question: &str, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        crate::Message::check_text(question)?;
        self.sync()?;
        let (mut transcript, settings) = (self.session.history().transcript(), self.settings());
        transcript.turns.push(Turn::asking(question));
        let (prompt, first) = self.counts.view(&self.runtime, &transcript, &settings)?;
        let reply = self.answer(prompt, first, &settings, Vec::new(), on_event)?;
        self.session.ask(question, &answer_of(&reply))?;
        Ok(reply)
    }

    /// Gets another reply to a turn, with a new seed. The old reply and the turns after it stay on a branch.
    pub fn retry(&mut self, turn: usize, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Reply> {
        Ok(self.retry_keeping(turn, on_event)?.0)
    }

    /// Also gives the name of that branch.
    pub(crate) fn retry_keeping(
        &mut self,
        turn: usize,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<(Reply, Option<String>)> {
        self.session.history().check_range(turn..=turn)?;
        let (mut settings, old_seed) = (self.settings(), self.session.history().transcript().turns[turn - 1].seed);
        // With a fixed seed, retries too can be repeated.
        settings.seed = Some(settings.seed.map_or_else(fresh_seed, |fixed| old_seed.unwrap_or(fixed).wrapping_add(1)));
        let reply = self.answer_turn(turn, &[], &settings, on_event)?;
        let branch = self.session.answer_again(Action::Retry, turn, &[answer_of(&reply)])?;
        Ok((reply, branch))
    }

    /// Asks a turn and every later question again, as one change. If it is stopped, the remaining turns keep their
    /// old replies.
    pub fn replay(&mut self, turn: usize, mut on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Vec<Reply>> {
        self.replay_each(turn, |_, event| on_event(event))
    }

    /// Also tells `on_event` which turn is being answered.
    pub(crate) fn replay_each(
        &mut self,
        first: usize,
        mut on_event: impl FnMut(usize, Event) -> ControlFlow<()>,
    ) -> Result<Vec<Reply>> {
        self.session.history().check_range(first..=first)?;
        let (settings, mut answers, mut replies) = (self.settings(), Vec::new(), Vec::new());
        for turn in first..=self.turns() {
            let reply = match self.answer_turn(turn, &answers, &settings, |event| on_event(turn, event)) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted && turn > first => break,
                reply => reply?,
            };
            answers.push(answer_of(&reply));
            replies.push(reply);
            if replies[turn - first].finish_reason == FinishReason::Interrupted {
                break;
            }
        }
        self.session.answer_again(Action::Replay, first, &answers)?;
        Ok(replies)
    }

    /// Starts computing, in the background, the tokens that the next question will begin with. Any request takes over
    /// at once and keeps what was done.
    pub fn prepare(&mut self) {
        // Whatever fails here will fail again, and be reported, when there is a question.
        let Ok((prefix, _)) = self.coming_prefix(&self.session.history().transcript()) else { return };
        if !self.runtime.options().cache {
            return;
        }
        let mut request = Request { work: Work::Prepare, ..self.request(Prompt::of_tokens(prefix), &self.settings()) };
        // A chat that may never be used leaves nothing behind.
        if self.turns() == 0 {
            request.storing = Storing::Never;
        }
        let (sender, updates) = std::sync::mpsc::channel();
        let keep_lease = move |update| {
            if matches!(update, Update::Done(_)) {
                drop(sender.send(update))
            }
        };
        self.preparing = self.runtime.submit_with(request, keep_lease).ok().map(|ticket| (ticket, updates));
    }

    pub(crate) fn miss(&self) -> Option<Miss> {
        self.miss
    }

    pub(crate) fn fill(&self) -> Result<Fill> {
        let transcript = self.session.history().transcript();
        let (prefix, first) = self.coming_prefix(&transcript)?;
        let sizes = self.counts.sizes(&self.runtime, &transcript, &self.settings())?;
        Ok(Fill { sizes, first, tokens: prefix.len(), held: common_len(&prefix, &self.held.ids) })
    }

    /// The prompt for a question after the current branch, on any shifted K/V.
    pub(crate) fn prompt_for(&self, question: &str) -> Result<Prompt> {
        let (mut transcript, settings) = (self.session.history().transcript(), self.settings());
        transcript.turns.push(Turn::asking(question));
        Ok(self.request(self.counts.view(&self.runtime, &transcript, &settings)?.0, &settings).prompt)
    }

    /// What a short next question would begin with, and the index of the first turn that it would have in view.
    pub(super) fn coming_prefix(&self, transcript: &Transcript) -> Result<(Vec<Token>, usize)> {
        let (mut asked, settings) = (transcript.clone(), self.settings());
        asked.turns.push(Turn::asking("A"));
        let first = self.counts.view(&self.runtime, &asked, &settings)?.1;
        Ok((self.runtime.coming_prefix(&transcript.messages_from(first), &settings)?, first))
    }

    /// A new reply to an existing turn. `newer` replaces the replies of the turns just before it.
    fn answer_turn(
        &mut self,
        turn: usize,
        newer: &[Answer],
        settings: &Settings,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let mut transcript = self.session.history().transcript();
        let old = transcript.turns[turn - 1];
        transcript.turns.truncate(turn - 1);
        for (turn, answer) in transcript.turns.iter_mut().rev().zip(newer.iter().rev()) {
            (turn.reply, turn.reasoning) = (Some(answer.text.as_str()), answer.reasoning.as_deref());
        }
        transcript.turns.push(Turn { reply: None, reasoning: None, ..old });
        let (prompt, first) = self.counts.view(&self.runtime, &transcript, settings)?;
        let old_reply = self.runtime.tokenize(old.reply.unwrap_or_default())?;
        self.answer(prompt, first, settings, old_reply, on_event)
    }

    fn answer(
        &mut self,
        prompt: Prompt,
        first: usize,
        settings: &Settings,
        old_reply: Vec<Token>,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let request = self.request(prompt, settings);
        let mut tokens = request.prompt.tokens.clone();
        let rolled_back = &self.previous[common_len(&self.previous, &tokens.ids).saturating_sub(8)..];
        let finished =
            self.runtime.finish(Request { draft_sources: [rolled_back, &old_reply].concat(), ..request }, on_event)?;

        let (cached, common) = (finished.reply.cached_tokens, common_len(&self.held.ids, &tokens.ids));
        self.miss = Some(match () {
            () if !self.runtime.options().cache => Miss::CacheOff,
            () if cached + 1 < common => {
                if self.runtime.is_recurrent() {
                    Miss::NoState
                } else {
                    Miss::Evicted
                }
            }
            () if self.held.ids.is_empty() && finished.reply.disk_tokens == 0 => Miss::NeverSeen,
            () if cached > common || common + 1 >= self.held.ids.len().min(tokens.ids.len()) => Miss::None,
            () if first > 0 => Miss::TurnsDropped,
            () => Miss::Changed(common),
        });
        tokens.ids.extend(&finished.reply.token_ids);
        self.previous.clone_from(&tokens.ids);
        (self.held, self.lease, self.preparing) = (tokens, finished.lease, None);
        Ok(Reply { dropped_turns: first, ..finished.reply })
    }
}

fn answer_of(reply: &Reply) -> Answer {
    Answer { text: reply.text.clone(), reasoning: reply.reasoning.clone(), seed: Some(reply.seed) }
}
