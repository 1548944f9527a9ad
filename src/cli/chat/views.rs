//! A chat, drawn as text: its turns, its branches, their differences, its context and its cache.

use crate::cli::terminal::{self, BOLD, CYAN, DIM, GREEN, Markdown, RED, counted, excerpt, harmless};
use crate::error::Result;
use crate::runtime::{Miss, Status, Transcript, Version};
use crate::{Chat, FinishReason, Reply};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

pub fn history_record(transcript: &Transcript) -> Value {
    json!({ "type": "history", "messages": transcript.messages() })
}

/// The turns from index `first` on, numbered.
pub fn history(transcript: &Transcript, first: usize) -> String {
    let wrapped = |text: &str| match terminal::width().map(Markdown::new) {
        Some(mut markdown) => markdown.push(text) + &markdown.flush(),
        None => harmless(text) + "\n",
    };
    let system =
        transcript.system.filter(|_| first == 0).map(|text| format!("{DIM}system: {}{DIM:#}\n", harmless(text)));
    let turns = transcript.turns.iter().zip(1..).skip(first).map(|(turn, number)| {
        format!(
            "{BOLD}{number}> {}{BOLD:#}\n{}",
            harmless(turn.question.unwrap_or_default()),
            turn.reply.map(wrapped).unwrap_or_default()
        )
    });
    let text = system.into_iter().chain(turns).collect::<Vec<_>>().join("\n");
    if text.is_empty() { "there are no turns yet".into() } else { text.trim_end().into() }
}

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

/// Versions share a line for as long as their turns are the same.
pub fn tree(versions: &[Version], current: &str) -> String {
    let mut lines = Vec::new();
    let mut groups = group_by(&versions.iter().collect::<Vec<_>>(), |version| version.transcript.system);
    // Each entry is a group that agrees on `depth` turns, and the margins of its next line and of those after.
    let mut pending: Vec<_> = groups.drain(..).rev().map(|group| (group, 0, String::new(), String::new())).collect();
    while let Some((group, depth, margin, later_margin)) = pending.pop() {
        let transcript = &group[0].transcript;
        let text = match depth {
            0 => transcript.system.map_or("start".into(), |system| format!("system: {}", excerpt(system, 50))),
            _ => {
                let turn = transcript.turns[depth - 1];
                format!(
                    "{depth} {} {DIM}→ {}{DIM:#}",
                    excerpt(turn.question.unwrap_or_default(), 28),
                    excerpt(turn.reply.unwrap_or_default(), 28)
                )
            }
        };
        let (ended, longer): (Vec<&Version>, Vec<&Version>) =
            group.iter().partition(|version| version.transcript.turns.len() == depth);
        let label = |version: &&Version| match version.is_mark {
            true => format!(" {CYAN}(mark {}){CYAN:#}", version.name),
            false => format!(" {GREEN}[{}{}]{GREEN:#}", if version.name == current { "*" } else { "" }, version.name),
        };
        lines.push(format!("{margin}{text}{}", ended.iter().map(label).collect::<String>()));

        let children = group_by(&longer, |version| version.transcript.turns[depth]);
        let count = children.len();
        pending.extend(children.into_iter().enumerate().rev().map(|(index, child)| {
            let (own, later) = if count == 1 {
                ("", "")
            } else if index + 1 < count {
                ("├─ ", "│  ")
            } else {
                ("└─ ", "   ")
            };
            (child, depth + 1, format!("{later_margin}{own}"), format!("{later_margin}{later}"))
        }));
    }
    lines.join("\n")
}

fn group_by<'a, 'b, K: PartialEq>(
    versions: &[&'a Version<'b>],
    key: impl Fn(&Version<'b>) -> K,
) -> Vec<Vec<&'a Version<'b>>> {
    let mut groups: Vec<Vec<&Version>> = Vec::new();
    for &version in versions {
        match groups.iter_mut().find(|group| key(group[0]) == key(version)) {
            Some(group) => group.push(version),
            None => groups.push(vec![version]),
        }
    }
    groups
}

/// Word by word, as `[-removed-]` and `{+added+}`.
pub fn diff(old: &Version, new: &Version) -> String {
    let (a, b) = (&old.transcript, &new.transcript);
    let mut lines: Vec<String> =
        (a.system != b.system).then(|| format!("system: {}", words(a.system, b.system))).into_iter().collect();
    // Turns are paired by their questions, so that an erased one doesn't make all later ones look changed.
    let [old_questions, new_questions] =
        [a, b].map(|side| side.turns.iter().map(|turn| turn.question).collect::<Vec<_>>());
    for stretch in similar::capture_diff_slices(similar::Algorithm::Myers, &old_questions, &new_questions) {
        let (old_turns, new_turns) = (&a.turns[stretch.old_range()], &b.turns[stretch.new_range()]);
        for offset in 0..old_turns.len().max(new_turns.len()) {
            let [old, new] = [old_turns, new_turns]
                .map(|turns| turns.get(offset).map_or((None, None), |turn| (turn.question, turn.reply)));
            let number = 1
                + offset
                + if offset < new_turns.len() { stretch.new_range().start } else { stretch.old_range().start };
            lines.extend(
                (old != new)
                    .then(|| format!("{BOLD}{number}>{BOLD:#} {}\n{}", words(old.0, new.0), words(old.1, new.1))),
            );
        }
    }
    if lines.is_empty() {
        return format!("{} and {} are the same", old.name, new.name);
    }
    format!("{RED}[-{}-]{RED:#} {GREEN}{{+{}+}}{GREEN:#}\n{}", old.name, new.name, lines.join("\n"))
}

fn words(old: Option<&str>, new: Option<&str>) -> String {
    let [old, new] = [old, new].map(|text| harmless(text.unwrap_or_default()));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_words(old.as_str(), new.as_str());
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let (mut out, mut removed, mut added) = (String::new(), String::new(), String::new());
    for (index, change) in changes.iter().enumerate() {
        // A space between two changed words belongs to the change.
        let changed_at = |index: usize| changes.get(index).is_some_and(|change| change.tag() != ChangeTag::Equal);
        let bridge = change.value() == " " && changed_at(index.wrapping_sub(1)) && changed_at(index + 1);
        if change.tag() == ChangeTag::Equal && !bridge {
            out += &(marked(&mut removed, &mut added) + change.value());
            continue;
        }
        removed += if change.tag() == ChangeTag::Insert { "" } else { change.value() };
        added += if change.tag() == ChangeTag::Delete { "" } else { change.value() };
    }
    out + &marked(&mut removed, &mut added)
}

fn marked(removed: &mut String, added: &mut String) -> String {
    let part = |text: String, style: anstyle::Style, [open, close]: [&str; 2]| {
        if text.is_empty() { text } else { format!("{style}{open}{text}{close}{style:#}") }
    };
    part(std::mem::take(removed), RED, ["[-", "-]"]) + &part(std::mem::take(added), GREEN, ["{+", "+}"])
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
