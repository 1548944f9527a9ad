//! `/result`: the answer to a model's call.

use super::repl::{Repl, Response};
use super::syntax::first_word;
use crate::cli::terminal::{Live, counted};
use crate::{Result, ToolCall};

/// A first word within this many slips of an id was meant as that id.
const SLIPS: usize = 2;

impl Repl {
    /// Without an id, it answers the first call that waits. With that of a call that has its result, it changes that.
    pub fn result(&mut self, rest: &str) -> Result<Response> {
        let (word, after) = first_word(rest);
        let turns = self.chat.history().transcript().turns;
        let calls = || turns.iter().flat_map(|turn| turn.tool_use).flat_map(|message| &message.tool_calls);
        let waiting = self.chat.waiting_calls();
        let (id, text) = if calls().any(|call| call.id == word) {
            (word.to_owned(), after)
        } else {
            check_spelling(word, calls())?;
            let no_call = || error!(Request, "no call waits for a result").with_hint("/history shows the calls");
            (waiting.first().ok_or_else(no_call)?.id.clone(), rest)
        };
        ensure!(!text.is_empty(), error!(Setting, "give the result"));
        if !waiting.iter().any(|call| call.id == id) {
            self.chat.edit_result(&id, text)?;
            return Ok(self.changed(format_args!("changed the result of {id}")));
        }

        let mut live = Live::new(self.form);
        let outcome = self.chat.give_result(&id, text, |event| live.on(event));
        let Some(reply) = live.close().and(outcome)? else {
            return Ok(Response::Done(self.waiting_note().unwrap_or_default()));
        };
        self.warn_of_another_version();
        Ok(Response::Reply(reply.into()))
    }

    /// Says which calls wait, if any do.
    pub fn waiting_note(&self) -> Option<String> {
        Some(match self.chat.waiting_calls()[..] {
            [] => return None,
            [call] => format!("{} waits; answer it with /result TEXT", call.name),
            ref calls => {
                format!("{} wait; answer them in order with /result TEXT, or by id", counted(calls.len(), "call"))
            }
        })
    }
}

fn check_spelling<'a>(word: &str, mut calls: impl Iterator<Item = &'a ToolCall>) -> Result<()> {
    let is_near = |call: &&ToolCall| {
        call.id.len() > 3 * SLIPS
            && word.len().abs_diff(call.id.len()) <= SLIPS
            && strsim::damerau_levenshtein(word, &call.id) <= SLIPS
    };
    calls.find(is_near).map_or(Ok(()), |call| {
        Err(error!(Request, "there is no call `{word}`").with_hint(format!("did you mean `{}`?", call.id)))
    })
}
