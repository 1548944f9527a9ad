//! What a chat's replies cost: the context that they fill, and what the cache did.

use crate::cli::terminal::{DIM, counted};
use crate::runtime::Miss;
use crate::{Chat, FinishReason, Reply, Result, Status};

pub fn reply_line(reply: &Reply) -> String {
    let disk = if reply.disk_tokens > 0 { format!(" ({} from disk)", reply.disk_tokens) } else { String::new() };
    let (computed, generated) = (reply.prompt_tokens - reply.cached_tokens, reply.token_ids.len());
    let speed = if generated > 1 { format!(" at {:.0} tokens/s", reply.decode_tps()) } else { String::new() };
    let ending = match reply.finish_reason {
        FinishReason::Stop => "",
        FinishReason::Length => " · cut at the token limit",
        FinishReason::Interrupted => " · interrupted",
    };
    let approximate = if reply.approximate { " · approximate" } else { "" };
    format!(
        "{} reused{disk} · {computed} computed · {generated} generated{speed}{ending}{approximate}",
        reply.cached_tokens
    )
}

pub fn context(chat: &Chat) -> Result<String> {
    const CELLS: usize = 40;
    let (fill, context) = (chat.fill()?, chat.runtime().context());
    let row = |name: String, start: usize, tokens: usize| {
        let first = (start * CELLS / context).min(CELLS - 1);
        let end = ((start + tokens) * CELLS).div_ceil(context).clamp(first + 1, CELLS);
        format!(
            "{name:10} {DIM}{}{DIM:#}{}{DIM}{}{DIM:#} {tokens:>6}",
            "·".repeat(first),
            "█".repeat(end - first),
            "·".repeat(CELLS - end)
        )
    };
    let mut lines = vec![
        format!("{} of {context} tokens ({}%); each row is an estimate", fill.tokens, 100 * fill.tokens / context),
        row("system".into(), 0, fill.sizes.system),
    ];
    lines.extend(
        (fill.first > 0)
            .then(|| format!("{DIM}the first {} are out of the model's view{DIM:#}", counted(fill.first, "turn"))),
    );
    let mut start = fill.sizes.system;
    for (index, (question, reply)) in fill.sizes.turns.iter().enumerate().skip(fill.first) {
        lines.push(row(format!("turn {}", index + 1), start, question + reply));
        start += question + reply;
    }
    Ok(lines.join("\n"))
}

pub fn stats(status: &Status, last: Option<(&Reply, Miss)>) -> String {
    let mut lines = Vec::new();
    if let Some((reply, miss)) = last {
        let why = match miss {
            Miss::None => "no miss: only new tokens were computed".into(),
            Miss::CacheOff => "missed: --no-cache is on".into(),
            Miss::NeverSeen => "missed: no earlier prompt in memory or on disk went further".into(),
            Miss::Changed(at) => format!("missed from token {at}, where the history or its template had changed"),
            Miss::TurnsDropped => "missed: old turns left the model's view, which moved all the others".into(),
            Miss::Evicted => "missed: its pages had been evicted; --cache-size keeps more".into(),
            Miss::NoState => "missed: this recurrent model resumed from its nearest saved state".into(),
        };
        lines.push(format!(
            "last turn  {}\n           {why}\n           {} drafted, seed {}",
            reply_line(reply),
            reply.drafted_tokens,
            reply.seed
        ));
    }
    let (stats, tiers) =
        (status.stats, status.tiers.iter().map(|&(name, bytes)| format!("{} in {name}", bytesize::ByteSize(bytes))));
    lines.push(format!(
        "lookups    {}, with {}; {} of {} tokens reused, saving about {:.1} s",
        stats.lookups,
        counted(stats.hits as usize, "hit"),
        stats.cached_tokens,
        stats.asked_tokens,
        stats.saved_seconds()
    ));
    lines.push(format!(
        "K/V        {}; {}",
        tiers.collect::<Vec<_>>().join(", "),
        counted(stats.evictions as usize, "eviction")
    ));
    lines.join("\n")
}
