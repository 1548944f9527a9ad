//! The stages of a verification, as a table.

use crate::cli::terminal::{self, GREEN, RED, YELLOW};
use crate::verify::{Stage, Verdict};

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
    let style = match stage.result {
        Verdict::Pass => GREEN,
        Verdict::Fail => RED,
        _ => YELLOW,
    };
    let result = format!("{:?}", stage.result).to_uppercase();
    [
        terminal::harmless(&stage.name),
        reused,
        computed,
        time,
        cold_time,
        difference,
        format!("{style}{result}{style:#}"),
    ]
}
