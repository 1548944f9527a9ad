//! Editing a message in the user's own editor.

use crate::cli::{input, startup};
use crate::error::{Error, Result};
use crate::files::{self, Scratch};
use std::process::Command;

/// Its command line, if one is set.
pub fn editor() -> Option<String> {
    let is_set = |name| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty());
    is_set("VISUAL").or_else(|| is_set("EDITOR"))
}

pub fn edit(text: &str) -> Result<String> {
    let Some(editor) = editor() else {
        return Err(error!(Setting, "no editor is set").with_hint("set $EDITOR, or give the text"));
    };
    let words = shlex::split(&editor).unwrap_or_default();
    let Some((program, arguments)) = words.split_first() else {
        return Err(error!(Request, "$EDITOR isn't a command").with_hint("check its quotes"));
    };

    // A folder of its own, so that an editor's backup files are removed with it.
    let scratch = startup::home()?.scratch_folder();
    let failed = |cause| Error::io("write to", &scratch, cause);
    let own = Scratch::new_in(&scratch).map_err(failed)?;
    let path = own.folder.path().join("message.md");
    files::write_whole(&path, &[text.as_bytes(), b"\n"]).map_err(failed)?;

    let status = Command::new(program).args(arguments).arg(&path).status();
    let status = status.map_err(|cause| error!(Request, "can't run {editor} ({cause})").with_hint("check $EDITOR"))?;
    ensure!(status.success(), error!(Request, "{editor} failed ({status}), so nothing has changed"));
    input::read_text(&path)
}
