//! Messages that each name their parent, as chat apps keep them, and the branches that they make.

use super::imported::{Imported, Skipped};
use crate::{Archive, Message, Result, Role};
use serde_json::Value;
use std::collections::HashMap;

/// A chat's name may have 100, which leaves room for a number.
const LONGEST_TITLE_CHARS: usize = 90;
const MOST_BRANCHES: usize = 10_000;

pub struct Post<'a> {
    pub id: &'a Value,
    pub parent: &'a Value,
    /// There is none for a root, or for what was skipped.
    pub message: Option<Message>,
}

/// The posts come oldest first. The main branch ends at `current`, or else at the last of them.
pub fn branches(title: &Value, mut posts: Vec<Post>, current: &Value, mut skipped: Skipped) -> Result<Imported> {
    let index_of: HashMap<&Value, usize> = posts.iter().map(|post| post.id).zip(0..).collect();
    let parents: Vec<Option<usize>> = posts.iter().map(|post| index_of.get(post.parent).copied()).collect();
    let mut is_end = vec![true; posts.len()];
    for &parent in parents.iter().flatten() {
        is_end[parent] = false;
    }
    let current = index_of.get(current).copied().or_else(|| is_end.iter().rposition(|&is_end| is_end));
    let current = current.ok_or_else(|| error!(Request, "it has no messages"))?;
    is_end[current] = true;
    let ends: Vec<usize> = (0..posts.len()).filter(|&post| is_end[post]).collect();
    ensure!(ends.len() <= MOST_BRANCHES, error!(Request, "it has over {MOST_BRANCHES} branches"));

    for &end in &ends {
        skip_late_system_messages(&mut posts, &path_to(end, &parents)?, &mut skipped);
    }
    let branch = |&end: &usize| {
        let path = path_to(end, &parents).expect("it has been followed once");
        joined(path.into_iter().filter_map(|post| posts[post].message.as_ref()))
    };
    let current = ends.partition_point(|&end| end < current);
    Ok(skipped.of(Archive::of_branches(name_of(title), ends.iter().map(branch), current)?))
}

/// A title as a chat's name.
pub fn name_of(title: &Value) -> Option<String> {
    let title = title.as_str().map(String::from).or_else(|| title.as_number().map(ToString::to_string))?;
    let words: Vec<&str> =
        title.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    let name: String = words.join(" ").chars().take(LONGEST_TITLE_CHARS).collect();
    (!name.is_empty()).then(|| name.trim_end().into())
}

fn path_to(end: usize, parents: &[Option<usize>]) -> Result<Vec<usize>> {
    let mut path: Vec<usize> =
        std::iter::successors(Some(end), |&post| parents[post]).take(parents.len() + 1).collect();
    ensure!(
        path.len() <= parents.len(),
        error!(Request, "its messages are each other's parents").with_hint("export it again")
    );
    path.reverse();
    Ok(path)
}

/// A chat has one system prompt, at its start.
fn skip_late_system_messages(posts: &mut [Post], path: &[usize], skipped: &mut Skipped) {
    let first = path.iter().position(|&post| posts[post].message.is_some()).unwrap_or(0);
    for &post in &path[first + 1..] {
        if posts[post].message.take_if(|message| message.role == Role::System).is_some() {
            skipped.note("later system message");
        }
    }
}

/// Apps store one reply as several messages, such as its reasoning and then its answer.
fn joined<'a>(messages: impl Iterator<Item = &'a Message>) -> Vec<Message> {
    let mut whole: Vec<Message> = Vec::new();
    for message in messages {
        let is_open = |last: &&mut Message| last.role == Role::Assistant && last.tool_calls.is_empty();
        let Some(last) = whole.last_mut().filter(is_open).filter(|_| message.role == Role::Assistant) else {
            whole.push(message.clone());
            continue;
        };
        last.content = paragraphs([last.content.as_str(), &message.content]);
        let reasoning = paragraphs([&last.reasoning, &message.reasoning].into_iter().flatten().map(String::as_str));
        last.reasoning = Some(reasoning).filter(|reasoning| !reasoning.is_empty());
        last.tool_calls.clone_from(&message.tool_calls);
    }
    whole
}

/// Those that have text, with an empty line between each two.
pub fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A question of nothing but an image, say, keeps its place as `[image]`.
pub fn question_or_stand_in(text: String, skipped_kind: Option<&str>) -> Option<Message> {
    let text = if text.is_empty() { format!("[{}]", skipped_kind?) } else { text };
    Some(Message::new(Role::User, text))
}
