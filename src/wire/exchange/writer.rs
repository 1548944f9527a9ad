//! How a dialect answers: event by event, or all at once.

use crate::{Reply, Update};
use serde_json::Value;
use std::hash::{BuildHasher, RandomState};

/// It is given every part, whether the response is streamed or not.
pub trait Writer: Send {
    /// What a stream begins with, before there is any news.
    fn begin(&mut self) -> Vec<Event> {
        Vec::new()
    }

    /// `index` counts the request's replies.
    fn add(&mut self, index: usize, part: Part) -> Vec<Event>;

    /// What keeps a silent stream alive. Many clients don't count a mere comment, which is sent if there is nothing.
    fn idle(&mut self) -> Option<Event> {
        None
    }

    /// What a stream ends with, once every reply has.
    fn end(&mut self) -> Vec<Event>;

    /// What it ends with instead. `error` is the body that the dialect has for a failure.
    fn fail(&mut self, error: Value) -> Vec<Event>;

    /// A response that isn't streamed, in pieces.
    fn whole(self: Box<Self>) -> Box<dyn Iterator<Item = String> + Send>;
}

/// News of one reply.
pub enum Part {
    Update(Update),
    Reply(Box<Reply>),
}

pub struct Event {
    pub name: Option<&'static str>,
    pub data: String,
}

impl Event {
    pub fn unnamed(data: impl ToString) -> Self {
        Self { name: None, data: data.to_string() }
    }

    /// One whose data has its name as `type`, before the `fields`.
    pub fn typed(name: &'static str, fields: Value) -> Self {
        let mut data = serde_json::Map::from_iter([("type".into(), name.into())]);
        if let Value::Object(fields) = fields {
            data.extend(fields);
        }
        Self { name: Some(name), data: Value::Object(data).to_string() }
    }
}

/// The classes of error that clients tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Request,
    ContextFull,
    Key,
    Forbidden,
    Missing,
    TooLarge,
    Crowded,
    Server,
}

/// 32 digits that nobody can guess, since an id may stand for a stored conversation.
pub fn new_id() -> String {
    let [high, low] = [0, 1].map(|half| RandomState::new().hash_one(half));
    format!("{high:016x}{low:016x}")
}

/// In seconds since the Unix epoch.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
