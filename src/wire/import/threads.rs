//! Messages that each name their parent, as chat apps keep them, and the branches that they make.

use super::imported::{Imported, Skipped};
use super::texts::{name_of, paragraphs};
use crate::{Archive, Message, Result, Role};
use serde_json::Value;
use std::collections::HashMap;

const MOST_BRANCHES: usize = 10_000;

pub struct Post<'a> {
    pub id: &'a Value,
    pub parent: &'a Value,
    /// There is none for a root, or for what was skipped.
    pub message: Option<Message>,
    /// How much of a question's start is files.
    pub attached_bytes: usize,
}

/// What a conversation says of itself.
pub struct Heading<'a> {
    pub title: &'a Value,
    /// The id of the post that the main branch ends at. Without one, that is the last.
    pub current: &'a Value,
    pub began_ms: Option<i64>,
    pub updated_ms: Option<i64>,
}

/// The posts come oldest first.
pub fn branches(heading: &Heading, mut posts: Vec<Post>, mut skipped: Skipped) -> Result<Imported> {
    let index_of: HashMap<&Value, usize> = posts.iter().map(|post| post.id).zip(0..).collect();
    let parents: Vec<Option<usize>> = posts.iter().map(|post| index_of.get(post.parent).copied()).collect();
    let mut is_end = vec![true; posts.len()];
    for &parent in parents.iter().flatten() {
        is_end[parent] = false;
    }
    let current = index_of.get(heading.current).copied().or_else(|| is_end.iter().rposition(|&is_end| is_end));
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
    let mut archive = Archive::of_branches(name_of(heading.title), ends.iter().map(branch), current)?;
    for post in posts.iter().filter(|post| post.attached_bytes > 0) {
        archive.note_files(post.message.as_ref().map_or("", |message| &message.content), post.attached_bytes);
    }
    archive.0.updated_ms = heading.updated_ms;
    Ok(Imported { began_ms: heading.began_ms, ..skipped.of(archive) })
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
