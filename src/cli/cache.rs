//! `retake cache`: named prefixes, the K/V files, and replaying traces to size a cache.

use super::flags::Flags;
use super::input;
use super::startup;
use super::terminal::{self, Live, counted};
use super::{Passed, interrupt};
use crate::error::{Error, Result};
use crate::lines::Lines;
use crate::runtime::replay::{self, Replay};
use crate::runtime::{Inspection, Prefix, Prompt, Request, Rule, Storing, Work};
use crate::{Home, Settings};
use bytesize::ByteSize;
use serde_json::json;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show lookups, hits, evictions, time saved and bytes on disk
    Stats,
    /// List named prefixes
    List,
    /// Compute a system prompt ahead of time, for --prefix NAME. Give it with --system-file or --system
    Add {
        name: String,
        /// 0 to 100; other pages have 35
        #[arg(long, default_value_t = 80, value_name = "P", value_parser = clap::value_parser!(u8).range(0..=100))]
        priority: u8,
        /// When its K/V returns to the default priority, such as 2h. Its text stays
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
        /// Replace a prefix of that name
        #[arg(long)]
        force: bool,
    },
    /// Remove a named prefix and its K/V files
    Rm { name: String },
    /// Read every layer of every K/V file, and name the damaged ones
    Check,
    /// Remove damaged K/V files, and evict down to --disk-cache-size
    Prune {
        /// Remove all K/V files and converted weights. Chats and named prefixes stay
        #[arg(long)]
        all: bool,
    },
    /// Run the real tree and policy over a trace, with no model
    Replay {
        /// JSON Lines with `hash_ids`, one id for each block, and optionally `input_length`
        trace: PathBuf,
        /// Capacities in blocks, such as 1000,5000
        #[arg(long, required = true, value_delimiter = ',', value_name = "N")]
        blocks: Vec<u64>,
        #[arg(long, default_value = "default", value_parser = ["default", "lru"])]
        policy: String,
        /// The trace's tokens in a block, by which a partial last block is told
        #[arg(long, default_value_t = 512, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        block_tokens: u64,
    },
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<Passed> {
    let home = startup::home()?;
    match command.unwrap_or(Command::Stats) {
        Command::Check => return check(&home, flags.json),
        Command::Stats => stats(&home, flags)?,
        Command::List => list(&home, flags.json)?,
        Command::Add { name, priority, ttl, force } => add(&home, name, priority, ttl, force, flags)?,
        Command::Rm { name } => {
            let store = home.store_to_read()?;
            store.prefix(&name)?;
            let files = home.remove_kv_of(startup::prefix_owner(&name))?;
            store.remove_prefix(&name)?;
            terminal::report(
                flags.json,
                json!({ "type": "ok" }),
                format_args!("removed {name} and {}", counted(files, "K/V file")),
            )?;
        }
        Command::Prune { all } => {
            let before = home.kv_stats().2 + home.packed_bytes();
            for (path, _) in if all { Vec::new() } else { Inspection::of(&home.kv_path()).damaged } {
                std::fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause))?;
            }
            all.then(|| home.remove_packed(None)).transpose()?;
            let left = home.prune_kv(if all { 0 } else { flags.cache.disk_cache_size.0 })?;
            let freed = before.saturating_sub(left + home.packed_bytes());
            let text = format!("freed {}; {} of K/V is left", ByteSize(freed), ByteSize(left));
            terminal::report(flags.json, json!({ "type": "ok", "freed_bytes": freed, "disk_bytes": left }), text)?;
        }
        Command::Replay { trace, blocks, policy, block_tokens } => {
            replay(&read_trace(&trace, block_tokens)?, &blocks, &policy, flags.json)?
        }
    }
    Ok(true)
}

fn stats(home: &Home, flags: &Flags) -> Result<()> {
    let ((stats, files, bytes), weights) = (home.kv_stats(), home.packed_bytes());
    let mut record = json!({ "type": "stats", "saved_seconds": stats.saved_seconds(), "disk_files": files, "disk_bytes": bytes, "converted_weights_bytes": weights });
    json!(stats).as_object().into_iter().flatten().for_each(|(key, value)| record[key] = value.clone());
    let text = [
        format!("lookups     {}, with {}", stats.lookups, counted(stats.hits as usize, "hit")),
        format!(
            "tokens      {} reused of {} asked for, {} from disk",
            stats.cached_tokens, stats.asked_tokens, stats.disk_tokens
        ),
        format!("evictions   {}, of which {} moved down a tier", stats.evictions, stats.offloads),
        format!("time saved  about {:.1} s", stats.saved_seconds()),
        "memory      freed when a process ends; /stats and /metrics show it live".into(),
        format!(
            "disk        {} in {}, capped at {}",
            ByteSize(bytes),
            counted(files, "file"),
            flags.cache.disk_cache_size
        ),
        format!("weights     {} converted", ByteSize(weights)),
    ];
    terminal::report(flags.json, record, text.join("\n"))
}

fn list(home: &Home, as_json: bool) -> Result<()> {
    let prefixes = home.store_to_read()?.prefixes()?;
    let until = |prefix: &Prefix| {
        prefix
            .deadline_ms
            .and_then(|deadline| jiff::Timestamp::from_second(deadline / 1000).ok())
            .map(|time| time.to_string())
    };
    if prefixes.is_empty() {
        terminal::note("there are no named prefixes; `retake cache add` makes one");
    }
    if as_json || prefixes.is_empty() {
        return prefixes.iter().try_for_each(|prefix| {
            terminal::json(&json!({ "type": "prefix", "name": prefix.name, "model": prefix.model, "priority": prefix.priority, "until": until(prefix), "text": prefix.text }))
        });
    }
    let row = |prefix: &Prefix| {
        let model = terminal::harmless(super::sessions::short_model_name(&prefix.model));
        [
            prefix.name.clone(),
            model,
            prefix.priority.to_string(),
            until(prefix).unwrap_or_default(),
            terminal::excerpt(&prefix.text, 36),
        ]
    };
    terminal::line(terminal::table(["name", "model", ">priority", "until", "begins"], prefixes.iter().map(row)))
}

fn add(home: &Home, name: String, priority: u8, ttl: Option<Duration>, force: bool, flags: &Flags) -> Result<()> {
    let text = flags
        .system()?
        .ok_or_else(|| error!(Setting, "a prefix needs its text").with_hint("give --system-file or --system"))?;
    crate::Message::check_text(&text)?;
    let (store, started) = (home.store()?, flags.start(None)?);
    let (runtime, setup) = (&started.runtime, started.runtime.setup());
    let deadline_ms = ttl.map(|ttl| {
        jiff::Timestamp::now().as_millisecond().saturating_add(ttl.as_millis().try_into().unwrap_or(i64::MAX))
    });
    let prefix = Prefix { name, text, model: setup.model, quant: setup.quant, priority, deadline_ms };
    let (tokens, priorities) = startup::prefix_priorities(runtime, &prefix, &started.preset.settings)?;
    if tokens.len() >= runtime.context() {
        return Err(runtime.too_long(tokens.len()));
    }
    if !runtime.options().cache || runtime.options().disk_cache_bytes == 0 {
        terminal::warn("K/V on disk is off, so only the prefix's text is kept, and its first use will compute it");
    }
    let (owner, replaces_other) =
        (startup::prefix_owner(&prefix.name), store.prefix(&prefix.name).is_ok_and(|old| old.text != prefix.text));
    store.add_prefix(&prefix, startup::if_taken(force))?;
    replaces_other.then(|| home.remove_kv_of(owner)).transpose()?;

    interrupt::catch();
    let (mut live, settings) = (Live::new(false), Settings { priorities, ..Settings::default() });
    let request = Request {
        work: Work::Prefill,
        storing: Storing::Always,
        owner,
        ..Request::new(Prompt::of_tokens(tokens), &settings)
    };
    let count = runtime.finish(request, |event| live.on(event))?.reply.prompt_tokens;
    live.finish().and_then(|()| runtime.flush())?;
    let text = format!("added {0}, {count} tokens; use it with --prefix {0}", prefix.name);
    terminal::report(flags.json, json!({ "type": "ok", "name": prefix.name, "tokens": count }), text)
}

fn check(home: &Home, as_json: bool) -> Result<Passed> {
    let Inspection { files, layers, damaged } = Inspection::of(&home.kv_path());
    let faults: Vec<String> = damaged.iter().map(|(path, cause)| format!("{}: {cause}", path.display())).collect();
    let verdict = if faults.is_empty() {
        "all whole".into()
    } else {
        format!("{} damaged; `retake cache prune` removes those", faults.len())
    };
    let text = faults.iter().fold(String::new(), |text, fault| text + fault + "\n")
        + &format!("{}, {}: {verdict}", counted(files, "file"), counted(layers, "sound layer"));
    terminal::report(
        as_json,
        json!({ "type": "check", "files": files, "layers": layers, "damaged": faults }),
        terminal::harmless(&text),
    )?;
    Ok(damaged.is_empty())
}

fn read_trace(path: &Path, block_tokens: u64) -> Result<Vec<replay::Request>> {
    #[derive(serde::Deserialize)]
    struct Line {
        hash_ids: Vec<i128>,
        input_length: Option<u64>,
    }
    let (mut numbers, mut requests) = (HashMap::new(), Vec::new());
    for (index, line) in Lines::new(input::open(path)?, crate::Message::LIMIT_BYTES).enumerate() {
        let bad = |cause: &dyn std::fmt::Display| {
            error!(Request, "line {} of {} isn't a request with `hash_ids` ({cause})", index + 1, path.display())
                .with_hint("fix it")
        };
        let line = line.map_err(|cause| bad(&cause))?;
        if !line.trim().is_empty() {
            let Line { hash_ids, input_length } = serde_json::from_str(&line).map_err(|cause| bad(&cause))?;
            let number = |id| {
                let next = numbers.len() as u32;
                *numbers.entry(id).or_insert(next)
            };
            requests.push(replay::Request {
                blocks: hash_ids.into_iter().map(number).collect(),
                ends_in_partial_block: input_length.is_some_and(|len| len % block_tokens != 0),
            });
        }
    }
    ensure!(
        !numbers.is_empty(),
        error!(Request, "{} has no blocks", path.display()).with_hint("give a trace with `hash_ids` on each line")
    );
    Ok(requests)
}

fn replay(requests: &[replay::Request], capacities: &[u64], policy: &str, as_json: bool) -> Result<()> {
    let ceiling = Replay::new(u64::MAX, Rule::Lru).hit_rate(requests)?;
    let mut rows = Vec::new();
    for &blocks in capacities {
        let timed = |rule| {
            let started = Instant::now();
            Replay::new(blocks, rule).hit_rate(requests).map(|rate| (rate, started.elapsed()))
        };
        let (lru, lru_time) = timed(Rule::Lru)?;
        let (rate, time) = if policy == "lru" { (lru, lru_time) } else { timed(Rule::Learned)? };
        let microseconds =
            time.as_secs_f64() * 1e6 / requests.iter().map(|request| request.blocks.len()).sum::<usize>() as f64;
        if as_json {
            terminal::json(
                &json!({ "type": "replay", "blocks": blocks, "policy": policy, "hit_rate": rate, "lru_hit_rate": lru, "ceiling": ceiling, "microseconds_per_block": microseconds }),
            )?;
        }
        rows.push([blocks.to_string(), format!("{rate:.3}"), format!("{lru:.3}"), format!("{ceiling:.3}")]);
    }
    if as_json { Ok(()) } else { terminal::line(terminal::table([">blocks", ">hit_rate", ">lru", ">unbounded"], rows)) }
}
