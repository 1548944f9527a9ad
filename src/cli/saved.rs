//! The flags that name a saved chat, and opening one with the other flags.

use super::flags::Flags;
use super::startup::Started;
use crate::{Chat, ChatInfo, Chats, Result};

#[derive(clap::Args, Default, PartialEq)]
pub struct Which {
    /// Open or create a saved chat of this name
    #[arg(short, long, value_name = "NAME")]
    session: Option<String>,
    /// Reopen the latest chat
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    resume: bool,
}

impl Which {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Without either flag it is a new chat. Other flags that are given replace what a saved one had.
    pub fn open(&self, chats: &Chats, flags: &Flags) -> Result<Chat> {
        let saved = self.find(chats)?;
        // Only the chat keeps the model loaded, so that it can change to another.
        let Started { runtime, preset, .. } = flags.start(saved.as_ref().and_then(|saved| saved.model.as_ref()))?;
        let name = saved.map(|saved| saved.name).or(self.session.clone());
        let mut chat = Chat::open_in(&runtime, chats, name.as_deref(), &preset)?;
        chat.reopen_with(flags.settings(chat.settings())?)?;
        let system = preset.system.as_deref();
        if system.is_some() && system != chat.history().transcript().system {
            chat.set_system(system)?;
        }
        Ok(chat)
    }

    fn find(&self, chats: &Chats) -> Result<Option<ChatInfo>> {
        if let Some(name) = &self.session {
            return chats.find(name);
        }
        if !self.resume {
            return Ok(None);
        }
        let latest = chats.latest()?;
        ensure!(latest.is_some(), error!(Request, "there is no chat to continue").with_hint("start one with `retake`"));
        Ok(latest)
    }
}
