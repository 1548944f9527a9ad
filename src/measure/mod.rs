//! Measuring a runtime: its speed, its model's perplexity on a text, and its cache's hit rate on a trace.

mod perplexity;
mod speed;
mod trace;

pub use perplexity::{Perplexity, perplexity};
pub use speed::{Bandwidth, Speed, Workload, bandwidth, reference_speed, speed};
pub use trace::{Eviction, Trace};
