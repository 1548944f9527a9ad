//! A beam search over forks: each round, every beam is continued in a few ways, and the likeliest go on.
//! A fork shares all of its parent's K/V, so only the new tokens are ever computed.
//!
//! Run it with `cargo run --release --example fork_search [MODEL]`.

use retake::{Options, Runtime, Sequence};

const ROUNDS: usize = 4;
const BEAMS: usize = 2;
const FORKS: u64 = 4;
const TOKENS_A_ROUND: usize = 5;

struct Beam {
    sequence: Sequence,
    logprob: f32,
}

fn main() -> retake::Result<()> {
    let model = std::env::args().nth(1).unwrap_or_else(|| "smollm2-135m".into());
    let runtime = Runtime::open(Options::new(model))?;
    let mut sequence = Sequence::new(&runtime);
    sequence.settings.sampling.temperature = 1.0;
    sequence.settings.logprobs = Some(0);
    sequence.append(&runtime.tokenize("The lighthouse keeper opened the door and")?)?;

    let mut beams = vec![Beam { sequence, logprob: 0.0 }];
    for _ in 0..ROUNDS {
        let mut forks = Vec::new();
        for beam in &beams {
            for seed in 0..FORKS {
                forks.push(extend(beam, seed)?);
            }
        }
        forks.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
        forks.dedup_by(|a, b| a.sequence.tokens() == b.sequence.tokens());
        forks.truncate(BEAMS);
        beams = forks;
    }
    for beam in &beams {
        println!("{:.1}  {:?}", beam.logprob, runtime.detokenize(beam.sequence.tokens()));
    }
    let stats = runtime.status()?.stats;
    println!("{} of {} prompt tokens were reused", stats.cached_tokens, stats.asked_tokens);
    Ok(())
}

fn extend(beam: &Beam, seed: u64) -> retake::Result<Beam> {
    let mut sequence = beam.sequence.fork();
    sequence.settings.seed = Some(seed);
    let reply = sequence.generate(TOKENS_A_ROUND)?;
    let gained: f32 = reply.token_logprobs.iter().flatten().sum();
    Ok(Beam { sequence, logprob: beam.logprob + gained })
}
