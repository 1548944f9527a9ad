//! Finding a text in saved chats. They are read through, with no index, so what is forgotten is in no other place.

use super::chats::Chats;
use crate::error::{Error, Result};
use crate::session::{Node, Session, Store, Summary};
use regex::{Regex, RegexBuilder};
use std::ops::Range;

const LONGEST_TEXT_BYTES: usize = 4096;
/// How much of a message an excerpt has before the text, and after it.
const BEFORE_CHARS: usize = 24;
const AFTER_CHARS: usize = 120;
/// Reading this many takes far longer than opening the store again.
const LEAST_CHATS_PER_THREAD: usize = 100;

/// A text to look for, in any letter case, and with any white space between its words.
#[derive(Clone, Debug)]
pub struct Query(Regex);

/// What a [search](Chats::search) has found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Found {
    /// By chat, the latest first, and then by branch and turn.
    pub hits: Vec<Hit>,
    /// What is wrong with each chat that may have it and couldn't be read. One that is damaged doesn't hide the others.
    pub failures: Vec<Error>,
}

/// A turn that has the text. One that several branches share is found once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// The chat's name.
    pub chat: String,
    /// A branch or mark that has the turn: the chat's current branch, if that does.
    pub branch: String,
    /// The turn's number, or 0 for the system prompt.
    pub turn: usize,
    /// The first place in it, on one line.
    pub excerpt: String,
    /// The bytes of the excerpt that are the text.
    pub found: Range<usize>,
}

impl Query {
    /// Refuses a text that is blank, or of over 4 KiB.
    pub fn new(text: &str) -> Result<Self> {
        let words: Vec<String> = text.split_whitespace().map(regex::escape).collect();
        ensure!(!words.is_empty(), error!(Setting, "give the text to look for"));
        let too_long = || error!(Request, "the text is too long to look for").with_hint("give up to 4 KiB of it");
        ensure!(text.len() <= LONGEST_TEXT_BYTES, too_long());
        RegexBuilder::new(&words.join(r"\s+")).case_insensitive(true).build().map(Self).map_err(|_| too_long())
    }

    /// Whether a node has it: in a root's system prompt, or in a turn's messages, reasoning, calls or results.
    pub fn is_in(&self, node: &Node) -> bool {
        texts_of(node).into_iter().any(|text| self.0.is_match(text))
    }

    fn find_in(&self, store: &Store, chats: &[Summary]) -> Found {
        let mut found = Found::default();
        for summary in chats {
            let name = &summary.name;
            match Session::of(store, summary.clone()) {
                Ok(session) => {
                    found.hits.extend(session.history().tree().nodes.iter().filter_map(|node| self.hit(name, node)));
                }
                Err(cause) => found.failures.push(cause.within(format_args!("in the chat `{name}`, "))),
            }
        }
        found
    }

    fn hit(&self, chat: &str, node: &Node) -> Option<Hit> {
        let (text, found) = texts_of(node).into_iter().find_map(|text| Some((text, self.0.find(text)?)))?;
        let start = text[..found.start()].char_indices().nth_back(BEFORE_CHARS).map_or(0, |(at, c)| at + c.len_utf8());
        let after = &text[found.end()..];
        let end = after.char_indices().nth(AFTER_CHARS).map_or(after.len(), |(at, _)| at);
        let [before, own, rest] = [&text[start..found.start()], found.as_str(), &after[..end]]
            .map(|part| part.replace(char::is_whitespace, " "));
        let before = if start > 0 { format!("…{before}") } else { before };
        Some(Hit {
            chat: chat.into(),
            branch: node.version.into(),
            turn: node.number,
            excerpt: format!("{before}{own}{rest}{}", if end < after.len() { "…" } else { "" }),
            found: before.len()..before.len() + own.len(),
        })
    }
}

impl Chats {
    /// Looks through all that the branches and marks of all chats show. What was erased or undone isn't found.
    pub fn search(&self, query: &Query) -> Result<Found> {
        let summaries = self.store.sessions_that_may_match(|text| query.0.is_match(text))?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let share = summaries.len().div_ceil(threads).max(LEAST_CHATS_PER_THREAD);
        std::thread::scope(|scope| {
            let mut readers = Vec::new();
            for part in summaries.chunks(share) {
                let store = self.store.beside()?;
                let reader = std::thread::Builder::new().spawn_scoped(scope, move || query.find_in(&store, part));
                readers.push(reader.map_err(|cause| error!(Memory, "can't start a thread to search ({cause})"))?);
            }
            let mut found = Found::default();
            for reader in readers {
                let part = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                found.hits.extend(part.hits);
                found.failures.extend(part.failures);
            }
            Ok(found)
        })
    }
}

fn texts_of<'a>(node: &Node<'a>) -> Vec<&'a str> {
    let Some(turn) = node.turn else { return node.system.into_iter().collect() };
    let mut texts: Vec<&str> = [turn.question, turn.reply, turn.reasoning].into_iter().flatten().collect();
    for message in turn.tool_use {
        texts.push(&message.content);
        texts.extend(message.reasoning.as_deref());
        texts.extend(message.tool_calls.iter().flat_map(|call| [call.name.as_str(), call.arguments.as_str()]));
    }
    texts
}
