//! `retake cache stats`, `check` and `prune`.

use crate::cli::conclusion::Conclusion;
use crate::cli::flags::Flags;
use crate::cli::terminal::{self, counted};
use crate::{CacheUsage, Home, Inspection, Result};
use bytesize::ByteSize;
use serde_json::json;

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Remove all K/V files and converted weights. Chats and named prefixes stay
    #[arg(long)]
    all: bool,
}

pub fn stats(home: &Home, flags: &Flags) -> Result<()> {
    let CacheUsage { stats, kv_files, kv_bytes, weight_bytes, .. } = home.cache_usage()?;
    let mut record = json!({
        "type": "stats",
        "saved_seconds": stats.saved_seconds(),
        "disk_files": kv_files,
        "disk_bytes": kv_bytes,
        "converted_weights_bytes": weight_bytes,
    });
    for (name, count) in json!(stats).as_object().into_iter().flatten() {
        record[name] = count.clone();
    }
    let cap = flags.cache.disk_cache_size;
    let lines = [
        format!("lookups     {}, with {}", stats.lookups, counted(stats.hits as usize, "hit")),
        format!(
            "tokens      {} reused of {} asked for, {} from disk",
            stats.cached_tokens, stats.asked_tokens, stats.disk_tokens
        ),
        format!("evictions   {}, of which {} moved down a tier", stats.evictions, stats.offloads),
        format!("time saved  about {:.1} s", stats.saved_seconds()),
        "memory      freed when a process ends; /stats and /metrics show it live".into(),
        format!("disk        {} in {}, capped at {cap}", ByteSize(kv_bytes), counted(kv_files, "file")),
        format!("weights     {} converted", ByteSize(weight_bytes)),
    ];
    flags.form().report(record, lines.join("\n"))
}

pub fn check(home: &Home, flags: &Flags) -> Result<Conclusion> {
    let Inspection { files, layers, damaged, .. } = home.check_cache()?;
    let faults: Vec<String> = damaged.iter().map(|file| format!("{}: {}", file.path.display(), file.cause)).collect();
    let verdict = match faults.len() {
        0 => "all whole".into(),
        count => format!("{count} damaged; `retake cache prune` removes those"),
    };
    let mut lines = faults.clone();
    lines.push(format!("{}, {}: {verdict}", counted(files, "file"), counted(layers, "sound layer")));
    let record = json!({ "type": "check", "files": files, "layers": layers, "damaged": faults });
    flags.form().report(record, terminal::harmless(&lines.join("\n")))?;
    Ok(Conclusion::of(faults.len()))
}

pub fn prune(home: &Home, args: &PruneArgs, flags: &Flags) -> Result<()> {
    let before = home.cache_usage()?;
    if args.all {
        home.clear_cache()?;
    } else {
        home.prune_cache(flags.cache.disk_cache_size.0)?;
    }
    let after = home.cache_usage()?;
    let freed = (before.kv_bytes + before.weight_bytes).saturating_sub(after.kv_bytes + after.weight_bytes);
    flags.form().report(
        json!({ "type": "ok", "freed_bytes": freed, "disk_bytes": after.kv_bytes }),
        format_args!("freed {}; {} of K/V is left", ByteSize(freed), ByteSize(after.kv_bytes)),
    )
}
