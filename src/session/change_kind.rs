//! The kinds of change that can be undone, as callers see them. The log's own names stay free to differ.

use super::log::Action;

/// A kind of change to a chat. All but the first are named for the methods of [`Chat`](crate::Chat) that make them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// A question was sent, and answered.
    Turn,
    /// `retry` or `retry_at`
    Retry,
    /// `replay`
    Replay,
    /// `rewind` or `rewind_to`
    Rewind,
    /// `erase` or `erase_shifted`
    Erase,
    /// `edit`, `edit_reply` or `edit_result`
    Edit,
    /// `set_system`
    System,
    /// `set_settings`
    Set,
    /// `mark`
    Mark,
    /// `fork` or `fork_from`
    Fork,
    /// `switch`
    Switch,
    /// `drop_name`
    Drop,
    /// `give_result`
    Result,
    /// `continue_reply`
    Continue,
    /// `make_takes`
    Takes,
    /// `pick`
    Pick,
    /// `rename`
    Rename,
    /// `set_runtime`
    Model,
}

impl ChangeKind {
    /// Some actions can't be undone.
    pub(super) fn of(action: Action) -> Option<Self> {
        Some(match action {
            Action::Ask => Self::Turn,
            Action::Retry => Self::Retry,
            Action::Replay => Self::Replay,
            Action::Rewind => Self::Rewind,
            Action::Erase => Self::Erase,
            Action::Edit => Self::Edit,
            Action::System => Self::System,
            Action::Set => Self::Set,
            Action::Mark => Self::Mark,
            Action::Fork => Self::Fork,
            Action::Switch => Self::Switch,
            Action::Drop => Self::Drop,
            Action::Result => Self::Result,
            Action::Continue => Self::Continue,
            Action::Takes => Self::Takes,
            Action::Pick => Self::Pick,
            Action::Rename => Self::Rename,
            Action::Model => Self::Model,
            Action::Version | Action::Start | Action::Reopen | Action::Forget | Action::Undo | Action::Redo => {
                return None;
            }
        })
    }
}
