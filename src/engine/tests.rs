use super::sampler::Sampler;
use super::*;
use crate::cache::{self, Rule, Storing};
use crate::fake::{self, Fake, PAGE_BYTES};
use crate::step::Token;
use std::sync::atomic::AtomicBool;

type Answer = Result<(Vec<Token>, Outcome)>;

struct Collector(Vec<Token>, Sender<Answer>);

impl Sink for Collector {
    fn token(&mut self, token: Token, _: &[f32]) -> Flow {
        self.0.push(token);
        Flow::Continue
    }

    fn finish(self: Box<Self>, outcome: Result<Outcome>) {
        let Self(tokens, sender) = *self;
        let _ = sender.send(outcome.map(|outcome| (tokens, Outcome { lease: None, ..outcome })));
    }
}

fn engine(model: Fake, recurrent: bool, limit_pages: u64, step_rows: usize) -> Engine {
    let (sizes, limit_bytes) = (fake::sizes(recurrent), limit_pages * PAGE_BYTES);
    let settings =
        cache::Parameters { sizes, offload_threshold: 30, rule: Rule::Learned, clock: cache::system_clock() };
    Engine::start(
        Box::new(model),
        Cache::new(
            settings,
            cache::Account::alone(cache::Bounds { budget_bytes: limit_bytes, limit_bytes }),
            Vec::new(),
        ),
        Limits { step_rows, sequences: 8 },
    )
    .unwrap()
}

fn cold(prompt: &[Token], count: usize) -> Vec<Token> {
    let mut hash = prompt.iter().fold(0, |hash, &token| fake::mix(hash, token));
    let next = |index| {
        let token = Sampler::default().sample(&fake::logits(hash), &Sampling::default(), 7, index, &[]);
        hash = fake::mix(hash, token);
        token
    };
    (0..count).map(next).collect()
}

/// A job that generates `count` tokens, or with 0 is a prefill in the background.
fn job(prompt: &[Token], count: usize, draft_sources: Option<Vec<Token>>) -> (Job, Receiver<Answer>) {
    let (sender, outcome) = mpsc::channel();
    let generate = Generate {
        sampling: Sampling::default(),
        seed: 7,
        first_index: 0,
        max_tokens: count,
        end_tokens: [].into(),
        draft_sources,
    };
    let (goal, terms) =
        (if count == 0 { Goal::Prefill } else { Goal::Generate(generate) }, fake::terms(Storing::Never, prompt.len()));
    let sink = Box::new(Collector(Vec::new(), sender));
    (
        Job {
            tokens: Tokens::new(prompt.into()),
            terms,
            goal,
            edges: Vec::new(),
            background: count == 0,
            cancel: Default::default(),
            sink,
        },
        outcome,
    )
}

/// Submits jobs so that the engine sees them all before its next step.
fn together(engine: &Engine, prompts: &[Vec<Token>], count: usize) -> Vec<Answer> {
    let (jobs, outcomes): (Vec<_>, Vec<_>) = prompts.iter().map(|prompt| job(prompt, count, Some(Vec::new()))).unzip();
    engine.call(|core| jobs.into_iter().for_each(|job| core.submit(job))).unwrap();
    outcomes.into_iter().map(|outcome| outcome.recv().unwrap()).collect()
}

#[test]
fn jobs_that_outgrow_the_memory_take_turns_and_still_equal_cold_runs() {
    for recurrent in [false, true] {
        let (engine, mut random) = (engine(Fake::default(), recurrent, 12, 24), fastrand::Rng::with_seed(1));
        let prompts: Vec<Vec<Token>> = (0..60)
            .map(|_| (0..random.usize(1..120)).map(|at| if at < 40 { 0 } else { random.u32(..4) }).collect())
            .collect();
        for (prompt, outcome) in prompts.iter().zip(together(&engine, &prompts, 100)) {
            assert_eq!(outcome.unwrap().0, cold(prompt, 100));
        }
        let too_long = together(&engine, &[vec![1; 13 * 32]], 1).remove(0);
        assert_eq!(too_long.err().unwrap().kind(), crate::ErrorKind::Memory);
        engine.call(|core| core.check()).unwrap().unwrap();
    }
}

#[test]
fn a_prefix_shared_by_jobs_that_start_together_is_computed_once() {
    for recurrent in [false, true] {
        let prompts: Vec<Vec<Token>> = (0..4).map(|own| [[0, 1].repeat(150), vec![own; 9]].concat()).collect();
        let outcomes = together(&engine(Fake::default(), recurrent, 999, 64), &prompts, 5);
        assert_eq!(
            outcomes.into_iter().map(|outcome| outcome.unwrap().1.reused.len).collect::<Vec<_>>(),
            [0, 300, 300, 300]
        );
    }
}

#[test]
fn drafts_that_are_right_are_taken_and_wrong_ones_change_nothing() {
    for recurrent in [false, true] {
        let expected = cold(&[1, 2, 3], 300);
        let mut flawed = expected.clone();
        flawed.iter_mut().step_by(37).for_each(|token| *token ^= 1);
        // Steps cost the same whatever their rows, so drafting always pays.
        let model = Fake {
            on_step: Some(Box::new(|_| std::thread::sleep(std::time::Duration::from_micros(300)))),
            ..Fake::default()
        };
        let (engine, (job, outcome)) = (engine(model, recurrent, 999, 64), job(&[1, 2, 3], 300, Some(flawed)));
        engine.submit(job);
        let (tokens, outcome) = outcome.recv().unwrap().unwrap();
        assert!(tokens == expected && outcome.drafted > 50, "{} drafted", outcome.drafted);
    }
}

#[test]
fn a_cancelled_prompt_stops_within_a_chunk_and_its_pages_are_reused() {
    let (cancel, mut steps) = (Arc::new(AtomicBool::new(false)), 0);
    let flag = cancel.clone();
    let on_step = move |_| {
        steps += 1;
        flag.store(steps == 4, Relaxed);
    };
    let engine = engine(Fake { on_step: Some(Box::new(on_step)), ..Fake::default() }, false, 999, 50);
    let (first, outcome) = job(&[2; 400], 3, None);
    engine.submit(Job { cancel, ..first });
    assert_eq!(outcome.recv().unwrap().unwrap().1.finish, Finish::Interrupted);
    let (tokens, again) = together(&engine, &[vec![2; 400]], 3).remove(0).unwrap();
    assert_eq!((tokens, again.reused.len), (cold(&[2; 400], 3), 150));
}

#[test]
fn background_work_gives_way_in_the_middle_of_a_step_and_keeps_what_it_did() {
    for recurrent in [false, true] {
        let ((reached, third_step), (resume, resumed), mut steps) = (mpsc::channel(), mpsc::channel::<()>(), 0);
        let on_step = move |_| {
            steps += 1;
            if steps == 3 {
                reached.send(()).unwrap();
                let _ = resumed.recv();
            }
        };
        let engine = engine(Fake { on_step: Some(Box::new(on_step)), ..Fake::default() }, recurrent, 999, 80);
        let ((background, abandoned), (foreground, answered)) = (job(&[2; 400], 0, None), job(&[2; 400], 3, None));
        engine.submit(background);
        third_step.recv().unwrap();
        engine.submit(foreground);
        drop(resume);
        assert_eq!(abandoned.recv().unwrap().unwrap().1.finish, Finish::Interrupted);
        let (tokens, outcome) = answered.recv().unwrap().unwrap();
        assert_eq!((tokens, outcome.reused.len), (cold(&[2; 400], 3), 20));
    }
}

#[test]
fn sampling_follows_the_probabilities_within_each_cut() {
    let logits = [0.1_f32, 0.5, 0.15, 0.25].map(f32::ln);
    let all = Sampling { temperature: 1.0, top_k: 0, top_p: 1.0, ..Sampling::default() };
    let cases = [
        (all, [0.1, 0.5, 0.15, 0.25]),
        (Sampling { temperature: 0.0, ..all }, [0.0, 1.0, 0.0, 0.0]),
        (Sampling { temperature: 0.5, ..all }, [0.029, 0.725, 0.065, 0.181]),
        (Sampling { top_k: 2, ..all }, [0.0, 0.667, 0.0, 0.333]),
        (Sampling { top_p: 0.8, ..all }, [0.0, 0.556, 0.167, 0.278]),
        (Sampling { min_p: 0.4, ..all }, [0.0, 0.667, 0.0, 0.333]),
        (Sampling { repeat_penalty: 2.0, ..all }, [0.133, 0.333, 0.2, 0.333]),
    ];
    for (settings, expected) in cases {
        let (mut sampler, mut shares) = (Sampler::default(), [0.0_f64; 4]);
        (0..10_000).for_each(|index| shares[sampler.sample(&logits, &settings, 3, index, &[1, 1]) as usize] += 1e-4);
        let near = |(share, expected): (&f64, f64)| {
            if expected == 0.0 { *share == 0.0 } else { (share - expected).abs() < 0.02 }
        };
        assert!(shares.iter().zip(expected).all(near), "{settings:?}: {shares:?}");
    }
    assert_eq!(Sampler::default().sample(&[1.0, 3.0, 3.0], &cases[1].0, 0, 0, &[]), 1);
}
