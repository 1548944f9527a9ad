//! A chat's last reply as tokens, for going on from it or scoring it.

use super::answering::Task;
use super::state::Chat;
use super::window::View;
use crate::error::Result;
use crate::runtime::origin::Origin;
use crate::runtime::settings::Settings;
use crate::step::Token;

pub struct Spelling {
    /// The number of the last turn.
    pub turn: usize,
    /// The task of going on from all of the reply.
    pub task: Task,
    /// Whether this very model has ended it.
    pub is_complete: bool,
}

impl Chat {
    /// These are the sampled tokens if this model made the reply, and otherwise those of its answer's text.
    pub(super) fn spell_last_reply(&self) -> Result<Spelling> {
        let number = self.turns();
        self.history().check_range(number..=number)?;
        let turn = self.history().transcript().turns[number - 1];
        if let Some(origin) = self.runtime.own_origin(&turn) {
            let task = self.task_again(number, settings_after(&origin, self.settings()));
            let is_complete = origin.is_complete();
            return Ok(Spelling { turn: number, task: Task { kept: origin.token_ids, ..task }, is_complete });
        }
        let Some(text) = turn.reply else {
            let hint = if turn.waiting_calls().is_empty() { "retry it to get one" } else { "answer its calls first" };
            return Err(error!(Request, "the last turn has no reply").with_hint(hint));
        };
        let mut task = self.task_again(number, Settings { reply_start: None, ..self.settings() });
        task.kept = self.spell_answer(number, &task, text)?;
        Ok(Spelling { turn: number, task, is_complete: false })
    }

    /// What the model sees before the kept tokens, if no more are to follow them.
    pub(super) fn scoring_view(&self, turn: usize, task: &Task) -> Result<View> {
        let reply_len = task.kept.len().saturating_sub(1);
        self.counts.view_before(reply_len, &self.runtime, &self.lead_up(turn, &[], task), &task.settings)
    }

    /// The tokens that a reply without reasoning has for this answer.
    fn spell_answer(&self, turn: usize, task: &Task, text: &str) -> Result<Vec<Token>> {
        self.runtime.check_size(&[text])?;
        let language = self.runtime.language();
        let (skip, _) = self.view_for(turn, &[], task)?.prompt.start.skip_to_answer(language.gap());
        Ok([language.tokenizer.encode(&skip)?, self.runtime.tokenize(text)?].concat())
    }
}

/// The settings of `now`, but for the seed and those that shaped the prompt and the tokens so far.
fn settings_after(origin: &Origin, now: Settings) -> Settings {
    Settings {
        sampling: now.sampling,
        logit_bias: now.logit_bias,
        max_tokens: now.max_tokens,
        stop: if origin.settings.constraint.is_some() { Vec::new() } else { now.stop },
        overflow: now.overflow,
        logprobs: now.logprobs,
        priorities: now.priorities,
        ..origin.settings.clone()
    }
}
