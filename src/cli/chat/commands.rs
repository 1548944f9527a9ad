//! The table of chat commands, and telling a command from a message.

use super::repl::{Repl, Response};
use super::syntax::{Syntax, first_word};
use crate::cli::terminal::BOLD;
use crate::cli::wording;
use crate::error::nearest;
use crate::{ErrorKind, Result};
use std::path::Path;

pub struct Command {
    syntax: Syntax,
    about: &'static str,
    handler: Handler,
}

struct Group {
    title: &'static str,
    commands: &'static [Command],
}

/// It is given what follows the command's name.
type Handler = fn(&mut Repl, &str) -> Result<Response>;

const fn command(name: &'static str, usage: &'static str, about: &'static str, handler: Handler) -> Command {
    Command { syntax: Syntax { name, usage }, about, handler }
}

/// By task, with the common things first.
static GROUPS: &[Group] = &[
    Group {
        title: "Take it back",
        commands: &[
            command("/undo", "", "take back the last change, whatever it was", Repl::undo),
            command("/redo", "", "make it again", Repl::redo),
            command("/retry", "[N]|--at I [TEXT]", "get another reply, or branch at token I", Repl::retry),
            command("/edit", "N [TEXT]", "change a question and keep the rest", Repl::edit),
            command("/edit-reply", "N [TEXT]", "change a reply and keep the rest", Repl::edit_reply),
            command("/erase", "RANGE [--shift]", "remove turns N or A-B; --shift is approximate", Repl::erase),
            command("/rewind", "N|MARK", "keep the first N turns, or go back to a mark", Repl::rewind),
            command("/replay", "N", "ask turn N and every later question again", Repl::replay),
            command("/clear", "", "remove all turns and keep the system prompt", Repl::clear),
            command(
                "/forget",
                "RANGE|system|--hidden|--text TEXT",
                "destroy for good, on every branch and on disk",
                Repl::forget,
            ),
        ],
    },
    Group {
        title: "Work on a reply",
        commands: &[
            command("/continue", "", "go on from a reply that was cut, stopped or edited", Repl::continue_reply),
            command("/takes", "[N]", "make N more replies at once; show the turn's takes", Repl::takes),
            command("/pick", "K", "make take K the reply", Repl::pick),
            command("/tokens", "", "show where the model was unsure in the last reply", Repl::tokens),
            command("/blame", "", "show which earlier turns led to the last reply", Repl::blame),
            command("/copy", "[N]", "copy the last reply, or turn N's, through the terminal", Repl::copy),
        ],
    },
    Group {
        title: "Find your way",
        commands: &[
            command("/browse", "", "walk the tree of turns on a full screen", Repl::browse),
            command("/history", "", "show the turns with their numbers", Repl::history),
            command("/tree", "", "draw the branches", Repl::tree),
            command("/diff", "BRANCH [BRANCH]", "show where two branches or marks differ", Repl::diff),
            command("/mark", "NAME", "name this point, to rewind to", Repl::mark),
            command("/fork", "NAME", "start a branch here", Repl::fork),
            command("/switch", "BRANCH", "go to another branch", Repl::switch),
            command("/drop", "BRANCH|MARK", "remove a branch or a mark", Repl::drop_name),
        ],
    },
    Group {
        title: "Write",
        commands: &[
            command("/read", "FILE", "put a file before your next message", Repl::attach),
            command("/editor", "", "write a message in $EDITOR", Repl::compose),
            command("/result", "[ID] TEXT", "answer a tool call; after the last, the model goes on", Repl::result),
        ],
    },
    Group {
        title: "Set up",
        commands: &[
            command("/model", "[NAME]", "show or change the model; /retry then compares the two", Repl::model),
            command("/system", "[TEXT]", "show or set the system prompt; `off` removes it", Repl::system),
            command("/set", "[KEY VALUE]", "show or change the settings", Repl::set),
        ],
    },
    Group {
        title: "Chats",
        commands: &[
            command("/new", "[NAME]", "start another chat, with the same settings", Repl::new_chat),
            command("/open", "CHAT", "go to a saved chat", Repl::open_chat),
            command("/search", "TEXT", "find a text in all chats and branches", Repl::search),
            command("/rename", "NAME", "give this chat another name", Repl::rename),
            command("/save", "FILE [--force]", "write this branch as .md or .json, or all as .retake", Repl::save),
            command("/help", "", "show this", |_, _| Ok(help())),
            command("/exit", "", "leave; Ctrl-D does too", |_, _| Ok(Response::Exit)),
        ],
    },
    Group {
        title: "Look inside",
        commands: &[
            command("/context", "", "draw how the turns fill the context", Repl::context),
            command("/stats", "", "show what the cache did, and why the last turn missed", Repl::stats),
            command("/verify", "", "compare this chat's cached state with a cold run", Repl::verify),
            command("/recompute", "", "make a shifted chat exact again", Repl::recompute),
        ],
    },
];

/// These take text away, so no guess leads to them.
const DESTRUCTIVE: [&str; 5] = ["/forget", "/erase", "/clear", "/rewind", "/drop"];

pub enum Input<'a> {
    Message(&'a str),
    Command(&'static Command, &'a str),
}

fn commands() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|group| group.commands)
}

pub fn syntaxes() -> Vec<Syntax> {
    commands().map(|command| command.syntax).collect()
}

pub fn parse(line: &str) -> Result<Input<'_>> {
    let (word, rest) = first_word(line);
    let is_escaped = word.strip_prefix('/').is_some_and(|after| after.len() > 1 && looks_like_command(after));
    if is_escaped {
        return Ok(Input::Message(&line[1..]));
    }
    // Several lines are a paste, unless they are a command's text.
    let is_paste = line.trim_end().contains('\n');
    if let Some(command) = commands().find(|command| command.syntax.is_called(word))
        && (!is_paste || (command.syntax.takes_text() && line[word.len()..].starts_with(' ')))
    {
        ensure!(
            rest.is_empty() || !command.syntax.usage.is_empty(),
            error!(Request, "{} takes nothing after it", command.syntax.name)
                .with_hint("to send this as a message, start it with //")
        );
        return Ok(Input::Command(command, rest));
    }
    // As a message, it would store the very text that it names.
    ensure!(
        is_paste || !first_word(line.trim_start()).0.eq_ignore_ascii_case("/forget"),
        error!(Request, "a command can't follow a space").with_hint("type /forget at the start of the line")
    );
    if is_paste || !looks_like_command(word) || (!rest.is_empty() && Path::new(word).exists()) {
        return Ok(Input::Message(line));
    }
    let guess = match nearest(word, commands().map(|command| command.syntax.name)) {
        Some(near) if !DESTRUCTIVE.contains(&near) => format!("did you mean {near}?"),
        _ => "/help lists them.".into(),
    };
    Err(error!(Request, "there is no command {word}")
        .with_hint(format!("{guess} To send it as a message, start it with //")))
}

impl Command {
    /// An error about the arguments gets the usage added.
    pub fn run(&self, repl: &mut Repl, rest: &str) -> Result<Response> {
        let Syntax { name, usage } = self.syntax;
        (self.handler)(repl, rest).map_err(|cause| match cause.kind() {
            ErrorKind::Setting => error!(Request, "{} (usage: {name} {usage})", cause.worded(wording::flag)),
            _ => cause,
        })
    }
}

fn looks_like_command(word: &str) -> bool {
    word.strip_prefix('/').is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_?".contains(c)))
}

fn help() -> Response {
    const CALL_WIDTH: usize = 24;
    let mut text = String::new();
    for Group { title, commands } in GROUPS {
        text += &format!("{BOLD}{title}{BOLD:#}\n");
        for Command { syntax, about, .. } in *commands {
            let call = format!("  {} {}", syntax.name, syntax.usage);
            let gap = if call.len() < CALL_WIDTH { "" } else { "\n" };
            let padding = if gap.is_empty() { CALL_WIDTH - call.len() } else { CALL_WIDTH };
            text += &format!("{call}{gap}{:padding$}{about}\n", "");
        }
    }
    text += "\nTab completes. Ctrl-C stops a reply.\n";
    text += r#"For several lines, paste them, press Alt-Enter, or put them between """."#;
    Response::text(text)
}
