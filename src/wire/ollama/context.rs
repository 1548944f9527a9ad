//! A generation's `context`: numbers that stand for the conversation so far, which a client sends back to go on.
//!
//! Ours are the messages' JSON, three bytes to a number. Tokens would make a reply depend on how earlier ones were
//! sampled, and not on the messages alone.

use crate::wire::chat_file::export_json;
use crate::wire::exchange::parse;
use crate::wire::fields::invalid;
use crate::wire::openai;
use crate::{Message, Result};

const BYTES: usize = 3;

pub fn write(messages: &[Message]) -> Vec<u32> {
    let mut json = export_json(messages).into_bytes();
    json.resize(json.len().next_multiple_of(BYTES), b' ');
    json.as_chunks::<BYTES>().0.iter().map(|&[a, b, c]| u32::from_le_bytes([a, b, c, 0])).collect()
}

pub fn read(context: &[u32]) -> Result<Vec<Message>> {
    if context.is_empty() {
        return Ok(Vec::new());
    }
    let json: Vec<u8> = context.iter().flat_map(|number| number.to_le_bytes().into_iter().take(BYTES)).collect();
    parse(&json).and_then(|whole| openai::messages(&whole["messages"])).map_err(|_| {
        invalid("context", "isn't one that this server gave").with_hint("send it back unchanged, or leave it out")
    })
}
