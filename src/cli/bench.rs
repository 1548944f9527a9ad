//! `retake bench`: prefill and decode speed.

use super::flags::Flags;
use super::{interrupt, terminal};
use crate::error::Result;
use crate::runtime::Workload;
use clap::builder::RangedU64ValueParser;
use serde_json::json;

#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Args {
    /// Prompt tokens to read
    #[arg(long, default_value_t = 512, value_name = "N", value_parser = positive())]
    prefill: usize,
    /// Tokens to generate
    #[arg(long, default_value_t = 128, value_name = "N", value_parser = positive())]
    decode: usize,
    /// Tokens already in the context
    #[arg(long, default_value_t = 0, value_name = "N")]
    depth: usize,
    /// Runs to take the median of
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = positive())]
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
    let runtime = &flags.start(None)?.runtime;
    let work = Workload { prefill: args.prefill, decode: args.decode, depth: args.depth };
    let runs = if args.reference {
        runtime.bench_reference(work, args.runs)?
    } else {
        interrupt::catch();
        runtime.bench(work, args.runs, |_| interrupt::flow())?
    };
    let [prefill, decode] = [0, 1].map(|column| median(runs.iter().map(|run| run[column]).collect()));
    let device = if args.reference { "stock candle-transformers".into() } else { runtime.device() };
    let mut record = json!({ "type": "bench", "prefill_tps": prefill, "decode_tps": decode, "depth": args.depth, "runs": args.runs, "device": device });
    let mut text = format!("prefill {prefill:.1} tokens/s, decode {decode:.1} tokens/s, on {device}");
    if let Some((weight_bytes, position_bytes)) = runtime.streamed_bytes().filter(|_| args.bandwidth) {
        let used = decode * (weight_bytes + position_bytes * (args.depth + args.decode / 2) as u64) as f64;
        let ceiling = runtime.memory_bandwidth();
        (record["memory_gb_per_s"], record["decode_bandwidth_share"]) = (json!(ceiling / 1e9), json!(used / ceiling));
        text += &format!(
            "\ndecoding reads {:.1} GB/s, {:.0}% of the memory's {:.1}",
            used / 1e9,
            100.0 * used / ceiling,
            ceiling / 1e9
        );
    }
    terminal::report(flags.json, record, text)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
