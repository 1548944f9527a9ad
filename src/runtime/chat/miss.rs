//! What a chat can tell of its latest reply, and above all why the cache didn't serve more of it.

use crate::cache::common_len;
use crate::runtime::instance::Runtime;
use crate::runtime::reply::Reply;
use crate::step::Token;

/// What became of a chat's latest reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LastTurn {
    /// Why its prompt wasn't reused further than it was.
    pub miss: Miss,
    /// After a retry or a replay, the new branch that has what it replaced. After another change to a reply, the one
    /// that has what another process did to the current branch meanwhile.
    pub replaced_on: Option<String>,
    /// The new branch that has this turn, if another process changed the current one while the reply was made.
    pub moved_to: Option<String>,
}

/// Why a prompt wasn't reused further than it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss {
    /// Only what was new was computed.
    None,
    /// [`Options::cache`](crate::Options::cache) is off.
    CacheOff,
    /// Neither memory nor disk had more of it.
    NeverSeen,
    /// It differs from the one before from this token on.
    Changed(usize),
    /// Old turns left the model's view, which moved all the others.
    TurnsDropped,
    /// Its pages had been evicted.
    Evicted,
    /// A recurrent model had no later state to resume from.
    NoState,
}

impl Miss {
    /// `held` is what the chat had K/V for when it sent `prompt`.
    pub(super) fn explain(runtime: &Runtime, held: &[Token], prompt: &[Token], reply: &Reply) -> Self {
        let common = common_len(held, prompt);
        // A prompt's last token is always computed.
        let lost_some = reply.cached_tokens + 1 < common;
        let only_grew_or_shrank = common + 1 >= held.len().min(prompt.len());
        if !runtime.options().cache {
            Self::CacheOff
        } else if lost_some && runtime.is_recurrent() {
            Self::NoState
        } else if lost_some {
            Self::Evicted
        } else if held.is_empty() && reply.disk_tokens == 0 {
            Self::NeverSeen
        } else if reply.cached_tokens > common || only_grew_or_shrank {
            Self::None
        } else if reply.dropped_turns > 0 {
            Self::TurnsDropped
        } else {
            Self::Changed(common)
        }
    }
}
