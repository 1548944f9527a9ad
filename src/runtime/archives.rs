//! Taking a whole chat out of its store, and putting one in.

use super::chats::{ChatInfo, Chats, Import};
use super::origin::Origin;
use super::saved_model::SavedModel;
use super::settings::Settings;
use crate::error::{ErrorKind, Result};
use crate::session::{Archive, Session};
use serde::Deserialize;
use serde_json::{Value, json};

impl Chats {
    /// The whole of a chat. [`Archive::hidden`] tells whether that has text which is out of view.
    pub fn export(&self, name: &str) -> Result<Archive> {
        Ok(Session::open(&self.store, name)?.archive())
    }

    /// Makes a chat of an archive. A name or a model in `how` replaces the archive's, as do settings that aren't the
    /// defaults.
    ///
    /// The last traces of a chat that it replaces go with [`Home::finish_forgetting`](crate::Home::finish_forgetting)
    /// or the next start. That rewrites the store, so it is best done once after many.
    pub fn restore(&self, archive: &Archive, how: &Import) -> Result<ChatInfo> {
        how.settings.validate()?;
        archive.check_records()?;
        let mut settings = archive.0.settings.clone();
        settings.extend(how.settings.changes_from(&Settings::default()));
        if settings.get("date").is_none_or(Value::is_null) {
            settings.insert("date".into(), json!(Settings::default().dated().date));
        }
        let setup = how.model.as_ref().map(SavedModel::to_setup).or_else(|| archive.0.model.clone());
        let setup = setup.unwrap_or_else(|| SavedModel::new("").to_setup());
        let name = how.name.as_deref().or(archive.name());
        Session::restore(&self.store, name, &setup, settings.into(), archive, how.if_taken).map(ChatInfo::of)
    }
}

impl Archive {
    /// What it was last run with. Another program's chat has none.
    pub fn model(&self) -> Option<SavedModel> {
        SavedModel::of_setup(self.0.model.clone()?)
    }

    /// Its settings, with the defaults for any that it leaves to its model.
    pub fn settings(&self) -> Settings {
        Settings::default().overlaid_with(&self.0.settings.clone().into())
    }

    /// Replaces those of its settings that differ from these.
    pub fn set_settings(&mut self, settings: &Settings) {
        let changes = settings.changes_from(&self.settings());
        let saved = settings.to_saved();
        self.0.settings.retain(|name, _| saved.get(name).is_some());
        self.0.settings.extend(changes);
    }

    /// Refuses what a session keeps as JSON, if a runtime couldn't read that.
    fn check_records(&self) -> Result<()> {
        let unreadable = |what: &str, cause| {
            error!(Request, "{what} can't be read ({cause})").with_hint("upgrade retake, or export the chat again")
        };
        let settings = Settings::deserialize(&self.0.settings).map_err(|cause| unreadable("its settings", cause))?;
        settings.validate().map_err(|cause| cause.with_kind(ErrorKind::Request).within("in its settings, "))?;
        Option::<SavedModel>::deserialize(&json!(self.0.model)).map_err(|cause| unreadable("its model", cause))?;
        for origin in self.0.turns.iter().filter_map(|turn| turn.origin.as_ref()) {
            Origin::deserialize(origin).map_err(|cause| unreadable("a reply's origin", cause))?;
        }
        Ok(())
    }
}
