//! One conversation as a file of its own.

use super::openai;
use crate::{Message, Result};
use serde_json::{Value, json};

/// Messages in OpenAI's shape, as `{"messages": [...]}` on one line.
pub fn export_json(messages: &[Message]) -> String {
    json!({ "messages": messages }).to_string()
}

/// Messages as a document, each under a heading that names its role.
pub fn export_markdown(title: &str, messages: &[Message]) -> String {
    let mut text = format!("# {title}\n");
    for message in messages {
        text += &format!("\n## {:?}\n\n{}\n", message.role, message.content);
    }
    text
}

/// Reads messages in OpenAI's shape: a list, or an object that has one as `messages`. Errors call the text `name`.
pub fn import_json(name: &str, text: &str) -> Result<Vec<Message>> {
    let shape = r#"give {"messages": [{"role": ..., "content": ...}]}"#;
    let whole: Value =
        serde_json::from_str(text).map_err(|cause| error!(Request, "{name} isn't JSON ({cause})").with_hint(shape))?;
    let list = whole.get("messages").unwrap_or(&whole);
    ensure!(list.is_array(), error!(Request, "{name} has no list of messages").with_hint(shape));
    openai::messages(list)
}
