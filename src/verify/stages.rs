//! The scripted stages. Each cold run's prompt is put together afresh, not read back from the sequence under test.

use super::judge::{Expect, Judge, Row};
use crate::cli::interrupt;
use crate::error::{Error, Result};
use crate::runtime::{Prompt, Reference, Request, Storing, Work, log_total};
use crate::{Message, Role, Runtime, Sequence, Settings, files};
use std::ops::Range;
use std::time::Instant;

/// F16 K/V alone moves a log-probability by up to 0.02.
const REFERENCE_TOLERANCE: f32 = 0.05;

/// The prompts as tokens, in pieces that can be joined in any order.
struct Script {
    /// Everything before the first question's text.
    head: Vec<u32>,
    /// Each prompt left unanswered, up to where the next one's text begins.
    said: Vec<Vec<u32>>,
    /// Each prompt with the request for its answer.
    asked: Vec<Vec<u32>>,
}

impl Script {
    fn new(runtime: &Runtime, settings: &Settings, system: &str, prompts: &[String]) -> Result<Self> {
        let head = runtime.coming_prefix(&[Message::new(Role::System, system)], settings)?;
        let after_head =
            |tokens: Vec<u32>| tokens[tokens.iter().zip(&head).take_while(|(a, b)| a == b).count()..].to_vec();
        let (mut said, mut asked) = (Vec::new(), Vec::new());
        for prompt in prompts[..3].iter().chain(prompts.last()) {
            let messages = Message::prompt(Some(system), prompt);
            asked.push(after_head(runtime.tokenize_chat(&messages, settings)?));
            // Some templates insist that the roles alternate.
            let with_empty_reply =
                || runtime.coming_prefix(&[&messages[..], &[Message::new(Role::Assistant, "")]].concat(), settings);
            said.push(after_head(runtime.coming_prefix(&messages, settings).or_else(|_| with_empty_reply())?));
        }
        Ok(Self { head, said, asked })
    }

    fn with(&self, prompts: &[usize]) -> Vec<u32> {
        self.head.iter().chain(prompts.iter().flat_map(|&index| &self.said[index])).copied().collect()
    }

    fn last(&self) -> &[u32] {
        &self.asked[3]
    }

    /// Where a prompt lies in a sequence that holds `prompts`.
    fn place(&self, prompts: &[usize], prompt: usize) -> Range<usize> {
        let before: Vec<usize> = prompts.iter().copied().take_while(|&other| other != prompt).collect();
        self.with(&before).len()..self.with(&before).len() + self.said[prompt].len()
    }

    /// A sequence on a fresh runtime, with three prompts read one at a time and none answered.
    fn prefilled(&self, judge: &Judge) -> Result<Sequence> {
        let mut sequence = judge.sequence(&judge.runtime(None, |_| {})?);
        std::iter::once(&self.head).chain(&self.said[..3]).try_for_each(|tokens| sequence.append(tokens).map(drop))?;
        Ok(sequence)
    }
}

pub fn run(judge: &mut Judge, system: &str, prompts: &[String]) -> Result<()> {
    let runtime = judge.runtime(None, |_| {})?;
    let script = Script::new(&runtime, &judge.settings, system, prompts)?;
    [erases, disk, forks, evictions, other_shapes].into_iter().try_for_each(|stages| stages(judge, &script))?;
    if runtime.is_recurrent() {
        judge.rows.push(Row { stage: "7 control: recurrent models can't shift".into(), ..Row::default() });
        return Ok(());
    }
    // The question moves too, so that even a short sliding window has shifted keys in it.
    let (mut sequence, (question, last)) =
        (script.prefilled(judge)?, script.last().split_at(script.last().len().saturating_sub(1)));
    sequence.append(question)?;
    sequence.erase_shifted(script.place(&[0, 1, 2], 1))?;
    judge.ask(
        "7 control: shifted, should differ",
        &mut sequence,
        &[&script.with(&[0, 2]), question].concat(),
        last,
        Expect::Difference,
    )
}

fn erases(judge: &mut Judge, script: &Script) -> Result<()> {
    let stages: [(&str, &[usize]); 4] = [
        ("1 erase the second prompt", &[1]),
        ("2 erase the third", &[2]),
        ("2 erase the first", &[0]),
        ("2 erase two in a row", &[1, 2]),
    ];
    for (stage, erased) in stages {
        let (mut sequence, mut left) = (script.prefilled(judge)?, vec![0, 1, 2]);
        for &prompt in erased {
            sequence.erase(script.place(&left, prompt))?;
            left.retain(|&other| other != prompt);
        }
        judge.ask(stage, &mut sequence, &script.with(&left), script.last(), Expect::Reuse)?;
    }
    Ok(())
}

fn save(judge: &Judge, folder: &str, prefix: &[u32]) -> Result<Runtime> {
    let runtime = judge.runtime(Some(folder), |_| {})?;
    let request = Request {
        work: Work::Prefill,
        storing: Storing::Always,
        ..Request::new(Prompt::of_tokens(prefix.into()), &judge.settings)
    };
    runtime.finish(request, |_| interrupt::flow())?;
    runtime.flush().map(|()| runtime)
}

fn disk(judge: &mut Judge, script: &Script) -> Result<()> {
    let prefix = script.with(&[0, 1]);
    let mut sequence = judge.sequence(&save(judge, "saved", &prefix)?);
    let found = crate::Home::at(judge.folder("saved").with_file_name("")).check_cache();
    let stage = format!("3 save a prefix: {} layers whole", found.layers);
    judge.rows.push(Row { stage, result: (found.files > 0 && found.damaged.is_empty()).into(), ..Row::default() });
    sequence.append(&prefix)?;
    judge.ask("3 answer A after it", &mut sequence, &prefix, &script.asked[2], Expect::Reuse)?;
    sequence.erase(prefix.len()..sequence.len())?;
    judge.ask("3 erase back to it, answer B", &mut sequence, &prefix, script.last(), Expect::Reuse)?;

    let mut sequence = judge.sequence(&judge.runtime(Some("saved"), |_| {})?);
    sequence.push(&prefix);
    judge.ask("4 load it in a fresh runtime", &mut sequence, &prefix, script.last(), Expect::FromDisk)?;
    let new = [&script.head[..], &script.asked[1]].concat();
    sequence.erase(0..sequence.len())?;
    judge.ask("4 clear, ask something new", &mut sequence, &[], &new, Expect::Same)?;
    sequence.reset();
    judge.ask("4 reset, ask it again", &mut sequence, &[], &new, Expect::Reuse)
}

fn forks(judge: &mut Judge, script: &Script) -> Result<()> {
    let (mut trunk, all) = (script.prefilled(judge)?, script.with(&[0, 1, 2]));
    judge.ask("5 fork and diverge", &mut trunk.fork(), &all, &script.asked[0], Expect::Reuse)?;
    judge.ask("5 switch back", &mut trunk, &all, script.last(), Expect::Reuse)
}

fn evictions(judge: &mut Judge, script: &Script) -> Result<()> {
    let prefix = script.with(&[0, 1]);
    let mut sequence = judge.sequence(
        &judge.runtime(None, |options| (options.cache_bytes, options.device_cache_bytes) = (Some(1), Some(1)))?,
    );
    sequence.append(&prefix)?;
    sequence.reset();
    sequence.push(&prefix);
    judge.ask("5 evict under a tiny budget", &mut sequence, &prefix, script.last(), Expect::NoReuse)?;

    drop(save(judge, "damaged", &prefix)?);
    for path in
        files::entries(&judge.folder("damaged")).flat_map(|shard| files::entries(&shard.path())).map(|file| file.path())
    {
        let flip_a_bit = |mut bytes: Vec<u8>| {
            bytes.last_mut().into_iter().for_each(|byte| *byte ^= 1);
            std::fs::write(&path, bytes)
        };
        std::fs::read(&path).and_then(flip_a_bit).map_err(|cause| Error::io("change", &path, cause))?;
    }
    let mut sequence = judge.sequence(&judge.runtime(Some("damaged"), |_| {})?);
    sequence.push(&prefix);
    judge.ask("5 flip a bit in each file", &mut sequence, &prefix, script.last(), Expect::NoReuse)
}

fn other_shapes(judge: &mut Judge, script: &Script) -> Result<()> {
    let prompt = [&script.with(&[0, 2])[..], script.last()].concat();
    for (stage, step_tokens, threads) in [("6 chunks of 7, 1 thread", 7, 1), ("6 chunks of 33, 3 threads", 33, 3)] {
        let runtime =
            judge.runtime(None, |options| (options.step_tokens, options.threads) = (step_tokens, Some(threads)))?;
        judge.ask(stage, &mut judge.sequence(&runtime), &[], &prompt, Expect::Same)?;
    }
    // Their own salts keep the neighbors from sharing the prompt's pages, so all three are computed side by side.
    let runtime = judge.runtime(None, |options| options.parallel = 3)?;
    let neighbor = |index: usize| {
        let request =
            Request::new(Prompt::of_tokens([&script.head[..], &script.asked[index]].concat()), &judge.settings);
        runtime.submit_with(Request { work: Work::GenerateAll, salt: index.to_string(), ..request }, drop)
    };
    let _neighbors = [neighbor(0)?, neighbor(1)?];
    judge.ask("6 beside two other sequences", &mut judge.sequence(&runtime), &[], &prompt, Expect::Same)
}

/// Two implementations sum in different orders, so this one check has a tolerance, which its name states.
pub fn compare_with_reference(
    judge: &mut Judge,
    runtime: &Runtime,
    mut reference: Reference,
    system: &str,
    question: &str,
) -> Result<()> {
    let settings = Settings { logprobs: Some(5), ..judge.settings.clone() };
    let reply = runtime.reply(&Message::prompt(Some(system), question), &settings, |_| interrupt::flow())?;
    let (started, mut largest) = (Instant::now(), 0.0_f32);
    let inputs = reply.prompt_token_ids.as_deref().into_iter().chain(reply.token_ids.chunks(1));
    for (ours, input) in reply.top_logprobs.iter().flatten().zip(inputs) {
        let logits = reference.feed(input)?;
        let total = log_total(&logits);
        largest = ours
            .iter()
            .map(|&(token, logprob)| (logits[token as usize] - total - logprob).abs())
            .chain([largest])
            .max_by(f32::total_cmp)
            .unwrap_or(largest);
    }
    judge.rows.push(Row {
        stage: format!("8 stock candle, unquantized, within {REFERENCE_TOLERANCE}"),
        result: (largest <= REFERENCE_TOLERANCE).into(),
        computed_tokens: reply.prompt_tokens,
        total_ms: reply.total_ms,
        cold_ms: started.elapsed().as_secs_f64() * 1000.0,
        largest_difference: Some(largest),
        text: reply.text,
        ..Row::default()
    });
    Ok(())
}
