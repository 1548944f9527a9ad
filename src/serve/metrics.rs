//! The server's counts and the sums of its runtimes', in Prometheus's text format.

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
    /// What models that have been unloaded had counted, by its name.
    retired: BTreeMap<&'static str, f64>,
}

/// A name, its help, and what it is of a runtime. Those that only grow end in `_total`.
type Figure = (&'static str, &'static str, fn(&Status) -> f64);

const FIGURES: [Figure; 12] = [
    ("sequences_running", "Replies in the current step.", |status| status.running as f64),
    ("sequences_waiting", "Replies waiting for a place or for memory.", |status| status.waiting as f64),
    ("sequences_held", "Finished sequences whose pages aren't released yet.", |status| status.held as f64),
    ("cache_lookups_total", "Prompts looked up.", |status| status.stats.lookups as f64),
    ("cache_hits_total", "Lookups that reused a token.", |status| status.stats.hits as f64),
    ("cache_evictions_total", "Pages and states evicted from the top tier.", |status| status.stats.evictions as f64),
    ("prompt_tokens_total", "Prompt tokens asked for.", |status| status.stats.asked_tokens as f64),
    ("cached_tokens_total", "Prompt tokens that weren't computed.", |status| status.stats.cached_tokens as f64),
    ("disk_tokens_total", "Cached tokens that came from disk.", |status| status.stats.disk_tokens as f64),
    ("generated_tokens_total", "Tokens generated.", |status| status.timings.generated_tokens as f64),
    ("prefill_seconds_total", "Time spent reading prompts.", |status| status.timings.prefill.as_secs_f64()),
    ("decode_seconds_total", "Time spent generating.", |status| status.timings.decode.as_secs_f64()),
];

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

    /// Keeps the totals of a model that is about to be unloaded.
    pub fn retire(&self, status: &Status) {
        let mut counts = self.counts();
        for (name, _, of) in FIGURES.into_iter().filter(|(name, ..)| name.ends_with("_total")) {
            *counts.retired.entry(name).or_default() += of(status);
        }
    }

    /// There is a status for each model that is loaded.
    pub fn render(&self, statuses: &[Status]) -> String {
        let counts = self.counts();
        let mut page = Page::default();
        write_runtimes(&mut page, statuses, &counts);
        write_server(&mut page, &counts);
        page.text
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_runtimes(page: &mut Page, statuses: &[Status], counts: &Counts) {
    page.family("models_loaded", "gauge", "Models that are loaded.");
    page.sample("", statuses.len() as f64);
    for (name, help, of) in FIGURES {
        page.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        page.sample(
            "",
            statuses.iter().map(of).fold(counts.retired.get(name).copied().unwrap_or(0.0), |sum, one| sum + one),
        );
    }
    let mut tiers = BTreeMap::<_, u64>::new();
    for tier in statuses.iter().flat_map(|status| &status.tiers) {
        let bytes = tiers.entry(tier.name).or_default();
        // Each model counts all of the disk's.
        *bytes = if tier.name == "disk" { tier.bytes } else { *bytes + tier.bytes };
    }
    page.family("cache_bytes", "gauge", "K/V in each tier.");
    for (name, bytes) in tiers {
        page.sample(&format!(r#"{{tier="{name}"}}"#), bytes as f64);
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
