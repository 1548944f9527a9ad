//! `retake cache replay`: a trace's hit rate at several sizes, beside LRU's and the ceiling.

use crate::Result;
use crate::cli::flags::Flags;
use crate::cli::{input, terminal};
use crate::measure::{Eviction, Trace};
use serde_json::json;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Instant;

#[derive(clap::Args)]
#[group(id = "replay")]
pub struct Args {
    /// JSON Lines with `hash_ids`, one id for each block, and optionally `input_length`
    trace: PathBuf,
    /// Capacities in blocks, such as 1000,5000
    #[arg(long, required = true, value_delimiter = ',', value_name = "N")]
    blocks: Vec<u64>,
    #[arg(long, default_value = "default", value_parser = ["default", "lru"])]
    policy: String,
    /// The trace's tokens in a block, by which a partial last block is told
    #[arg(long, default_value = "512", value_name = "N")]
    block_tokens: NonZeroU64,
}

pub fn run(args: &Args, flags: &Flags) -> Result<()> {
    let trace = Trace::read(&args.trace.display().to_string(), input::open(&args.trace)?, args.block_tokens)?;
    let policy = if args.policy == "lru" { Eviction::Lru } else { Eviction::Learned };
    let ceiling = trace.hit_rate(u64::MAX, Eviction::Lru)?;
    let mut rows = Vec::new();
    for &blocks in &args.blocks {
        let started = Instant::now();
        let rate = trace.hit_rate(blocks, policy)?;
        let microseconds = started.elapsed().as_secs_f64() * 1e6;
        let lru = if policy == Eviction::Lru { rate } else { trace.hit_rate(blocks, Eviction::Lru)? };
        if flags.json {
            terminal::json(&json!({
                "type": "replay",
                "blocks": blocks,
                "policy": args.policy,
                "hit_rate": rate,
                "lru_hit_rate": lru,
                "ceiling": ceiling,
                "microseconds_per_block": microseconds / trace.blocks() as f64,
            }))?;
        }
        rows.push([blocks.to_string(), format!("{rate:.3}"), format!("{lru:.3}"), format!("{ceiling:.3}")]);
    }
    if flags.json {
        Ok(())
    } else {
        terminal::line(terminal::table([">blocks", ">hit_rate", ">lru", ">unbounded"], rows))
    }
}
