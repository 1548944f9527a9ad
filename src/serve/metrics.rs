//! `/metrics`, in Prometheus's text format.

use super::Server;
use super::problem::Problem;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

const FIRST_TOKEN_BOUNDS_SECONDS: [f64; 9] = [0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, f64::INFINITY];

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Clone, Default)]
struct Counts {
    responses: BTreeMap<u16, u64>,
    first_tokens: [u64; FIRST_TOKEN_BOUNDS_SECONDS.len()],
    first_token_seconds: f64,
}

impl Metrics {
    fn counts(&self) -> std::sync::MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count_response(&self, status: StatusCode) {
        *self.counts().responses.entry(status.as_u16()).or_default() += 1;
    }

    pub fn count_first_token(&self, seconds: f64) {
        let mut counts = self.counts();
        counts.first_token_seconds += seconds;
        counts
            .first_tokens
            .iter_mut()
            .zip(FIRST_TOKEN_BOUNDS_SECONDS)
            .for_each(|(count, bound)| *count += u64::from(seconds <= bound));
    }
}

pub async fn respond(State(server): State<Arc<Server>>) -> Result<impl IntoResponse, Problem> {
    let runtime = server.started.runtime.clone();
    let status = super::completion::blocking(move || runtime.status()).await?;
    let (stats, timings, counts) = (status.stats, status.timings, server.metrics.counts().clone());

    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
        text += &format!("# HELP retake_{name} {help}\n# TYPE retake_{name} {kind}\n");
        samples.iter().for_each(|(suffix, value)| text += &format!("retake_{name}{suffix} {value}\n"));
    };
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
        family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help, vec![(String::new(), value)]);
    }
    family(
        "cache_bytes",
        "gauge",
        "K/V in each tier.",
        status.tiers.iter().map(|&(tier, bytes)| (format!("{{tier=\"{tier}\"}}"), bytes as f64)).collect(),
    );
    family(
        "responses_total",
        "counter",
        "HTTP responses.",
        counts.responses.iter().map(|(status, &count)| (format!("{{status=\"{status}\"}}"), count as f64)).collect(),
    );
    let bucket = |(bound, count): (f64, u64)| {
        (format!("_bucket{{le=\"{}\"}}", bound.to_string().replace("inf", "+Inf")), count as f64)
    };
    let totals = [
        ("_sum".into(), counts.first_token_seconds),
        ("_count".into(), counts.first_tokens[counts.first_tokens.len() - 1] as f64),
    ];
    family(
        "first_token_seconds",
        "histogram",
        "Time to a reply's first token.",
        FIRST_TOKEN_BOUNDS_SECONDS.into_iter().zip(counts.first_tokens).map(bucket).chain(totals).collect(),
    );
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}
