//! The input that makes the model work: messages, and the commands that get or prepare replies.

use super::external;
use super::repl::{Attachment, Repl, Response};
use super::syntax::{first_word, number, typed_path};
use crate::cli::terminal::{self, Form, Live, counted};
use crate::cli::{input, run};
use crate::{Event, FinishReason, Message, Prompt, Result};

impl Repl {
    pub fn send(&mut self, text: &str) -> Result<Response> {
        Message::check_text(text)?;
        let files: Vec<&str> = self.attached.iter().map(|file| file.text.as_str()).collect();
        let mut live = Live::new(self.form);
        let outcome = self.chat.send_with(&files, text, |event| live.on(event));
        let outcome = live.close().and(outcome);
        if outcome.is_err() && !self.attached.is_empty() {
            terminal::note("the file from /read still goes before your next message");
        }
        let reply = outcome?;
        self.attached.clear();
        run::warn_if_moved(&self.chat);
        Ok(Response::Reply(reply.into()))
    }

    pub fn compose(&mut self, _: &str) -> Result<Response> {
        self.send(&external::edit("")?)
    }

    pub fn attach(&mut self, rest: &str) -> Result<Response> {
        ensure!(!rest.is_empty() && rest != "-", error!(Setting, "give a file"));
        let path = typed_path(rest);
        let text = input::read_text(&path)?;
        ensure!(
            !text.trim().is_empty(),
            error!(Request, "{} is empty", path.display()).with_hint("give a file with text")
        );
        let prompt = self.chat.runtime().encode(Prompt::text(&text), &self.chat.settings())?;
        let tokens = counted(prompt.token_ids().unwrap_or_default().len(), "token");
        self.attached.push(Attachment { text, operations: self.chat.history().operations() });
        Ok(Response::Done(format!("read {tokens}; it goes before your next message")))
    }

    pub fn retry(&mut self, rest: &str) -> Result<Response> {
        if let ("--at", place) = first_word(rest) {
            return self.retry_at(place);
        }
        let turn = if rest.is_empty() { self.chat.turns() } else { number(rest)? };
        let mut live = Live::new(self.form);
        let outcome = self.chat.retry(turn, |event| live.on(event));
        let reply = live.close().and(outcome)?;
        self.note_the_earlier_version();
        self.note_if_greedy();
        Ok(Response::Reply(reply.into()))
    }

    fn retry_at(&mut self, rest: &str) -> Result<Response> {
        let (word, text) = first_word(rest);
        let token = word.parse().map_err(|_| error!(Setting, "give a token's number, which /tokens shows"))?;
        // A line's ends are trimmed, so white space there needs quotes.
        let text = (!text.is_empty()).then(|| serde_json::from_str::<String>(text).unwrap_or_else(|_| text.into()));
        let mut live = Live::new(self.form);
        let outcome = self.chat.retry_at(token, text.as_deref(), |event| live.on(event));
        let reply = live.close().and(outcome)?;
        self.note_the_earlier_version();
        Ok(Response::Reply(reply.into()))
    }

    pub fn note_if_greedy(&self) {
        if self.chat.settings().sampling.temperature == 0.0 {
            terminal::note("at temperature 0 a seed changes nothing; /set temperature 0.7 varies the replies");
        }
    }

    pub fn continue_reply(&mut self, _: &str) -> Result<Response> {
        let had_reasoning = self.chat.history().transcript().turns.last().is_some_and(|turn| turn.reasoning.is_some());
        let mut live = Live::new(self.form);
        let outcome = self.chat.continue_reply(|event| live.on(event));
        let reply = live.close().and(outcome)?;
        self.warn_of_another_version();
        if had_reasoning && reply.reasoning.is_none() {
            terminal::note("it went on without the reasoning, which was another model's; /undo brings that back");
        }
        if reply.finish_reason == FinishReason::Stop && reply.token_ids.len() <= 1 {
            terminal::note("the model had nothing to add");
        }
        Ok(Response::Reply(reply.into()))
    }

    pub fn replay(&mut self, rest: &str) -> Result<Response> {
        let first = number(rest)?;
        let turns = self.chat.history().transcript().turns;
        let questions: Vec<String> =
            turns.iter().map(|turn| terminal::excerpt(turn.typed().unwrap_or_default(), 70)).collect();
        let form = self.form;
        let mut live = Live::new(form);
        let outcome = self.chat.replay(first, |event| {
            if let (Event::Turn(turn), Form::Text) = (event, form) {
                // A failure to print shows again at the next piece.
                let _ = std::mem::replace(&mut live, Live::new(form)).close();
                terminal::note(format_args!("{turn}> {}", questions[turn - 1]));
            }
            live.on(event)
        });
        let last = live.close().and(outcome)?.pop().expect("a replay has a reply");
        self.note_the_earlier_version();
        Ok(Response::Reply(last.into()))
    }

    fn note_the_earlier_version(&self) {
        if let Some(branch) = self.chat.last_turn().and_then(|turn| turn.replaced_on.as_ref()) {
            terminal::note(format_args!("the earlier version stays on the branch {branch}"));
        }
    }

    /// After a reply that leaves no branch of its own accord.
    pub fn warn_of_another_version(&self) {
        if let Some(branch) = self.chat.last_turn().and_then(|turn| turn.replaced_on.as_ref()) {
            terminal::warn(format_args!(
                "another process changed this chat meanwhile, and its version stays on the branch {branch}"
            ));
        }
    }

    pub fn recompute(&mut self, _: &str) -> Result<Response> {
        let mut live = Live::new(self.form);
        let outcome = self.chat.recompute(|event| live.on(event));
        let computed = live.close().and(outcome)?;
        Ok(Response::Done(format!("exact again; computed {}", counted(computed, "token"))))
    }
}
