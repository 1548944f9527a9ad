//! `/model`, and loading another model in mid-chat.

use super::repl::{Repl, Response};
use super::syntax::typed_path;
use crate::cli::{interrupt, terminal};
use crate::{Result, Runtime, SavedModel, Setting};
use serde_json::json;

impl Repl {
    /// The new model gets the old one's formats and context.
    pub fn model(&mut self, name: &str) -> Result<Response> {
        let old = self.chat.runtime().saved_model();
        if name.is_empty() {
            let device = self.chat.runtime().device();
            let text = terminal::harmless(&format!("{} on {device}", old.name));
            return Ok(Response::View { record: json!({ "type": "ok", "model": old.name, "device": device }), text });
        }
        let wanted = SavedModel { name: typed_path(name).to_string_lossy().into(), ..old.clone() };
        let runtime = match self.load(&wanted) {
            Err(cause) if cause.setting() == Some(Setting::Context) && wanted.context.is_some() => {
                let runtime = self.load(&SavedModel { context: None, ..wanted })?;
                terminal::note(format_args!("this model's context is only {} tokens", runtime.context()));
                runtime
            }
            outcome => outcome?,
        };
        let new = runtime.saved_model();
        if new == old {
            return Ok(Response::Done("that is the model already".into()));
        }
        self.chat.set_runtime(&runtime)?;
        self.last_reply = None;
        let advice = if self.chat.turns() > 0 { "; /retry asks it the last question" } else { "" };
        Ok(Response::Done(format!("now with {} on {}{advice}", new.short_name(), runtime.device())))
    }

    pub fn load(&self, model: &SavedModel) -> Result<Runtime> {
        let runtime = self.chat.runtime();
        if *model == runtime.saved_model() {
            return Ok(runtime.clone());
        }
        let open = || runtime.open_beside(model);
        // A download can only be stopped with the process, which a saved chat survives.
        if self.chat.name().is_some() { interrupt::fatal_during(open) } else { open() }
    }
}
