//! The table of chat commands, and telling a command from a message.

use super::{Repl, Response};
use crate::error::{Error, ErrorKind, Result, nearest};
use std::ops::RangeInclusive;

pub struct Command {
    pub name: &'static str,
    pub usage: &'static str,
    pub about: &'static str,
    pub run: fn(&mut Repl, &str) -> Result<Response>,
}

const fn command(
    name: &'static str,
    usage: &'static str,
    about: &'static str,
    run: fn(&mut Repl, &str) -> Result<Response>,
) -> Command {
    Command { name, usage, about, run }
}

pub const COMMANDS: [Command; 27] = [
    command("/undo", "", "take back the last change, whatever it was", Repl::undo),
    command("/redo", "", "make it again", Repl::redo),
    command("/retry", "[N]", "get another reply; the old one stays on a branch", Repl::retry),
    command("/rewind", "N|MARK", "keep the first N turns, or go back to a mark", Repl::rewind),
    command("/erase", "RANGE [--shift]", "remove turns N or A-B; --shift is instant but approximate", Repl::erase),
    command("/recompute", "", "make a shifted chat exact again", Repl::recompute),
    command("/edit", "N [TEXT]", "change a question and keep the rest", Repl::edit),
    command("/edit-reply", "N [TEXT]", "change a reply and keep the rest", Repl::edit_reply),
    command("/replay", "N", "ask turn N and every later question again", Repl::replay),
    command("/forget", "RANGE", "erase for good, on every branch and on disk", Repl::forget),
    command("/clear", "", "remove all turns and keep the system prompt", Repl::clear),
    command("/mark", "NAME", "name this point, to rewind to", Repl::mark),
    command("/fork", "NAME", "start a branch here", Repl::fork),
    command("/switch", "BRANCH", "go to another branch", Repl::switch),
    command("/drop", "BRANCH|MARK", "remove a branch or a mark", Repl::drop_name),
    command("/tree", "", "draw the branches", Repl::tree),
    command("/diff", "BRANCH [BRANCH]", "show where two branches or marks differ", Repl::diff),
    command("/read", "FILE", "put a file before your next message", Repl::read),
    command("/editor", "", "write a message in $EDITOR", Repl::compose),
    command("/system", "[TEXT]", "show or set the system prompt; `off` removes it", Repl::system),
    command("/set", "[KEY VALUE]", "show or change the settings", Repl::set),
    command("/history", "", "show the turns with their numbers", Repl::history),
    command("/context", "", "draw how the turns fill the context", Repl::context),
    command("/stats", "", "show what the cache did, and why the last turn missed", Repl::stats),
    command("/verify", "", "compare this chat's cached state with a cold run", Repl::verify),
    command("/help", "", "show this", Repl::help),
    command("/exit", "", "leave; Ctrl-D does too", |_, _| Ok(Response::Exit)),
];

pub enum Input<'a> {
    Message(&'a str),
    Command(&'static Command, &'a str),
}

pub fn find(name: &str) -> Option<&'static Command> {
    let name = match name {
        "/quit" | "/bye" => "/exit",
        "/?" => "/help",
        other => other,
    };
    COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name))
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn parse(line: &str) -> Result<Input<'_>> {
    let (word, rest) = first_word(line);
    let looks_like_command = |word: &str| {
        word.strip_prefix('/').is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_?".contains(c)))
    };
    if word.strip_prefix('/').is_some_and(|escaped| escaped.len() > 1 && looks_like_command(escaped)) {
        return Ok(Input::Message(&line[1..]));
    }
    // Several lines are a paste, unless they are a command's text.
    let pasted = line.trim_end().contains('\n');
    match find(word) {
        Some(command) if !pasted || (command.usage.contains("TEXT") && line[word.len()..].starts_with(' ')) => {
            ensure!(
                rest.is_empty() || !command.usage.is_empty(),
                error!(Request, "{} takes nothing after it", command.name)
                    .with_hint("to send this as a message, start it with //")
            );
            Ok(Input::Command(command, rest))
        }
        _ if pasted || !looks_like_command(word) || (!rest.is_empty() && std::path::Path::new(word).exists()) => {
            Ok(Input::Message(line))
        }
        _ => Err(match nearest(word, COMMANDS.iter().map(|command| command.name)) {
            Some(near) => error!(Request, "there is no command {word}")
                .with_hint(format!("did you mean {near}? To send it as a message, start it with //")),
            None => error!(Request, "there is no command {word}")
                .with_hint("/help lists them. To send it as a message, start it with //"),
        }),
    }
}

impl Command {
    /// Adds the usage to an error about the arguments.
    pub fn explain(&self, cause: Error) -> Error {
        if cause.kind() == ErrorKind::Setting {
            error!(Request, "{} (usage: {} {})", cause.worded(crate::cli::wording::flag), self.name, self.usage)
        } else {
            cause
        }
    }
}

pub fn number(text: &str) -> Result<usize> {
    text.trim().parse().map_err(|_| {
        if text.is_empty() {
            error!(Setting, "give a turn's number")
        } else {
            error!(Setting, "`{text}` isn't a turn's number")
        }
    })
}

pub fn range(text: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').filter(|(first, _)| !first.is_empty()).unwrap_or((text, text));
    Ok(number(first)?..=number(last)?)
}
