//! Where a chat's reply came from: all that it depends on but the messages.

use super::instance::Runtime;
use super::reply::Reply;
use super::saved_model::SavedModel;
use super::settings::Settings;
use crate::engine::FinishReason;
use crate::session::{Making, Turn};
use crate::step::Token;
use serde::{Deserialize, Serialize};

/// How a reply was made. A chat keeps one for the model's last message in each turn, until that is edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The model that made it.
    pub model: SavedModel,
    /// What that ran on, as far as it decides the bits: `cpu`, or a GPU with its driver.
    pub device: String,
    /// The [`Runtime::fingerprint`].
    pub fingerprint: String,
    /// The settings, with the reply's own seed.
    pub settings: Settings,
    /// All of its tokens, any end token included.
    pub token_ids: Vec<u32>,
    /// How many of the first it went on from, if it was continued or retried at a token. The others were sampled.
    pub kept_tokens: usize,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The stop string that ended it, if one did.
    pub stop_string: Option<String>,
    /// How many of the chat's oldest turns were out of the model's view.
    pub dropped_turns: usize,
    /// Whether it stood on shifted K/V.
    pub approximate: bool,
    /// The [`Reply::logits_hash`], until something in the chat is forgotten.
    #[serde(skip)]
    pub logits_hash: Option<String>,
}

impl Turn<'_> {
    /// How the model made its last message here. One that was edited, or imported without it, has none.
    pub fn origin(&self) -> Option<Origin> {
        let making = self.making?;
        Some(Origin { logits_hash: making.logits_hash.clone(), ..serde_json::from_str(&making.origin).ok()? })
    }
}

impl Origin {
    /// Whether the model ended it of its own accord.
    pub fn is_complete(&self) -> bool {
        matches!(self.finish_reason, FinishReason::Stop | FinishReason::ToolCalls) && self.stop_string.is_none()
    }
}

impl Runtime {
    /// A turn's origin, if its tokens are this model's: on any device, and from any place.
    pub(super) fn own_origin(&self, turn: &Turn) -> Option<Origin> {
        let origin = turn.origin()?;
        // A file may have been replaced by another model's, which spells other text with the same ids.
        let spells_the_reply = || {
            let reply = turn.reply.unwrap_or_default();
            let sampled = origin.settings.reply_start.as_ref().and_then(|start| reply.strip_prefix(start.as_str()));
            self.check_tokens(&origin.token_ids).is_ok()
                && self.detokenize(&origin.token_ids).contains(sampled.unwrap_or(reply).trim())
        };
        let is_own =
            origin.fingerprint == self.fingerprint() || (origin.model.name == self.model().name && spells_the_reply());
        is_own.then_some(origin)
    }

    /// What a chat keeps of how this reply went on from `kept`.
    pub(super) fn making(&self, settings: &Settings, kept: &[Token], reply: &Reply) -> Making {
        let origin = Origin {
            model: self.saved_model(),
            device: self.model().network.placement.hardware.identity(),
            fingerprint: self.fingerprint(),
            settings: Settings { seed: Some(reply.seed), ..settings.clone().dated() },
            token_ids: [kept, &reply.token_ids].concat(),
            kept_tokens: kept.len(),
            finish_reason: reply.finish_reason,
            stop_string: reply.stop_string.clone(),
            dropped_turns: reply.dropped_turns,
            approximate: reply.approximate,
            logits_hash: Some(reply.logits_hash.clone()),
        };
        // A call that was cut short is in no message, and neither is a stop string.
        let may_hide_text = !origin.is_complete() && (!settings.tools.is_empty() || origin.stop_string.is_some());
        Making {
            // Kept tokens may have a user's text in any place, such as a header that no message shows.
            unshown: (may_hide_text || !kept.is_empty()).then(|| self.detokenize(&origin.token_ids)),
            origin: serde_json::to_string(&origin).expect("an origin is plain data"),
            logits_hash: origin.logits_hash,
        }
    }
}
