//! The server's counts and its runtime's, in Prometheus's text format.

use crate::Status;
use axum::http::StatusCode;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

const FIRST_TOKEN_BOUNDS_SECONDS: [f64; 9] = [0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, f64::INFINITY];

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    responses: BTreeMap<u16, u64>,
    /// How many first tokens came within each bound.
    first_tokens: [u64; FIRST_TOKEN_BOUNDS_SECONDS.len()],
    first_token_seconds: f64,
}

impl Metrics {
    pub fn count_response(&self, status: StatusCode) {
        *self.counts().responses.entry(status.as_u16()).or_default() += 1;
    }

    pub fn count_first_token(&self, seconds: f64) {
        let mut counts = self.counts();
        counts.first_token_seconds += seconds;
        for (count, bound) in counts.first_tokens.iter_mut().zip(FIRST_TOKEN_BOUNDS_SECONDS) {
            *count += u64::from(seconds <= bound);
        }
    }

    pub fn render(&self, status: &Status) -> String {
        let mut page = Page::default();
        write_runtime(&mut page, status);
        write_server(&mut page, &self.counts());
        page.text
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_runtime(page: &mut Page, status: &Status) {
    let Status { stats, timings, .. } = status;
    let plain = [
        ("sequences_running", "Replies in the current step.", status.running as f64),
        ("sequences_waiting", "Replies waiting for a place or for memory.", status.waiting as f64),
        ("sequences_held", "Finished sequences whose pages aren't released yet.", status.held as f64),
        ("cache_lookups_total", "Prompts looked up.", stats.lookups as f64),
        ("cache_hits_total", "Lookups that reused a token.", stats.hits as f64),
        ("cache_evictions_total", "Pages and states evicted from the top tier.", stats.evictions as f64),
        ("prompt_tokens_total", "Prompt tokens asked for.", stats.asked_tokens as f64),
        ("cached_tokens_total", "Prompt tokens that weren't computed.", stats.cached_tokens as f64),
        ("disk_tokens_total", "Cached tokens that came from disk.", stats.disk_tokens as f64),
        ("generated_tokens_total", "Tokens generated.", timings.generated_tokens as f64),
        ("prefill_seconds_total", "Time spent reading prompts.", timings.prefill.as_secs_f64()),
        ("decode_seconds_total", "Time spent generating.", timings.decode.as_secs_f64()),
    ];
    for (name, help, value) in plain {
        page.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        page.sample("", value);
    }
    page.family("cache_bytes", "gauge", "K/V in each tier.");
    for tier in &status.tiers {
        page.sample(&format!(r#"{{tier="{}"}}"#, tier.name), tier.bytes as f64);
    }
}

fn write_server(page: &mut Page, counts: &Counts) {
    page.family("responses_total", "counter", "HTTP responses.");
    for (status, &count) in &counts.responses {
        page.sample(&format!(r#"{{status="{status}"}}"#), count as f64);
    }
    page.family("first_token_seconds", "histogram", "Time to a reply's first token.");
    for (bound, count) in FIRST_TOKEN_BOUNDS_SECONDS.into_iter().zip(counts.first_tokens) {
        let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
        page.sample(&format!(r#"_bucket{{le="{bound}"}}"#), count as f64);
    }
    let [.., all] = counts.first_tokens;
    page.sample("_sum", counts.first_token_seconds);
    page.sample("_count", all as f64);
}

#[derive(Default)]
struct Page {
    text: String,
    /// The family that samples are added to.
    name: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.name = name;
        self.text += &format!("# HELP retake_{name} {help}\n# TYPE retake_{name} {kind}\n");
    }

    fn sample(&mut self, suffix: &str, value: f64) {
        self.text += &format!("retake_{}{suffix} {value}\n", self.name);
    }
}
