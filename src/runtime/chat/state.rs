//! A chat's state, and what can be read of it.

use super::footing::Footing;
use super::miss::LastTurn;
use super::window::Counts;
use crate::cache::Epoch;
use crate::message::Message;
use crate::runtime::chats::Chats;
use crate::runtime::claim::Claim;
use crate::runtime::instance::{Runtime, WeakRuntime};
use crate::runtime::prompt::Encoded;
use crate::runtime::request::Request;
use crate::runtime::settings::Settings;
use crate::session::{Archive, History, Session};
use crate::step::Token;

/// A conversation. Turn N is the Nth question and its reply, counted from 1.
///
/// Every change but [forgetting](Self::destroy) can be undone, and one that fails changes nothing. In a saved chat,
/// a change is on disk when its method returns.
pub struct Chat {
    pub(super) runtime: Runtime,
    /// Those that it has been moved from. While someone else keeps one, that may have its K/V.
    pub(super) former_runtimes: Vec<WeakRuntime>,
    pub(super) chats: Chats,
    pub(super) session: Session,
    /// The epoch from before the history was last read, if the chat's K/V may be written.
    pub(super) epoch: Option<Epoch>,
    /// How much the history had forgotten when the K/V in memory was last purged.
    pub(super) purged: usize,
    /// Holds the settings that aren't saved.
    pub(super) unsaved: Settings,
    pub(super) counts: Counts,
    pub(super) footing: Footing,
    /// The latest prompt and reply, which the next may resemble.
    pub(super) previous: Vec<Token>,
    pub(super) last_turn: Option<LastTurn>,
    /// Whether it has sent a prompt, which may have left K/V files even if it got no reply.
    pub(super) has_asked: bool,
}

impl Chat {
    pub(super) fn resume(runtime: &Runtime, chats: &Chats, session: Session) -> Self {
        Self {
            runtime: runtime.clone(),
            former_runtimes: Vec::new(),
            chats: chats.clone(),
            epoch: None,
            purged: session.history().forgotten(),
            session,
            unsaved: Settings::default(),
            counts: Counts::default(),
            footing: Footing::default(),
            previous: Vec::new(),
            last_turn: None,
            has_asked: false,
        }
    }

    /// The name that it is saved under. It has none once a [`sync`](Self::sync) finds it removed.
    pub fn name(&self) -> Option<&str> {
        let is_saved = self.session.store().is_saved() && !self.session.is_removed();
        is_saved.then_some(&self.session.summary().name)
    }

    /// What it runs on.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Its branches and marks, and the turns of each.
    pub fn history(&self) -> &History {
        self.session.history()
    }

    /// The whole of it, as [`Chats::export`] gives a saved one.
    pub fn export(&self) -> Archive {
        self.session.archive()
    }

    /// The current branch's messages, any system prompt first.
    pub fn messages(&self) -> Vec<Message> {
        self.history().transcript().messages()
    }

    /// How many turns the current branch has.
    pub fn turns(&self) -> usize {
        self.history().transcript().turns.len()
    }

    /// The current branch. The first is `main`.
    pub fn branch(&self) -> &str {
        self.history().branch()
    }

    /// Whether replies come from shifted K/V, and so may differ from a cold run's.
    pub fn is_approximate(&self) -> bool {
        self.footing.tokens().is_marked()
    }

    /// What became of the latest reply that this value made.
    pub fn last_turn(&self) -> Option<&LastTurn> {
        self.last_turn.as_ref()
    }

    /// The settings that replies are made with.
    pub fn settings(&self) -> Settings {
        // An imported chat may have only a date, and takes the rest from its model.
        let saved = self.runtime.settings().overlaid_with(self.history().settings());
        Settings { logprobs: self.unsaved.logprobs, priorities: self.unsaved.priorities.clone(), ..saved }
    }

    pub(super) fn claim(&self) -> Claim {
        Claim::Chat { owner: self.session.summary().owner, epoch: self.epoch }
    }

    /// Gives a prompt whatever shifted K/V it still begins with.
    pub(super) fn on_held_kv(&self, prompt: Encoded) -> Encoded {
        Encoded { tokens: self.footing.tokens().continued_as(prompt.tokens.ids), ..prompt }
    }

    /// A request whose K/V is this chat's.
    pub(super) fn request(&self, prompt: Encoded, settings: &Settings) -> Request {
        let mut request = Request::new(prompt.into(), settings);

        request.hold = true;
        request.inner.claim = self.claim();
        request
    }
}
