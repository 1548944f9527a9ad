//! Finishing the destruction of text that has left the store: its K/V files, editors' copies, and the store's own
//! unused space. The store keeps each purge until all of that is done, so whoever starts next can finish it.

use super::home::Home;
use crate::cache::{Id, Taint};
use crate::error::{Error, Result};
use crate::files;
use crate::session::{Purge, PurgeId, Store};
use std::collections::HashSet;

/// The pages that a purge may leave. Only the process that ordered it knows them.
pub struct Spared {
    pub purge: PurgeId,
    pub pages: HashSet<Id>,
}

impl Home {
    /// Finishes any forgetting or removal that a kill or a failure has cut short. If that fails, the error says what
    /// is left. Opening a runtime or the saved chats does this too, and it takes no time where there is none.
    pub fn finish_forgetting(&self) -> Result<()> {
        if Store::has_purges(&self.store_path())? {
            finish(&self.store()?, Some(self), None).map_err(|cause| cause.within("from an earlier removal, "))?;
        }
        Ok(())
    }
}

/// Finishes all of the store's purges, and returns how many K/V files that removed.
pub fn finish(store: &Store, home: Option<&Home>, spared: Option<&Spared>) -> Result<usize> {
    try_to_finish(store, home, spared).map_err(|cause| cause.with_hint("mend that, and the next start finishes it"))
}

fn try_to_finish(store: &Store, home: Option<&Home>, spared: Option<&Spared>) -> Result<usize> {
    let purges = store.purges().map_err(|cause| cause.within("the removed text's K/V files are left, since "))?;
    let Some(last) = purges.last() else { return Ok(0) };
    let taints: Vec<Taint> = purges.iter().map(|purge| taint(purge, spared)).collect();
    let removed = match home {
        Some(home) => remove_files(home, &taints)?,
        None => 0,
    };
    store.close_purges(last.id)?;
    Ok(removed)
}

fn taint(purge: &Purge, spared: Option<&Spared>) -> Taint {
    let tail = purge.others.as_deref().and_then(|others| serde_json::from_str(others).ok());
    let spared = spared.filter(|spared| spared.purge == purge.id);
    Taint {
        owner: purge.owner,
        tail: tail.unwrap_or_default(),
        innocent: spared.map(|spared| spared.pages.clone()).unwrap_or_default(),
    }
}

fn remove_files(home: &Home, taints: &[Taint]) -> Result<usize> {
    let left = |what: &str, folder: &std::path::Path, cause: std::io::Error| -> Error {
        error!(Store, "{what} that the removed text can be read from may be left in {} ({cause})", folder.display())
    };
    let folder = home.kv();
    let removed = folder.purge(&|label| taints.iter().any(|taint| taint.reaches(label)));
    let removed = removed.map_err(|cause| left("K/V files", folder.root(), cause))?;
    let scratch = home.scratch_folder();
    let in_use =
        files::Scratch::remove_abandoned(&scratch).map_err(|cause| left("an editor's files", &scratch, cause))?;
    ensure!(in_use == 0, left("an editor's files", &scratch, std::io::Error::other("the editor is still open")));
    Ok(removed)
}
