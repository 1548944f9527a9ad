//! Verifying chats: a live one as it stands, and a copy of a saved one.

use super::judge::{Expect, Judge};
use super::stage::{Progress, Stage};
use crate::runtime::probe;
use crate::{Chat, Error, FinishReason, History, Result, Storing};
use std::ops::ControlFlow;

const QUESTION: &str = "Go on.";
const LIVE_REPLY_TOKENS: usize = 8;

/// Compares what a chat's own runtime would answer next with a cold run. The chat stays as it is.
///
/// A chat that [is approximate](Chat::is_approximate) passes by differing.
pub fn check_chat(chat: &Chat, mut on_progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Stage> {
    let mut settings = chat.settings().unguided();
    settings.seed = Some(0);
    settings.max_tokens = Some(LIVE_REPLY_TOKENS);
    let mut judge = Judge::new(chat.runtime(), settings, &mut on_progress)?;
    if chat.is_approximate() {
        ask(&mut judge, chat, "this chat, shifted: expected to differ", Expect::Difference)?;
    } else {
        ask(&mut judge, chat, "this chat", Expect::Same)?;
    }
    Ok(judge.stages.remove(0))
}

/// Rolls a copy of a saved chat back and forth.
pub fn check_saved(judge: &mut Judge, saved: &History) -> Result<()> {
    let mut chat = probe::copy_of(&judge.runtime()?, saved)?;
    let turns = chat.turns();
    ensure!(turns > 0, error!(Request, "that chat has no turns").with_hint("send a message in it first"));
    chat.rewind(turns / 2)?;
    chat.recompute(|_| judge.flow())?;
    chat.undo()?;
    chat.recompute(|_| judge.flow())?;
    ask(judge, &chat, "the whole chat, read in two parts", Expect::Reuse)?;
    let middle = turns.div_ceil(2);
    chat.erase(middle..=middle)?;
    ask(judge, &chat, &format!("erase turn {middle}"), Expect::Same)?;
    chat.undo()?;
    ask(judge, &chat, "undo that", Expect::Reuse)
}

fn ask(judge: &mut Judge, chat: &Chat, name: &str, expect: Expect) -> Result<()> {
    let prompt = probe::prompt_for(chat, QUESTION)?;
    let mut request = judge.request(prompt.clone());
    request.storing = Storing::Never;
    let answer = probe::answer(chat.runtime(), request, |_| judge.flow())?;
    ensure!(answer.reply.finish_reason != FinishReason::Interrupted, Error::interrupted());
    let stage = judge.compare(prompt.token_ids().expect("it is encoded"), answer, expect)?;
    judge.record(Stage { name: name.into(), ..stage })
}
