//! The scripted stages.

use super::judge::{Expect, Judge};
use super::script::Script;
use super::stage::{Stage, Verdict};
use crate::runtime::probe;
use crate::{Error, Goal, Prompt, Result, Runtime, Sequence};
use std::path::Path;
use std::{fs, io};

pub fn run(judge: &mut Judge, system: &str, prompts: &[String]) -> Result<()> {
    let runtime = judge.runtime()?;
    let script = Script::new(&runtime, &judge.settings, system, prompts)?;
    erases(judge, &script)?;
    disk(judge, &script)?;
    forks(judge, &script)?;
    eviction(judge, &script)?;
    damage(judge, &script)?;
    other_shapes(judge, &script)?;
    if probe::is_recurrent(&runtime) {
        judge.stages.push(Stage { name: "7 control: recurrent models can't shift".into(), ..Stage::default() });
        return Ok(());
    }
    control(judge, &script)
}

/// A sequence on a fresh runtime, with three prompts read one at a time and none answered.
fn prefilled(judge: &Judge, script: &Script) -> Result<Sequence> {
    let mut sequence = judge.sequence(&judge.runtime()?);
    sequence.append(&script.head)?;
    for tokens in &script.said {
        sequence.append(tokens)?;
    }
    Ok(sequence)
}

/// A fresh runtime that has written a prefix to the scratch home of this name.
fn saving(judge: &mut Judge, home: &str, prefix: &[u32]) -> Result<Runtime> {
    let runtime = judge.runtime_in(home)?;
    let mut request = judge.request(Prompt::tokens(prefix));
    request.goal = Goal::Prefill;
    runtime.submit(request)?.watch(|_| judge.flow())?;
    runtime.flush();
    Ok(runtime)
}

fn erases(judge: &mut Judge, script: &Script) -> Result<()> {
    let stages: [(&str, &[usize]); 4] = [
        ("1 erase the second prompt", &[1]),
        ("2 erase the third", &[2]),
        ("2 erase the first", &[0]),
        ("2 erase two in a row", &[1, 2]),
    ];
    for (name, erased) in stages {
        let mut sequence = prefilled(judge, script)?;
        let mut left = vec![0, 1, 2];
        for &prompt in erased {
            sequence.erase(script.place(&left, prompt))?;
            left.retain(|&other| other != prompt);
        }
        judge.ask(name, &mut sequence, &script.with(&left), &script.last, Expect::Reuse)?;
    }
    Ok(())
}

fn disk(judge: &mut Judge, script: &Script) -> Result<()> {
    let prefix = script.with(&[0, 1]);
    let runtime = saving(judge, "saved", &prefix)?;
    let found = judge.home("saved").check_cache()?;
    judge.stages.push(Stage {
        name: format!("3 save a prefix: {} layers whole", found.layers),
        result: Verdict::of(found.files > 0 && found.damaged.is_empty()),
        ..Stage::default()
    });
    let mut sequence = judge.sequence(&runtime);
    sequence.append(&prefix)?;
    judge.ask("3 answer A after it", &mut sequence, &prefix, &script.asked[2], Expect::Reuse)?;
    sequence.erase(prefix.len()..sequence.len())?;
    judge.ask("3 erase back to it, answer B", &mut sequence, &prefix, &script.last, Expect::Reuse)?;

    let mut sequence = judge.sequence(&judge.runtime_in("saved")?);
    probe::push(&mut sequence, &prefix);
    judge.ask("4 load it in a fresh runtime", &mut sequence, &prefix, &script.last, Expect::FromDisk)?;
    sequence.erase(0..sequence.len())?;
    judge.ask("4 clear, ask something new", &mut sequence, &[], &script.alone(1), Expect::Same)?;
    sequence.reset();
    judge.ask("4 reset, ask it again", &mut sequence, &[], &script.alone(1), Expect::Reuse)
}

fn forks(judge: &mut Judge, script: &Script) -> Result<()> {
    let mut trunk = prefilled(judge, script)?;
    let all = script.with(&[0, 1, 2]);
    judge.ask("5 fork and diverge", &mut trunk.fork(), &all, &script.asked[0], Expect::Reuse)?;
    judge.ask("5 switch back", &mut trunk, &all, &script.last, Expect::Reuse)
}

fn eviction(judge: &mut Judge, script: &Script) -> Result<()> {
    let prefix = script.with(&[0, 1]);
    let runtime = judge.runtime_with(|options| {
        options.cache_bytes = Some(1);
        options.device_cache_bytes = Some(1);
    })?;
    let mut sequence = judge.sequence(&runtime);
    sequence.append(&prefix)?;
    sequence.reset();
    probe::push(&mut sequence, &prefix);
    judge.ask("5 evict under a tiny budget", &mut sequence, &prefix, &script.last, Expect::NoReuse)
}

fn damage(judge: &mut Judge, script: &Script) -> Result<()> {
    let prefix = script.with(&[0, 1]);
    saving(judge, "damaged", &prefix)?;
    for path in probe::kv_files(&judge.home("damaged"))? {
        flip_last_bit(&path).map_err(|cause| Error::io("change", &path, cause))?;
    }
    let mut sequence = judge.sequence(&judge.runtime_in("damaged")?);
    probe::push(&mut sequence, &prefix);
    judge.ask("5 flip a bit in each file", &mut sequence, &prefix, &script.last, Expect::NoReuse)
}

fn flip_last_bit(path: &Path) -> io::Result<()> {
    let mut bytes = fs::read(path)?;
    if let Some(last) = bytes.last_mut() {
        *last ^= 1;
    }
    fs::write(path, bytes)
}

fn other_shapes(judge: &mut Judge, script: &Script) -> Result<()> {
    let prompt = [&script.with(&[0, 2])[..], &script.last].concat();
    for (name, step_tokens, threads) in [("6 chunks of 7, 1 thread", 7, 1), ("6 chunks of 33, 3 threads", 33, 3)] {
        let runtime = judge.runtime_with(|options| {
            options.step_tokens = step_tokens;
            options.threads = Some(threads);
        })?;
        judge.ask(name, &mut judge.sequence(&runtime), &[], &prompt, Expect::Same)?;
    }
    // Their own salts keep the neighbors from sharing the prompt's pages, so all three are computed side by side.
    let runtime = judge.runtime_with(|options| options.parallel = 3)?;
    let neighbor = |index: usize| {
        let mut request = judge.request(Prompt::tokens(script.alone(index)));
        request.salt = index.to_string();
        probe::ignore_end_tokens(&mut request);
        runtime.submit(request)
    };
    let _neighbors = [neighbor(0)?, neighbor(1)?];
    judge.ask("6 beside two other sequences", &mut judge.sequence(&runtime), &[], &prompt, Expect::Same)
}

/// The shifted erase is approximate, so this shows that a comparison can fail.
fn control(judge: &mut Judge, script: &Script) -> Result<()> {
    let mut sequence = prefilled(judge, script)?;
    // The question moves too, so that even a short sliding window has shifted keys in it.
    let (question, last_token) = script.last.split_at(script.last.len().saturating_sub(1));
    sequence.append(question)?;
    sequence.erase_shifted(script.place(&[0, 1, 2], 1))?;
    let before = [&script.with(&[0, 2]), question].concat();
    judge.ask("7 control: shifted, should differ", &mut sequence, &before, last_token, Expect::Difference)
}
