//! A request line of OpenAI's batch files.

use super::message;
use crate::{Message, Result};
use serde_json::{Map, Value};

const URL: &str = "/v1/chat/completions";

pub struct BatchLine {
    pub messages: Vec<Message>,
    /// The request, which has its settings.
    pub body: Value,
}

impl BatchLine {
    /// If `fields` are such a line, reads it and takes its parts out of them.
    pub fn take_from(fields: &mut Map<String, Value>) -> Result<Option<Self>> {
        if !(fields.get("body").is_some_and(Value::is_object) && fields.contains_key("url")) {
            return Ok(None);
        }
        let [body, url, _] = ["body", "url", "method"].map(|name| fields.shift_remove(name).unwrap_or_default());
        ensure!(url == URL, error!(Request, "the url {url} isn't supported").with_hint(format!("use {URL}")));
        ensure!(
            body["n"].is_null() || body["n"] == 1,
            error!(Request, "`n` isn't supported in a file").with_hint("repeat the row with other seeds")
        );
        Ok(Some(Self { messages: message::messages(&body["messages"])?, body }))
    }
}
