//! The stages of a verification, as a table.

use crate::cli::terminal::{self, GREEN, RED};
use crate::verify::Stage;

pub fn stages(stages: &[Stage]) -> String {
    terminal::table(
        ["stage", ">reused", ">computed", ">ms", ">cold ms", ">logit diff", "result"],
        stages.iter().map(cells),
    )
}

fn cells(stage: &Stage) -> [String; 7] {
    let [reused, computed, time, cold_time, difference] = match stage.largest_difference {
        None => ["-"; 5].map(String::from),
        Some(size) => [
            stage.cached_tokens.to_string(),
            stage.computed_tokens.to_string(),
            format!("{:.0}", stage.total_ms),
            format!("{:.0}", stage.cold_ms),
            if size == 0.0 { "0".into() } else { format!("{size:.2e}") },
        ],
    };
    let style = if stage.failed() { RED } else { GREEN };
    let result = format!("{:?}", stage.result).to_uppercase();
    [stage.name.clone(), reused, computed, time, cold_time, difference, format!("{style}{result}{style:#}")]
}
