//! Saved chats as a whole: listing, reading, renaming, importing and removing them. None of this needs a model.

use super::home::Home;
use super::purging::{self, Spared};
use super::saved_model::SavedModel;
use super::settings::Settings;
use crate::error::Result;
use crate::message::Message;
use crate::session::{History, Holders, IfTaken, Session, Store, Summary};
use std::time::{Duration, SystemTime};

/// The chats of one [`Home`]. Other processes may use them at the same time.
///
/// [`Chat::open_in`](crate::Chat::open_in) goes on with one, and [`wire`](crate::wire) reads and writes their files.
///
/// ```no_run
/// let chats = retake::Home::platform()?.chats()?;
/// for chat in chats.list()? {
///     for version in chats.read(&chat.name)?.versions() {
///         println!("{} {}: {} turns", chat.name, version.name, version.transcript.turns.len());
///     }
/// }
/// # Ok::<(), retake::Error>(())
/// ```
#[derive(Clone)]
pub struct Chats {
    pub(super) store: Store,
    /// Where their K/V files are.
    pub(super) home: Option<Home>,
}

/// What is known of a saved chat without reading it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatInfo {
    /// No two chats share one.
    pub name: String,
    /// What it was last run with. An imported chat may have none yet.
    pub model: Option<SavedModel>,
    /// The time of its last change.
    pub updated: SystemTime,
}

/// How [`Chats::import`] makes a chat.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Import {
    /// By default it is named for the day.
    pub name: Option<String>,
    /// What to do if a chat has that name.
    pub if_taken: IfTaken,
    /// By default, whichever it is first opened with.
    pub model: Option<SavedModel>,
    /// Those left at their defaults come from the model, when the chat is opened.
    pub settings: Settings,
}

impl Home {
    /// Its saved chats. This creates their file if there is none.
    pub fn chats(&self) -> Result<Chats> {
        let chats = Chats { store: self.store()?, home: Some(self.clone()) };
        // What is left stays on record, and `finish_forgetting` tells of it.
        let _ = chats.finish_purges(None);
        Ok(chats)
    }
}

impl Chats {
    /// No chats at first, and none that is ever written to disk.
    pub fn in_memory() -> Result<Self> {
        Ok(Self { store: Store::in_memory()?, home: None })
    }

    /// All of them, the latest first.
    pub fn list(&self) -> Result<Vec<ChatInfo>> {
        Ok(self.store.sessions()?.into_iter().map(ChatInfo::of).collect())
    }

    /// The chat of this name, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<ChatInfo>> {
        Ok(self.store.find(name)?.map(ChatInfo::of))
    }

    /// The same, where having none is an error that suggests a name.
    pub fn get(&self, name: &str) -> Result<ChatInfo> {
        self.store.get(name).map(ChatInfo::of)
    }

    /// The latest chat in which something was done. One that was only opened is passed over.
    pub fn latest(&self) -> Result<Option<ChatInfo>> {
        for chat in self.list()? {
            let history = self.read(&chat.name)?;
            if history.operations() > 1 || !history.transcript().turns.is_empty() {
                return Ok(Some(chat));
            }
        }
        Ok(None)
    }

    /// A chat as it is now, with all its branches and marks.
    pub fn read(&self, name: &str) -> Result<History> {
        Ok(Session::open(&self.store, name)?.into_history())
    }

    /// Gives a chat another name. One that is taken is refused. Whoever has the chat open can go on with it.
    pub fn rename(&self, name: &str, new_name: &str) -> Result<()> {
        self.store.rename(&self.store.get(name)?, new_name)
    }

    /// Makes a chat of these messages. A system prompt must come first.
    pub fn import(&self, messages: &[Message], how: &Import) -> Result<ChatInfo> {
        how.settings.validate()?;
        let name = how.name.as_deref();
        let setup = how.model.clone().unwrap_or_else(|| SavedModel::new("")).to_setup();
        let settings = how.settings.clone().dated().changes_from(&Settings::default()).into();
        let session = Session::create(&self.store, name, &setup, settings, messages, how.if_taken)?;
        if how.if_taken == IfTaken::Replace {
            self.finish_purges(None)?;
        }
        Ok(ChatInfo::of(session.summary().clone()))
    }

    /// Removes a chat for good, with its K/V files. Whoever has it open can save no more of it. If the chat is gone
    /// and something of it is left, the error says what, and the next start removes it.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.store.remove(&self.store.get(name)?)?;
        self.finish_purges(None)
    }

    /// The chats and the named prefixes that hold exactly this text, in view or not.
    pub fn holders(&self, text: &str) -> Result<Holders> {
        self.store.holders(text)
    }

    /// The last thousand lines that were [noted](crate::Chat::note_typed_line) in any of the chats, oldest first.
    pub fn typed_lines(&self) -> Result<Vec<String>> {
        self.store.lines()
    }

    pub(super) fn finish_purges(&self, spared: Option<&Spared>) -> Result<()> {
        purging::finish(&self.store, self.home.as_ref(), spared)?;
        Ok(())
    }
}

impl ChatInfo {
    pub(super) fn of(summary: Summary) -> Self {
        let updated = SystemTime::UNIX_EPOCH + Duration::from_millis(summary.updated_ms.try_into().unwrap_or(0));
        Self { name: summary.name, model: SavedModel::of_setup(summary.setup), updated }
    }
}
