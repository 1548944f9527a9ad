//! `/forget`: what it is asked for, the question before it, and its report.

use super::editor::Editor;
use super::repl::{Repl, Response};
use super::syntax::{first_word, name_turns, range};
use crate::cli::terminal::{self, counted};
use crate::{Forget, History, Holders, Loss, Message, Result, Role, Version};

/// How many messages of each sort the question shows.
const LISTED: usize = 6;
const EXCERPT_CHARS: usize = 56;

impl Repl {
    pub fn forget(&mut self, rest: &str) -> Result<Response> {
        let what = parse(rest)?;
        if !self.is_confirmed(&what)? {
            return Ok(Response::Done("nothing was forgotten".into()));
        }
        let outcome = self.chat.destroy(&what);
        self.last_reply = None;
        // The lines may be gone even if something else is left.
        let reloaded = self.editor.as_mut().map_or(Ok(()), Editor::reload_history);
        let loss = outcome?;
        reloaded?;
        let mut report = match &what {
            Forget::Turns(turns) => format!("forgot {} for good", name_turns(turns)),
            _ if loss.is_empty() => "found no such message or typed line, and destroyed any K/V without one".into(),
            _ => format!("forgot {} for good", amount(&loss)),
        };
        report += &format!(" · {}", counted(self.chat.turns(), "turn"));
        if let Forget::Text(text) = &what {
            self.attached.retain(|file| !file.text.contains(text));
            for place in places(self.chats.holders(text)?, self.chat.name()) {
                report += &format!("\nit is still in {place}");
            }
        }
        if what == Forget::Hidden {
            let names = showing_more(self.chat.history());
            if !names.is_empty() {
                report += &format!("\nwhat is shown only on {} stays; /drop first, or use --text", some_of(&names));
            }
        }
        Ok(Response::Done(report))
    }

    /// In a terminal, this shows what will go and asks.
    fn is_confirmed(&mut self, what: &Forget) -> Result<bool> {
        let Some(editor) = &mut self.editor else { return Ok(true) };
        let loss = self.chat.would_destroy(what)?;
        if loss.is_empty() {
            return Ok(true);
        }
        list("on a branch or a mark", &loss.shown);
        list("out of view", &loss.hidden);
        editor.confirm(&format!("Destroy {} for good? [y/N] ", amount(&loss)))
    }

    /// Says once that what leaves the view is still stored.
    pub fn mention_forgetting(&mut self) {
        if !self.has_mentioned_forgetting && self.chat.name().is_some() {
            terminal::note(
                "the text is still stored, so that /undo can bring it back; /forget --text TEXT destroys it",
            );
        }
        self.has_mentioned_forgetting = true;
    }
}

/// No error quotes what was typed, which may be a secret.
fn parse(rest: &str) -> Result<Forget> {
    match first_word(rest) {
        ("--text", text) => Ok(Forget::Text(text.into())),
        ("--hidden", "") => Ok(Forget::Hidden),
        ("system", "") => Ok(Forget::System),
        _ => range(rest).map(Forget::Turns).map_err(|_| error!(Setting, "say what to forget")),
    }
}

fn list(heading: &str, messages: &[Message]) {
    if messages.is_empty() {
        return;
    }
    terminal::note(format_args!("{heading}:"));
    for message in messages.iter().take(LISTED) {
        let kind = match message.role {
            Role::System => "system",
            Role::Assistant if message.tool_calls.is_empty() => "reply",
            Role::Assistant => "call",
            Role::Tool => "result",
            _ => "question",
        };
        let text = message
            .tool_calls
            .first()
            .map_or(message.content.clone(), |call| format!("{} {}", call.name, call.arguments));
        terminal::note(format_args!("  {kind:10}{}", terminal::excerpt(&text, EXCERPT_CHARS)));
    }
    if messages.len() > LISTED {
        terminal::note(format_args!("  and {} more", messages.len() - LISTED));
    }
}

fn amount(loss: &Loss) -> String {
    let messages = counted(loss.shown.len() + loss.hidden.len(), "message");
    if loss.typed_lines == 0 { messages } else { format!("{messages} and {}", counted(loss.typed_lines, "typed line")) }
}

/// Where a text still is, and what reaches it there.
fn places(holders: Holders, own_name: Option<&str>) -> Vec<String> {
    let Some(own_name) = own_name else { return Vec::new() };
    let (own, others): (Vec<String>, Vec<String>) = holders.chats.into_iter().partition(|name| name == own_name);
    let mut places = Vec::new();
    if !own.is_empty() {
        places.push("a name or a setting of this chat, which only `retake sessions rm` destroys".into());
    }
    if !others.is_empty() {
        places.push(format!("{} ({}); forget it there too", counted(others.len(), "other chat"), some_of(&others)));
    }
    if !holders.prefixes.is_empty() {
        places.push(format!("a named prefix ({}); `retake cache rm` destroys that", some_of(&holders.prefixes)));
    }
    places
}

/// The branches and marks that have a message which the current branch lacks.
fn showing_more(history: &History) -> Vec<String> {
    let current = history.transcript().messages();
    let has_more = |version: &Version| version.transcript.messages().iter().any(|message| !current.contains(message));
    history.versions().filter(has_more).map(|version| version.name.into()).collect()
}

fn some_of(names: &[String]) -> String {
    if names.len() > LISTED { names[..LISTED].join(", ") + ", …" } else { names.join(", ") }
}
