//! What a chat's replies cost: the context that they fill, and what the cache did.

use crate::cli::terminal::{DIM, counted, excerpt};
use crate::{Fill, FinishReason, Miss, Reply, Status};
use bytesize::ByteSize;

/// How wide the context is drawn.
const CELLS: usize = 40;
const SHOWN_CHOICES: usize = 8;

pub fn reply_line(reply: &Reply) -> String {
    let Reply { cached_tokens, disk_tokens, .. } = *reply;
    let computed = reply.prompt_tokens - cached_tokens;
    let generated = reply.token_ids.len();
    let disk = if disk_tokens > 0 { format!(" ({disk_tokens} from disk)") } else { String::new() };
    let speed = if generated > 1 { format!(" at {:.0} tokens/s", reply.decode_tps()) } else { String::new() };
    let ending = match reply.finish_reason {
        FinishReason::Stop | FinishReason::ToolCalls => "",
        FinishReason::Length => " · cut at the token limit",
        FinishReason::Interrupted => " · interrupted",
    };
    let approximate = if reply.approximate { " · approximate" } else { "" };
    format!("{cached_tokens} reused{disk} · {computed} computed · {generated} generated{speed}{ending}{approximate}")
}

/// The likeliest choices, each with its log-probability.
pub fn choices_line(reply: &Reply) -> Option<String> {
    let mut choices = reply.choice_logprobs.clone()?;
    choices.sort_by(|one, other| other.1.total_cmp(&one.1));
    let shown = choices.iter().take(SHOWN_CHOICES).map(|(text, logprob)| format!("{} {logprob:.2}", excerpt(text, 24)));
    let more = if choices.len() > SHOWN_CHOICES { " · …" } else { "" };
    Some(format!("log-probabilities: {}{more}", shown.collect::<Vec<_>>().join(" · ")))
}

pub fn context(fill: &Fill, context: usize) -> String {
    let row = |name: &str, start: usize, tokens: usize| {
        let first = (start * CELLS / context).min(CELLS - 1);
        let end = ((start + tokens) * CELLS).div_ceil(context).clamp(first + 1, CELLS);
        let before = "·".repeat(first);
        let after = "·".repeat(CELLS - end);
        format!("{name:10} {DIM}{before}{DIM:#}{}{DIM}{after}{DIM:#} {tokens:>6}", "█".repeat(end - first))
    };
    let percent = 100 * fill.tokens / context;
    let mut lines = vec![format!("{} of {context} tokens ({percent}%); each row is an estimate", fill.tokens)];
    lines.push(row("system", 0, fill.system_tokens));
    if fill.dropped_turns > 0 {
        lines
            .push(format!("{DIM}the first {} are out of the model's view{DIM:#}", counted(fill.dropped_turns, "turn")));
    }
    let mut start = fill.system_tokens;
    for (turn, number) in fill.turns.iter().zip(1..).skip(fill.dropped_turns) {
        let tokens = turn.question + turn.reply;
        lines.push(row(&format!("turn {number}"), start, tokens));
        start += tokens;
    }
    lines.join("\n")
}

pub fn stats(status: &Status, last: Option<(&Reply, Miss)>) -> String {
    let mut lines = Vec::new();
    if let Some((reply, miss)) = last {
        lines.push(format!("last turn  {}", reply_line(reply)));
        lines.push(format!("           {}", explain(miss)));
        lines.push(format!("           {} drafted, seed {}", reply.drafted_tokens, reply.seed));
    }
    let stats = status.stats;
    lines.push(format!(
        "lookups    {}, with {}; {} of {} tokens reused, saving about {:.1} s",
        stats.lookups,
        counted(stats.hits as usize, "hit"),
        stats.cached_tokens,
        stats.asked_tokens,
        stats.saved_seconds()
    ));
    let mut tiers: Vec<String> =
        status.tiers.iter().map(|tier| format!("{} in {}", ByteSize(tier.bytes), tier.name)).collect();
    if status.draft_kv_bytes > 0 {
        tiers.push(format!("{} for the draft model", ByteSize(status.draft_kv_bytes)));
    }
    lines.push(format!("K/V        {}; {}", tiers.join(", "), counted(stats.evictions as usize, "eviction")));
    lines.join("\n")
}

fn explain(miss: Miss) -> String {
    match miss {
        Miss::None => "no miss: only new tokens were computed".into(),
        Miss::CacheOff => "missed: --no-cache is on".into(),
        Miss::NeverSeen => "missed: no earlier prompt in memory or on disk went further".into(),
        Miss::Changed(at) => format!("missed from token {at}, where the history or its template had changed"),
        Miss::TurnsDropped => "missed: old turns left the model's view, which moved all the others".into(),
        Miss::Evicted => "missed: its pages had been evicted; --cache-size keeps more".into(),
        Miss::NoState => "missed: this recurrent model resumed from its nearest saved state".into(),
    }
}
