//! What each chat command does.

use super::commands::{self, first_word, number, range};
use super::{Repl, Response, external, set, views};
use crate::cli::terminal::{self, Live, counted};
use crate::cli::{input, verify};
use crate::error::Result;
use crate::runtime::Action;
use crate::{Chat, Event, Role};
use serde_json::json;
use std::ops::{ControlFlow, RangeInclusive};

impl Repl {
    /// Runs something that may take a while, showing its progress and any text.
    fn watch<T>(
        &mut self,
        work: impl FnOnce(&mut Chat, &mut dyn FnMut(Event) -> ControlFlow<()>) -> Result<T>,
    ) -> Result<T> {
        let mut live = Live::new(self.form());
        let outcome = work(&mut self.chat, &mut |event| live.on(event));
        live.close().and(outcome)
    }

    fn form(&self) -> terminal::Form {
        if self.json { terminal::Form::Json } else { terminal::Form::Text }
    }

    /// Tells of a change, with what it means for the K/V.
    fn changed(&self, what: impl std::fmt::Display) -> Result<Response> {
        let turns = counted(self.chat.turns(), "turn");
        Ok(Response::Done(match self.chat.fill() {
            Ok(fill) if self.chat.runtime().options().cache && fill.held > 0 => {
                format!(
                    "{what} · {turns} · {} tokens reused, {} to look up or compute",
                    fill.held,
                    fill.tokens - fill.held
                )
            }
            _ => format!("{what} · {turns}"),
        }))
    }

    pub(super) fn send(&mut self, text: &str) -> Result<Response> {
        crate::Message::check_text(text)?;
        let question =
            self.attached.iter().map(|(text, _)| text.as_str()).chain([text]).collect::<Vec<_>>().join("\n\n");
        let reply = self.watch(|chat, on_event| chat.send(&question, on_event));
        if reply.is_err() && !self.attached.is_empty() {
            terminal::note("the file from /read still goes before your next message");
        }
        let reply = reply?;
        self.attached.clear();
        Ok(Response::Reply(reply.into()))
    }

    pub(super) fn undo(&mut self, _: &str) -> Result<Response> {
        let operations = self.chat.session().history().operations();
        if self.attached.pop_if(|(_, earlier)| *earlier == operations).is_some() {
            return Ok(Response::Done("took the file off your next message".into()));
        }
        let undone = self.chat.session().history().next_undo();
        self.chat.undo()?;
        self.changed(format_args!("undid {}", describe(undone)))
    }

    pub(super) fn redo(&mut self, _: &str) -> Result<Response> {
        let redone = self.chat.session().history().next_redo();
        self.chat.redo()?;
        self.changed(format_args!("redid {}", describe(redone)))
    }

    pub(super) fn retry(&mut self, rest: &str) -> Result<Response> {
        let turn = if rest.is_empty() { self.chat.turns() } else { number(rest)? };
        let (reply, branch) = self.watch(|chat, on_event| chat.retry_keeping(turn, on_event))?;
        branch
            .iter()
            .for_each(|branch| terminal::note(format_args!("the earlier version stays on the branch {branch}")));
        if self.chat.settings().sampling.temperature == 0.0 {
            terminal::note("at temperature 0 a seed changes nothing; /set temperature 0.7 varies the replies");
        }
        Ok(Response::Reply(reply.into()))
    }

    pub(super) fn replay(&mut self, rest: &str) -> Result<Response> {
        let form = self.form();
        let (first, shown) = (number(rest)?, !self.json);
        let questions: Vec<String> = self
            .chat
            .session()
            .history()
            .transcript()
            .turns
            .iter()
            .map(|turn| terminal::excerpt(turn.question.unwrap_or_default(), 70))
            .collect();
        let (mut current, mut live) = (0, Live::new(form));
        let replies = self.chat.replay_each(first, |turn, event| {
            if std::mem::replace(&mut current, turn) != turn && shown {
                // A failure to print shows again at the next piece.
                let _ = std::mem::replace(&mut live, Live::new(form)).close();
                terminal::note(format_args!("{turn}> {}", questions[turn - 1]));
            }
            live.on(event)
        });
        Ok(Response::Reply(live.close().and(replies)?.pop().expect("a replay has a reply").into()))
    }

    pub(super) fn rewind(&mut self, rest: &str) -> Result<Response> {
        ensure!(!rest.is_empty(), error!(Setting, "give a count of turns or a mark"));
        match rest.parse() {
            Ok(turns) => self.chat.rewind(turns)?,
            Err(_) => self.chat.rewind_to(rest)?,
        }
        self.changed("rewound")
    }

    pub(super) fn clear(&mut self, _: &str) -> Result<Response> {
        self.chat.rewind(0)?;
        Ok(Response::Done("cleared; /undo brings the turns back".into()))
    }

    pub(super) fn erase(&mut self, rest: &str) -> Result<Response> {
        let turns = range(rest.replace("--shift", "").trim())?;
        let named = name_turns(&turns);
        if !rest.contains("--shift") {
            self.chat.erase(turns)?;
            return self.changed(format_args!("erased {named}"));
        }
        self.chat.erase_shifted(turns)?;
        let how = if self.chat.is_approximate() {
            "by shifting; replies are approximate until /recompute"
        } else {
            "exactly, since there was no later K/V to shift"
        };
        self.changed(format_args!("erased {named} {how}"))
    }

    pub(super) fn recompute(&mut self, _: &str) -> Result<Response> {
        let computed = self.watch(|chat, on_event| chat.recompute(on_event))?;
        Ok(Response::Done(format!("exact again; computed {}", counted(computed, "token"))))
    }

    pub(super) fn forget(&mut self, rest: &str) -> Result<Response> {
        let (turns, history) = (range(rest)?, self.chat.session().history());
        history.check_range(turns.clone())?;
        let named = name_turns(&turns);
        if let Some(editor) = &mut self.editor {
            let opening =
                terminal::excerpt(history.transcript().turns[turns.start() - 1].question.unwrap_or_default(), 40);
            if !editor.confirm(&format!("Destroy {named} (\"{opening}\") for good? [y/N] "))? {
                return Ok(Response::Done("nothing was forgotten".into()));
            }
        }
        let forgotten = self.chat.forget(turns);
        self.editor.iter_mut().try_for_each(|editor| editor.reload_history()).and(forgotten)?;
        self.last = None;
        Ok(Response::Done(format!("forgot {named} for good · {}", counted(self.chat.turns(), "turn"))))
    }

    pub(super) fn edit(&mut self, rest: &str) -> Result<Response> {
        self.edit_half(rest, Role::User)
    }

    pub(super) fn edit_reply(&mut self, rest: &str) -> Result<Response> {
        self.edit_half(rest, Role::Assistant)
    }

    fn edit_half(&mut self, rest: &str, role: Role) -> Result<Response> {
        let ((turn, text), history) = (first_word(rest), self.chat.session().history());
        let turn = number(turn)?;
        history.check_range(turn..=turn)?;
        let old = history.transcript().turns[turn - 1];
        let old = (if role == Role::User { old.question } else { old.reply }).unwrap_or_default();
        let text = if text.is_empty() { external::edit(old)? } else { text.into() };
        if text == old {
            return Ok(Response::Done("nothing has changed".into()));
        }
        if role == Role::User { self.chat.edit(turn, &text) } else { self.chat.edit_reply(turn, &text) }?;
        self.changed(format_args!("edited turn {turn}"))
    }

    pub(super) fn compose(&mut self, _: &str) -> Result<Response> {
        self.send(&external::edit("")?)
    }

    pub(super) fn mark(&mut self, name: &str) -> Result<Response> {
        self.chat.mark(name).map(|()| Response::Done(format!("marked; /rewind {name} comes back here")))
    }

    pub(super) fn fork(&mut self, name: &str) -> Result<Response> {
        self.chat.fork(name).map(|()| Response::Done(format!("now on the new branch {name}")))
    }

    pub(super) fn switch(&mut self, name: &str) -> Result<Response> {
        ensure!(!name.is_empty(), error!(Setting, "give a branch"));
        self.chat.switch(name)?;
        self.changed(format_args!("now on {name}"))
    }

    pub(super) fn drop_name(&mut self, name: &str) -> Result<Response> {
        self.chat.drop_name(name).map(|()| Response::Done(format!("dropped {name}")))
    }

    pub(super) fn read(&mut self, rest: &str) -> Result<Response> {
        ensure!(!rest.is_empty() && rest != "-", error!(Setting, "give a file"));
        // Completion writes a path as a shell would, but a plain one with spaces is fine too.
        let unquoted = shlex::split(rest)
            .filter(|words| words.len() == 1 && !std::path::Path::new(rest).exists())
            .map_or(rest.into(), |words| words.concat());
        let path = unquoted
            .strip_prefix("~/")
            .zip(std::env::home_dir())
            .map_or_else(|| unquoted.clone().into(), |(rest, home)| home.join(rest));
        let (text, runtime) = (input::read_text(&path)?, self.chat.runtime());
        ensure!(
            !text.trim().is_empty(),
            error!(Request, "{} is empty", path.display()).with_hint("give a file with text")
        );
        let tokens = runtime.raw_prompt(&text)?.len();
        if tokens >= runtime.context() {
            return Err(runtime.too_long(tokens));
        }
        self.attached.push((text, self.chat.session().history().operations()));
        Ok(Response::Done(format!("read {}; it goes before your next message", counted(tokens, "token"))))
    }

    pub(super) fn system(&mut self, text: &str) -> Result<Response> {
        if text.is_empty() {
            let system = self.chat.session().history().transcript().system;
            return Ok(Response::View(
                json!({ "type": "ok", "system": system }),
                terminal::harmless(system.unwrap_or("there is no system prompt")),
            ));
        }
        self.chat.set_system(Some(text).filter(|&text| text != "off"))?;
        self.changed(if text == "off" { "removed the system prompt" } else { "set the system prompt" })
    }

    pub(super) fn set(&mut self, rest: &str) -> Result<Response> {
        let ((key, value), settings) = (first_word(rest), self.chat.settings());
        if key.is_empty() {
            return Ok(Response::View(json!({ "type": "ok", "settings": settings }), set::show(&settings)));
        }
        self.chat.set_settings(set::change(settings, key, value)?)?;
        let idle =
            if key == "think" && !self.chat.runtime().thinks() { ", though this model doesn't think" } else { "" };
        Ok(Response::Done(format!("{key} is now {value}{idle}")))
    }

    pub(super) fn history(&mut self, _: &str) -> Result<Response> {
        let transcript = self.chat.session().history().transcript();
        Ok(Response::View(views::history_record(&transcript), views::history(&transcript, 0)))
    }

    pub(super) fn tree(&mut self, _: &str) -> Result<Response> {
        let history = self.chat.session().history();
        let versions = history.versions().collect::<Vec<_>>();
        Ok(view(views::tree(&versions, history.branch())))
    }

    pub(super) fn diff(&mut self, rest: &str) -> Result<Response> {
        let ((old, new), history) = (first_word(rest), self.chat.session().history());
        ensure!(!old.is_empty(), error!(Setting, "give one or two branches or marks"));
        Ok(view(views::diff(
            &history.version(old)?,
            &history.version(if new.is_empty() { history.branch() } else { new })?,
        )))
    }

    pub(super) fn context(&mut self, _: &str) -> Result<Response> {
        views::context(&self.chat).map(view)
    }

    pub(super) fn stats(&mut self, _: &str) -> Result<Response> {
        let status = self.chat.runtime().status()?;
        let text = views::stats(&status, self.last.as_ref().zip(self.chat.miss()));
        let tiers: serde_json::Map<_, _> =
            status.tiers.iter().map(|&(name, bytes)| (name.into(), bytes.into())).collect();
        Ok(Response::View(json!({ "type": "ok", "message": text, "stats": status.stats, "tier_bytes": tiers }), text))
    }

    pub(super) fn verify(&mut self, _: &str) -> Result<Response> {
        let row = verify::check_live(&self.chat)?;
        self.passed &= !row.failed();
        ensure!(
            !row.failed(),
            error!(Request, "FAIL: the cached state differs from a cold run")
                .with_hint("please report this, and use --no-cache meanwhile")
        );
        Ok(Response::View(json!({ "type": "ok", "stage": row }), verify::table(&[row])))
    }

    pub(super) fn help(&mut self, _: &str) -> Result<Response> {
        let lines = commands::COMMANDS
            .iter()
            .map(|command| format!("{:24}{}\n", format!("{} {}", command.name, command.usage), command.about));
        let keys = "\nTab completes. Ctrl-C stops a reply. For several lines, paste them, press Alt-Enter, or put them between \"\"\".";
        Ok(view(lines.collect::<String>() + keys))
    }
}

fn view(text: String) -> Response {
    Response::View(json!({ "type": "ok", "message": anstream::adapter::strip_str(&text).to_string() }), text)
}

fn name_turns(turns: &RangeInclusive<usize>) -> String {
    if turns.start() == turns.end() {
        format!("turn {}", turns.start())
    } else {
        format!("turns {}-{}", turns.start(), turns.end())
    }
}

fn describe(action: Option<Action>) -> String {
    match action {
        Some(Action::Ask) => "the last turn".into(),
        Some(action) => format!("/{action:?}").to_lowercase(),
        // Another process has only just made it.
        None => "a change".into(),
    }
}
