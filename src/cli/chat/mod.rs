//! `retake chat`: opening a chat, and the loop that reads a line and answers it.

mod actions;
mod commands;
mod editor;
mod external;
mod set;

use super::flags::Flags;
use super::startup::{self, Started};

use super::terminal::{self, counted};
use super::{Passed, interrupt, views};
use crate::error::{ErrorKind, Result};
use crate::runtime::{Action, Session, Store, Summary};
use crate::{Chat, Message, Reply, Role, Settings};
use commands::Input;
use editor::Editor;
use serde_json::{Value, json};
use std::io::IsTerminal;

/// How many turns of a reopened chat are shown.
const RECAP_TURNS: usize = 2;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "chat")]
pub struct Args {
    /// Open or create a saved chat of this name
    #[arg(short, long, value_name = "NAME")]
    session: Option<String>,
    /// Reopen the latest chat
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    resume: bool,
    /// Write nothing of this chat to disk
    #[arg(long, conflicts_with_all = ["session", "resume"])]
    ephemeral: bool,
    /// Don't compute the coming prefix between messages
    #[arg(long, hide_short_help = true)]
    no_background: bool,
}

/// What a line of input led to.
enum Response {
    Reply(Box<Reply>),
    /// A change was made, of which this tells.
    Done(String),
    /// Something to look at, as a record and as text.
    View(Value, String),
    Exit,
}

struct Repl {
    chat: Chat,
    /// Absent when the input is piped.
    editor: Option<Editor>,
    json: bool,
    background: bool,
    /// Files from /read, which go before the next message, each with how many operations came before it.
    attached: Vec<(String, usize)>,
    last: Option<Reply>,
    passed: Passed,
}

pub fn run(args: &Args, flags: &Flags) -> Result<Passed> {
    let store = if args.ephemeral { Store::in_memory()? } else { startup::home()?.store()? };
    let saved = match &args.session {
        Some(name) => store.find(name)?,
        None if args.resume => Some(latest(&store)?),
        None => None,
    };
    let started = flags.start(saved.clone().and_then(|saved| crate::SavedModel::of_setup(saved.setup)).as_ref())?;
    let name = saved.map(|saved| saved.name).or(args.session.clone());
    let chat = open(&started, &store, name.as_deref(), flags)?;

    let editor = std::io::stdin().is_terminal().then(|| Editor::new(&store)).transpose()?;
    let mut repl = Repl {
        chat,
        editor,
        json: flags.json,
        background: !args.no_background,
        attached: Vec::new(),
        last: None,
        passed: true,
    };
    interrupt::catch();
    let outcome = repl.greet().and_then(|()| repl.run());

    let summary = repl.chat.session().summary();
    let unused = name.is_none() && store.remove_if_unused(summary).unwrap_or(false);
    if !unused && repl.editor.is_some() && store.is_saved() {
        terminal::note(format_args!(
            "saved; reopen it with `retake -s {}`",
            shlex::try_quote(&summary.name).unwrap_or_default()
        ));
    }
    outcome.map(|()| repl.passed)
}

/// A chat that was only opened, here or in another terminal, is passed over.
fn latest(store: &Store) -> Result<Summary> {
    for summary in store.sessions()? {
        let session = Session::open(store, &summary.name)?;
        if session.history().operations() > 1 || !session.history().transcript().turns.is_empty() {
            return Ok(summary);
        }
    }
    Err(error!(Request, "there is no chat to continue").with_hint("start one with `retake`"))
}

/// Flags that are given replace what a saved chat had.
fn open(started: &Started, store: &Store, name: Option<&str>, flags: &Flags) -> Result<Chat> {
    let (runtime, system) = (&started.runtime, started.preset.system.as_deref());
    let opening: Vec<Message> = system.map(|text| Message::new(Role::System, text)).into_iter().collect();
    let mut chat = match name {
        Some(name) => Chat::open_or_create(runtime, store, name, &started.preset.settings, &opening)?,
        None => Chat::create(runtime, store, None, &started.preset.settings, &opening)?,
    };
    chat.set_settings_by(
        Action::Reopen,
        Settings { priorities: started.preset.settings.priorities.clone(), ..flags.settings(chat.settings())? },
    )?;
    if system.is_some() && system != chat.session().history().transcript().system {
        chat.set_system(system)?;
    }
    if chat.session().summary().setup != runtime.setup() {
        store.set_setup(chat.session().summary(), &runtime.setup())?;
    }
    Ok(chat)
}

impl Repl {
    fn greet(&self) -> Result<()> {
        if self.editor.is_none() || self.json {
            return Ok(());
        }
        let (runtime, session) = (self.chat.runtime(), self.chat.session());
        let name =
            if session.store().is_saved() { format!("chat {}", session.summary().name) } else { "not saved".into() };
        let model = runtime.setup().model;
        terminal::note(format_args!(
            "{} on {} · {name} · /help lists commands",
            super::sessions::short_model_name(&model),
            runtime.device()
        ));
        let transcript = session.history().transcript();
        if transcript.turns.is_empty() {
            return Ok(());
        }
        terminal::note(format_args!(
            "{} since {}",
            counted(transcript.turns.len(), "turn"),
            self.chat.settings().date.unwrap_or_default()
        ));
        terminal::line(views::history(&transcript, transcript.turns.len().saturating_sub(RECAP_TURNS)))
    }

    fn run(&mut self) -> Result<()> {
        self.prepare();
        let mut piped = None;
        loop {
            // In a terminal Ctrl-C never quits. A pipe that is only waiting has nothing else to stop.
            interrupt::set_fatal(self.editor.is_none());
            let line = match (&mut self.editor, &mut piped) {
                (Some(editor), _) => editor.read(&self.chat)?.map(Ok),
                (None, Some(lines)) => Iterator::next(lines),
                (None, unopened) => unopened.insert(super::input::conversation()).next(),
            };
            interrupt::set_fatal(false);
            let response = match line {
                None => return Ok(()),
                Some(Ok(line)) if line.trim().is_empty() && !self.json => continue,
                Some(Err(cause)) if cause.kind() == ErrorKind::Io => return Err(cause),
                Some(line) => line.and_then(|line| self.respond(&line)),
            };
            let (exit, changed) = (
                matches!(response, Ok(Response::Exit)),
                matches!(response, Ok(Response::Reply(_) | Response::Done(_))),
            );
            self.show(response.map_err(|cause| cause.worded(super::wording::flag)))?;
            if exit {
                return Ok(());
            }
            if changed {
                self.prepare();
            }
        }
    }

    fn prepare(&mut self) {
        if self.background {
            self.chat.prepare();
        }
    }

    fn respond(&mut self, line: &str) -> Result<Response> {
        if self.chat.sync()? {
            terminal::note(format_args!(
                "another process has changed this chat, which now has {}",
                counted(self.chat.turns(), "turn")
            ));
        }
        match commands::parse(line)? {
            // Without records to read, a script can tell only by the exit code that a message went unanswered.
            Input::Message(text) => self.send(text).inspect_err(|_| self.passed &= self.json || self.editor.is_some()),
            Input::Command(command, rest) => (command.run)(self, rest).map_err(|cause| command.explain(cause)),
        }
    }

    fn show(&mut self, response: Result<Response>) -> Result<()> {
        let ok = |message: &str| json!({ "type": "ok", "message": message, "approximate": self.chat.is_approximate() });
        match response {
            Ok(Response::Reply(reply)) => {
                let before = self.last.as_ref().map_or(0, |last| last.dropped_turns);
                if reply.dropped_turns > 0 && reply.dropped_turns != before {
                    terminal::warn(format_args!(
                        "the context is full, so the model no longer sees the first {}; the chat still has them",
                        counted(reply.dropped_turns, "turn")
                    ));
                }
                super::run::warn_if_context_ended(self.chat.runtime(), &reply);
                let reply = self.last.insert(*reply);
                if self.json { terminal::json(reply)? } else { terminal::note(views::reply_line(reply)) }
            }
            Ok(Response::Done(message)) if self.json => terminal::json(&ok(&message))?,
            Ok(Response::Done(message)) => terminal::note(message),
            Ok(Response::View(record, text)) => {
                (if self.json { terminal::Form::Json } else { terminal::Form::Text }).report(record, text)?
            }
            Ok(Response::Exit) if self.json => terminal::json(&json!({ "type": "ok" }))?,
            Ok(Response::Exit) => {}
            Err(cause) if cause.kind() == ErrorKind::Closed => return Err(cause),
            Err(cause) => {
                self.passed &= cause.kind() != ErrorKind::Store;
                let stopped = cause.kind() == ErrorKind::Interrupted;
                let message = if stopped {
                    "interrupted before any reply, so nothing has changed".into()
                } else {
                    cause.to_string()
                };
                match (self.json, stopped) {
                    (true, _) => terminal::json(&json!({ "type": "error", "message": message }))?,
                    (false, true) => terminal::note(message),
                    (false, false) => terminal::error(&cause),
                }
            }
        }
        Ok(())
    }
}
