//! Moving a chat to another model. Undo and redo are here, since they may have to move it too.

use super::footing::Footing;
use super::state::Chat;
use super::window::Counts;
use crate::error::Result;
use crate::runtime::instance::{Runtime, WeakRuntime};
use crate::runtime::saved_model::SavedModel;
use crate::session::{Session, Setup};
use std::mem;

impl Chat {
    /// Goes on with this runtime's model and the same settings, so that a [`retry`](Self::retry) compares two models.
    /// The chat lets go of the old runtime. Settings that the new model can't honor are refused.
    pub fn set_runtime(&mut self, runtime: &Runtime) -> Result<()> {
        runtime.check_settings(&self.settings())?;
        let [from, to] = [&self.runtime, runtime].map(|runtime| runtime.saved_model().to_setup());
        if from != to {
            self.session.change_setup(from, to)?;
        }
        self.move_to(runtime.clone());
        Ok(())
    }

    /// Takes back the last change, whatever it was. For a change of model, that loads the old one again unless its
    /// runtime is still open.
    pub fn undo(&mut self) -> Result<()> {
        self.reverse(self.history().setup_after_undo().cloned(), Session::undo)
    }

    /// Makes the change that was last undone again.
    pub fn redo(&mut self) -> Result<()> {
        self.reverse(self.history().setup_after_redo().cloned(), Session::redo)
    }

    /// The former runtimes that are still open.
    pub(super) fn open_former_runtimes(&self) -> impl Iterator<Item = Runtime> {
        self.former_runtimes.iter().filter_map(WeakRuntime::upgrade)
    }

    /// Any model is loaded first, so that nothing has changed if that fails.
    fn reverse(&mut self, setup: Option<Setup>, reverse: fn(&mut Session) -> Result<()>) -> Result<()> {
        let runtime = setup.and_then(SavedModel::of_setup).map(|model| self.runtime_of(&model)).transpose()?;
        self.change(reverse)?;
        if let Some(runtime) = runtime {
            self.move_to(runtime);
        }
        Ok(())
    }

    fn runtime_of(&self, model: &SavedModel) -> Result<Runtime> {
        let mut open = [self.runtime.clone()].into_iter().chain(self.open_former_runtimes());
        open.find(|runtime| runtime.saved_model() == *model).map_or_else(|| self.runtime.open_beside(model), Ok)
    }

    fn move_to(&mut self, runtime: Runtime) {
        if runtime.is_same_as(&self.runtime) {
            return;
        }
        self.footing = Footing::default();
        self.counts = Counts::default();
        self.previous.clear();
        self.former_runtimes.retain(|former| former.upgrade().is_some_and(|former| !former.is_same_as(&runtime)));
        self.former_runtimes.push(mem::replace(&mut self.runtime, runtime).downgrade());
        // The new runtime may have another home. Until a sync succeeds, the chat only writes no K/V.
        self.epoch = None;
        let _ = self.sync();
    }
}
