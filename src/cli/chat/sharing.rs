//! `/save` and `/copy`: getting text out of a chat.

use super::repl::{Repl, Response};
use super::syntax::{number, typed_path};
use crate::cli::sessions::export;
use crate::cli::terminal::{self, Form, counted};
use crate::{Error, Result, files, wire};
use serde_json::json;
use std::path::{Path, PathBuf};

const FORCE: &str = "--force";

impl Repl {
    /// The file's ending chooses the form.
    pub fn save(&mut self, rest: &str) -> Result<Response> {
        let forced = rest.strip_suffix(FORCE).or(rest.strip_prefix(FORCE)).map(str::trim);
        let typed = forced.unwrap_or(rest);
        ensure!(!typed.is_empty(), error!(Setting, "give a file that ends in .md, .json or .retake"));
        let path = typed_path(typed);
        let target = target(&path, forced.is_some())?;
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let (text, what) = match ending.as_str() {
            "retake" => (export::whole(&self.chat.export()), "the whole chat"),
            "json" | "jsonl" => (wire::export_json(&self.chat.messages()) + "\n", "this branch as JSON messages"),
            _ => {
                let title = self.chat.name().unwrap_or("Chat");
                (wire::export_markdown(title, &self.chat.messages()), "this branch as Markdown")
            }
        };
        files::write_whole(&target, &[text.as_bytes()]).map_err(|cause| Error::io("write", &path, cause))?;
        Ok(Response::Done(format!("saved {what} to {}", path.display())))
    }

    pub fn copy(&mut self, rest: &str) -> Result<Response> {
        let turn = if rest.is_empty() { self.chat.turns() } else { number(rest)? };
        self.chat.history().check_range(turn..=turn)?;
        let reply = self.chat.history().transcript().turns[turn - 1].reply.filter(|reply| !reply.is_empty());
        let reply = reply.ok_or_else(|| error!(Request, "turn {turn} has no reply"))?;
        let is_copied = terminal::copy(reply);
        if self.form == Form::Json {
            let record = json!({ "type": "ok", "text": reply, "copied": is_copied });
            return Ok(Response::View { record, text: String::new() });
        }
        ensure!(is_copied, error!(Request, "there is no terminal to copy through").with_hint("use /save FILE"));
        let amount = counted(reply.chars().count(), "character");
        Ok(Response::Done(format!("gave reply {turn} ({amount}) to the terminal's clipboard")))
    }
}

/// The file to write. For a link, that is the one that it leads to.
fn target(path: &Path, may_replace: bool) -> Result<PathBuf> {
    let shown = path.display();
    let Ok(existing) = path.canonicalize() else {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), error!(Request, "there is no folder {}", folder.display()).with_hint("make it first"));
        return Ok(path.into());
    };
    ensure!(existing.is_file(), error!(Request, "{shown} isn't a plain file").with_hint("give a file's name"));
    ensure!(may_replace, error!(Request, "{shown} exists").with_hint("choose another name, or add --force"));
    Ok(existing)
}
