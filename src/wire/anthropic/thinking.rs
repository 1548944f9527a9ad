//! Whether a client sees the model's thinking. One that doesn't gets it within the block's signature, and sends that
//! back, so that the next prompt is the same either way.

use crate::Result;
use crate::wire::fields::{field, invalid};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// How each signature of ours begins. Clients drop a block of thinking that has none.
const SIGNATURE: &str = "retake";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Shown,
    Omitted,
}

impl Visibility {
    pub fn read(body: &Value) -> Result<Self> {
        match field::<String>(body, "thinking.display")?.as_deref() {
            None | Some("summarized") => Ok(Self::Shown),
            // The last two show only notes of progress and titles, and our models write neither.
            Some("omitted" | "updates" | "titles") => Ok(Self::Omitted),
            Some(_) => Err(invalid("thinking.display", "isn't supported").with_hint("give summarized or omitted")),
        }
    }

    pub fn text(self, thinking: &str) -> &str {
        if self == Self::Shown { thinking } else { "" }
    }

    pub fn signature(self, thinking: &str) -> String {
        match self {
            Self::Shown => SIGNATURE.into(),
            Self::Omitted => format!("{SIGNATURE}{}", BASE64_STANDARD.encode(thinking)),
        }
    }
}

/// The thinking in a block that a client sends back. Only Anthropic can read its own signatures.
pub fn in_block(block: &Value) -> Result<String> {
    let hidden = block["signature"].as_str().and_then(|signature| signature.strip_prefix(SIGNATURE));
    let Some(hidden) = hidden.filter(|hidden| !hidden.is_empty()) else {
        return Ok(block["thinking"].as_str().unwrap_or_default().into());
    };
    BASE64_STANDARD.decode(hidden).ok().and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        error!(Request, "a `signature` of thinking is damaged").with_hint("send it back unchanged, or leave it out")
    })
}
