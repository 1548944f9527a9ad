//! The latest responses, each with its whole conversation, so that a request can go on from any of them.
//!
//! They are kept in memory alone, and those that were used longest ago make way.

use crate::Message;
use indexmap::IndexMap;
use serde_json::Value;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const LIMIT_BYTES: usize = 64 << 20;
/// What a message or a call takes beside its texts.
const OVERHEAD_BYTES: usize = 192;

#[derive(Default)]
pub struct Store(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// With the latest used last.
    by_id: IndexMap<String, Arc<Stored>>,
    bytes: usize,
}

pub struct Stored {
    /// The response, as it was sent.
    pub json: String,
    /// Without its instructions, which aren't carried on.
    pub messages: Vec<Message>,
}

impl Store {
    pub fn get(&self, id: &str) -> Option<Arc<Stored>> {
        let mut kept = self.kept();
        let last = kept.by_id.len().checked_sub(1)?;
        let index = kept.by_id.get_index_of(id)?;
        kept.by_id.move_index(index, last);
        Some(kept.by_id[last].clone())
    }

    /// Says whether there was one.
    pub fn remove(&self, id: &str) -> bool {
        let mut kept = self.kept();
        let Some(removed) = kept.by_id.shift_remove(id) else { return false };
        kept.bytes -= removed.bytes();
        true
    }

    pub(super) fn add(&self, id: String, stored: Stored) {
        let mut kept = self.kept();
        kept.bytes += stored.bytes();
        kept.by_id.insert(id, stored.into());
        while kept.bytes > LIMIT_BYTES
            && let Some((_, oldest)) = kept.by_id.shift_remove_index(0)
        {
            kept.bytes -= oldest.bytes();
        }
    }

    /// An item of a response's output, whose id has the response's in it, and the size of that response.
    pub(super) fn item(&self, id: &str) -> Option<(Value, usize)> {
        let stored = self.get(&format!("resp_{}", id.split('_').nth(1)?))?;
        let response: Value = serde_json::from_str(&stored.json).ok()?;
        let item = response["output"].as_array()?.iter().find(|item| item["id"] == id)?;
        Some((item.clone(), stored.json.len()))
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stored {
    fn bytes(&self) -> usize {
        self.json.len() + bytes_of(&self.messages)
    }
}

pub fn bytes_of(messages: &[Message]) -> usize {
    let of_message = |message: &Message| {
        let calls = message.tool_calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        let texts = [&message.reasoning, &message.tool_call_id].into_iter().flatten().map(String::len);
        message.content.len() + calls.chain(texts).sum::<usize>() + OVERHEAD_BYTES * (1 + message.tool_calls.len())
    };
    messages.iter().map(of_message).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_response_that_was_used_longest_ago_makes_way() {
        let store = Store::default();
        let add = |id: &str| {
            let messages = vec![Message::user("a".repeat(LIMIT_BYTES * 2 / 5))];
            store.add(id.into(), Stored { json: String::new(), messages });
        };
        add("first");
        add("second");
        store.get("first").unwrap();
        add("third");
        assert_eq!(["first", "second", "third"].map(|id| store.get(id).is_some()), [true, false, true]);
    }
}
