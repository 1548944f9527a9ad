//! One request's line in the log. It has counts, times and names of ours, and nothing of the request's text.

use super::config::Log;
use crate::error::excerpt;
use crate::{FinishReason, Reply};
use axum::http::{Method, StatusCode};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Monitors ask for these all the time.
const QUIET_PATHS: [&str; 2] = ["/health", "/metrics"];

/// It is written when it is dropped, which for a stream is at its end.
pub struct Entry {
    log: Option<Log>,
    route: String,
    started: Instant,
    facts: Mutex<Facts>,
}

#[derive(Default)]
struct Facts {
    status: Option<StatusCode>,
    model: Option<String>,
    /// The replies that were asked for and haven't ended.
    unfinished: usize,
    prompt_tokens: usize,
    cached_tokens: usize,
    disk_tokens: usize,
    generated_tokens: usize,
    first_token_ms: Option<f64>,
    is_cut: bool,
    notes: Vec<String>,
}

impl Entry {
    pub fn new(log: Option<&Log>, method: &Method, path: &str) -> Self {
        // A response's id is all that it takes to read its conversation.
        let path = path.find("resp_").map_or(path, |at| &path[..at + "resp_".len()]);
        Self {
            log: log.filter(|_| !QUIET_PATHS.contains(&path)).cloned(),
            route: format!("{} {}", excerpt(method.as_str(), 10), excerpt(path, 80)),
            started: Instant::now(),
            facts: Mutex::default(),
        }
    }

    pub fn set_status(&self, status: StatusCode) {
        self.facts().status = Some(status);
    }

    pub fn expect_replies(&self, model: &str, count: usize) {
        let mut facts = self.facts();
        facts.model = Some(model.into());
        facts.unfinished = count;
    }

    pub fn count(&self, reply: &Reply) {
        let mut facts = self.facts();
        facts.unfinished -= 1;
        facts.prompt_tokens += reply.prompt_tokens;
        facts.cached_tokens += reply.cached_tokens;
        facts.disk_tokens += reply.disk_tokens;
        facts.generated_tokens += reply.token_ids.len();
        facts.first_token_ms.get_or_insert(reply.first_token_ms);
        facts.is_cut |= reply.finish_reason == FinishReason::Length;
    }

    pub fn note(&self, notes: impl IntoIterator<Item = String>) {
        self.facts().notes.extend(notes);
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self) -> String {
        let facts = self.facts();
        let status = facts.status.map_or("-".into(), |status| status.as_u16().to_string());
        let mut parts = vec![format!("{} {status} in {:.2} s", self.route, self.started.elapsed().as_secs_f64())];
        parts.extend(facts.model.clone());
        if let Some(milliseconds) = facts.first_token_ms {
            let Facts { prompt_tokens, cached_tokens, disk_tokens, generated_tokens, .. } = *facts;
            let from_disk = if disk_tokens > 0 { format!(" ({disk_tokens} from disk)") } else { String::new() };
            parts.push(format!(
                "tokens: {prompt_tokens} prompt, {cached_tokens} cached{from_disk}, {generated_tokens} generated"
            ));
            parts.extend((generated_tokens > 0).then(|| format!("the first after {:.2} s", milliseconds / 1000.0)));
        }
        parts.extend(facts.is_cut.then(|| "cut by a limit".into()));
        parts.extend((facts.unfinished > 0 || facts.status.is_none()).then(|| "unfinished".into()));
        parts.extend_from_slice(&facts.notes);
        parts.join("; ")
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(log) = &self.log {
            log(&self.line());
        }
    }
}
