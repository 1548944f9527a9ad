//! `retake bench`: prefill and decode speed.

use super::flags::Flags;
use super::{interrupt, terminal};
use crate::Result;
use crate::measure::{self, Bandwidth, Workload};
use clap::builder::RangedU64ValueParser;
use serde_json::json;

#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Args {
    /// Prompt tokens to read
    #[arg(long, default_value_t = Workload::default().prefill, value_name = "N", value_parser = positive())]
    prefill: usize,
    /// Tokens to generate
    #[arg(long, default_value_t = Workload::default().decode, value_name = "N", value_parser = positive())]
    decode: usize,
    /// Tokens already in the context
    #[arg(long, default_value_t = Workload::default().depth, value_name = "N")]
    depth: usize,
    /// Runs to take the median of
    #[arg(long, default_value_t = Workload::default().runs, value_name = "N", value_parser = positive())]
    runs: usize,
    /// Also measure the memory's bandwidth, and decoding's share of it
    #[arg(long, conflicts_with = "reference")]
    bandwidth: bool,
    /// Measure stock candle-transformers instead
    #[arg(long)]
    reference: bool,
}

fn positive() -> RangedU64ValueParser<usize> {
    (1..=1 << 24).into()
}

pub fn run(args: &Args, flags: &Flags) -> Result<()> {
    let runtime = flags.start_without_drafts()?.runtime;
    let work = Workload { prefill: args.prefill, decode: args.decode, depth: args.depth, runs: args.runs };
    let (speed, device) = if args.reference {
        (measure::reference_speed(&runtime, work)?, "stock candle-transformers".into())
    } else {
        interrupt::catch();
        (measure::speed(&runtime, work, |_| interrupt::flow())?, runtime.device())
    };
    let mut record = json!({
        "type": "bench",
        "prefill_tps": speed.prefill,
        "decode_tps": speed.decode,
        "depth": work.depth,
        "runs": work.runs,
        "device": device,
    });
    let mut text = format!("prefill {:.1} tokens/s, decode {:.1} tokens/s, on {device}", speed.prefill, speed.decode);
    let bandwidth = if args.bandwidth { measure::bandwidth(&runtime, work, speed) } else { None };
    if args.bandwidth && bandwidth.is_none() {
        terminal::warn("--bandwidth is measured only with --device cpu");
    }
    if let Some(Bandwidth { used, ceiling, .. }) = bandwidth {
        let share = used / ceiling;
        record["memory_gb_per_s"] = json!(ceiling / 1e9);
        record["decode_bandwidth_share"] = json!(share);
        text += &format!(
            "\ndecoding reads {:.1} GB/s, {:.0}% of the memory's {:.1}",
            used / 1e9,
            100.0 * share,
            ceiling / 1e9
        );
    }
    flags.form().report(record, text)
}
