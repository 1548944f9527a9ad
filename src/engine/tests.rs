use super::sampler::{Bars, Sampler};
use super::*;
use crate::cache::{self, Account, Bounds, Cache, Ledger, Rule, Storing};
use crate::error::{ErrorKind, Result};
use crate::fake::{self, Fake, PAGE_BYTES};
use crate::step::{SlotSizes, Token};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

type Answer = Result<(Vec<Token>, Outcome)>;

struct Collector {
    tokens: Vec<Token>,
    answer: Sender<Answer>,
}

impl Sink for Collector {
    fn token(&mut self, token: Token, _: &[f32]) -> Flow {
        self.tokens.push(token);
        Flow::Continue
    }

    fn finish(self: Box<Self>, outcome: Result<Outcome>) -> Vec<Job> {
        let Self { tokens, answer } = *self;
        let _ = answer.send(outcome.map(|outcome| (tokens, Outcome { lease: None, ..outcome })));
        Vec::new()
    }
}

/// A driver and a ledger, for engines to share.
pub struct Host {
    pub driver: Arc<Driver>,
    pub ledger: Arc<Ledger>,
}

impl Host {
    pub fn new(budget_pages: u64, limit_pages: u64) -> Self {
        let ledger = Arc::new(Ledger::default());
        ledger.set_bounds(Bounds { budget_bytes: budget_pages * PAGE_BYTES, limit_bytes: limit_pages * PAGE_BYTES });
        Self { driver: Arc::new(Driver::start().unwrap()), ledger }
    }

    pub fn roomy() -> Self {
        Self::new(999, 999)
    }

    pub fn engine(&self, model: Fake, sizes: SlotSizes, step_rows: usize) -> Engine {
        let cache = Cache::new(parameters(sizes), Account::open(&self.ledger), Vec::new());
        Engine::start(&self.driver, Box::new(model), cache, Limits { step_rows, sequences: 8 })
    }
}

pub fn parameters(sizes: SlotSizes) -> cache::Parameters {
    cache::Parameters { sizes, offload_threshold: 30, rule: Rule::Learned, clock: cache::system_clock() }
}

pub fn paged() -> SlotSizes {
    fake::sizes(false)
}

pub fn paged_and_recurrent() -> [SlotSizes; 2] {
    [paged(), fake::sizes(true)]
}

pub fn watched(on_step: impl FnMut(usize) + Send + 'static) -> Fake {
    Fake { on_step: Some(Box::new(on_step)), ..Fake::default() }
}

pub fn cold(prompt: &[Token], count: usize) -> Vec<Token> {
    let mut hash = prompt.iter().fold(0, |hash, &token| fake::mix(hash, token));
    let next = |index| {
        let token = Sampler::default()
            .sample(&fake::logits(hash), &Sampling::default(), Bars::default(), 7, index, &[])
            .unwrap();
        hash = fake::mix(hash, token);
        token
    };
    (0..count).map(next).collect()
}

pub fn job(prompt: &[Token], goal: Goal) -> (Job, Receiver<Answer>) {
    let (answer, outcome) = mpsc::channel();
    let job = Job {
        tokens: Tokens::new(prompt.into()),
        terms: fake::terms(Storing::Never, prompt.len()),
        goal,
        edges: Vec::new(),
        background: false,
        wishes: Arc::default(),
        sink: Box::new(Collector { tokens: Vec::new(), answer }),
    };
    (job, outcome)
}

pub fn generate(max_tokens: usize, draft_sources: Option<Vec<Token>>) -> Goal {
    let sampling = Sampling::default();
    Goal::Generate(Generate {
        sampling,
        seed: 7,
        first_index: 0,
        max_tokens,
        end_tokens: [].into(),
        suppressed: [].into(),
        biases: Vec::new(),
        guide: None,
        draft_sources,
    })
}

fn submit_together(engine: &Engine, prompts: &[Vec<Token>], count: usize) -> Vec<Receiver<Answer>> {
    submit_at_once(engine, prompts.iter().map(|prompt| job(prompt, generate(count, Some(Vec::new())))))
}

/// Submits jobs so that the engine sees them all before its next step.
pub fn submit_at_once(engine: &Engine, jobs: impl Iterator<Item = (Job, Receiver<Answer>)>) -> Vec<Receiver<Answer>> {
    let (jobs, outcomes): (Vec<_>, Vec<_>) = jobs.unzip();
    let submit = move |core: &mut super::core::Core| {
        for job in jobs {
            core.submit(job);
        }
    };
    engine.call(submit).unwrap();
    outcomes
}

pub fn together(engine: &Engine, prompts: &[Vec<Token>], count: usize) -> Vec<Answer> {
    submit_together(engine, prompts, count).into_iter().map(|outcome| outcome.recv().unwrap()).collect()
}

pub fn alone(engine: &Engine, prompt: &[Token], count: usize) -> Answer {
    together(engine, &[prompt.into()], count).remove(0)
}

pub fn used_pages(engine: &Engine) -> u64 {
    engine.call(|core| core.cache.account().used_bytes() / PAGE_BYTES).unwrap()
}

pub fn random_prompts(seed: u64) -> Vec<Vec<Token>> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..60).map(|_| (0..random.usize(1..120)).map(|at| if at < 40 { 0 } else { random.u32(..4) }).collect()).collect()
}

#[test]
fn jobs_that_outgrow_the_memory_wait_for_each_other_and_still_equal_cold_runs() {
    for sizes in paged_and_recurrent() {
        let engine = Host::new(12, 12).engine(Fake::default(), sizes, 24);
        let prompts = random_prompts(1);
        for (prompt, outcome) in prompts.iter().zip(together(&engine, &prompts, 100)) {
            assert_eq!(outcome.unwrap().0, cold(prompt, 100));
        }
        assert_eq!(alone(&engine, &[1; 13 * 32], 1).err().unwrap().kind(), ErrorKind::Memory);
        engine.call(|core| core.check()).unwrap().unwrap();
    }
}

#[test]
fn engines_that_outgrow_one_memory_wait_for_each_other_and_never_pass_its_limit() {
    for budget_pages in [0, 4, 12] {
        let host = Host::new(budget_pages, 12);
        let peak_bytes = Arc::new(AtomicU64::new(0));
        let engines = paged_and_recurrent().map(|sizes| {
            let ledger = host.ledger.clone();
            let peak_bytes = peak_bytes.clone();
            let note_peak = move |_| {
                peak_bytes.fetch_max(ledger.used_bytes(), Relaxed);
            };
            host.engine(watched(note_peak), sizes, 24)
        });
        let prompts = random_prompts(2);
        let outcomes = engines.each_ref().map(|engine| submit_together(engine, &prompts, 100));
        for outcomes in outcomes {
            for (prompt, outcome) in prompts.iter().zip(outcomes) {
                assert_eq!(outcome.recv().unwrap().unwrap().0, cold(prompt, 100));
            }
        }
        assert!((11 * PAGE_BYTES..=12 * PAGE_BYTES).contains(&peak_bytes.load(Relaxed)), "{peak_bytes:?}");
        for engine in &engines {
            engine.call(|core| core.check()).unwrap().unwrap();
        }
    }
}

#[test]
fn an_idle_engine_keeps_an_equal_share_of_the_budget_until_a_job_needs_the_memory() {
    let host = Host::new(20, 30);
    let [idle, busy] = [(); 2].map(|()| host.engine(Fake::default(), paged(), 64));
    alone(&idle, &[1; 20 * 32], 1).unwrap();
    assert_eq!(used_pages(&idle), 20);
    for token in 0..4 {
        alone(&busy, &[token; 4 * 32], 1).unwrap();
    }
    assert_eq!([used_pages(&idle), used_pages(&busy)], [10, 10]);
    assert_eq!(alone(&busy, &[3; 29 * 32], 1).unwrap().0, cold(&[3; 29 * 32], 1));
    assert_eq!(used_pages(&idle), 0);
}

#[test]
fn a_prompt_that_is_cached_takes_nothing_from_another_engine() {
    let host = Host::new(28, 30);
    let [idle, busy] = [(); 2].map(|()| host.engine(Fake::default(), paged(), 64));
    alone(&busy, &[2; 14 * 32], 1).unwrap();
    alone(&idle, &[1; 8 * 32], 1).unwrap();
    assert_eq!(alone(&busy, &[2; 14 * 32], 1).unwrap().1.reused.len, 14 * 32 - 1);
    assert_eq!(used_pages(&idle), 8);
}

#[test]
fn a_large_job_is_not_passed_for_ever_by_another_engines_small_ones() {
    let host = Host::new(0, 40);
    let (stepped, steps) = mpsc::channel();
    let note = |name: &'static str| {
        let stepped = stepped.clone();
        watched(move |_| stepped.send(name).unwrap())
    };
    let small = host.engine(note("small"), paged(), 64);
    let large = host.engine(note("large"), paged(), 4096);
    // The thread is kept busy until all are submitted, so that some small ones are running when the large one is tried.
    let (resume, resumed) = mpsc::channel::<()>();
    let gate = host.engine(watched(move |_| assert!(resumed.recv().is_err())), paged(), 64);
    let submit = |engine: &Engine, prompt: &[Token], count| {
        let (job, answer) = job(prompt, generate(count, None));
        engine.submit(job);
        answer
    };
    let mut answers = vec![submit(&gate, &[0], 1)];
    answers.extend((0..4).map(|index| submit(&small, &[1; 9], 10 + index)));
    answers.push(submit(&large, &[2; 39 * 32], 1));
    answers.extend((0..100).map(|index| submit(&small, &[1; 9], 10 + index % 7)));
    drop(resume);
    for answer in answers {
        answer.recv().unwrap().unwrap();
    }
    let order: Vec<&str> = steps.try_iter().collect();
    let before_large = order.iter().position(|&name| name == "large").unwrap();
    assert!(before_large < 30, "{before_large} of {}", order.len());
}

#[test]
fn an_engine_that_panics_fails_alone() {
    let host = Host::roomy();
    let broken = host.engine(watched(|_| panic!("a planted fault")), paged(), 64);
    let sound = host.engine(Fake::default(), paged(), 64);
    assert!(submit_together(&broken, &[vec![1; 9]], 3)[0].recv().is_err(), "its job is dropped");
    assert_eq!(broken.call(|_| ()).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(alone(&sound, &[1; 9], 3).unwrap().0, cold(&[1; 9], 3));
}

#[test]
fn a_long_prompt_takes_short_steps_while_another_engine_generates() {
    let host = Host::new(99_999, 99_999);
    let (step_rows, steps) = mpsc::channel();
    let reading = host.engine(watched(move |rows| step_rows.send(rows).unwrap()), paged(), 64);
    let (stepped, generated) = mpsc::channel();
    let slow_step = move |_| {
        let _ = stepped.send(());
        std::thread::sleep(Duration::from_micros(100));
    };
    let generating = host.engine(watched(slow_step), paged(), 64);
    let (endless, _answer) = job(&[1], generate(1_000_000, None));
    generating.submit(endless);
    generated.recv().unwrap();
    alone(&reading, &[2; 80], 1).unwrap();
    assert_eq!(steps.try_iter().collect::<Vec<_>>(), [8; 10]);
}

#[test]
fn a_prefix_shared_by_jobs_that_start_together_is_computed_once() {
    for sizes in paged_and_recurrent() {
        let prompts: Vec<Vec<Token>> = (0..4).map(|own| [[0, 1].repeat(150), vec![own; 9]].concat()).collect();
        let outcomes = together(&Host::roomy().engine(Fake::default(), sizes, 64), &prompts, 5);
        let reused: Vec<usize> = outcomes.into_iter().map(|outcome| outcome.unwrap().1.reused.len).collect();
        assert_eq!(reused, [0, 300, 300, 300]);
    }
}

#[test]
fn drafts_that_are_right_are_taken_and_wrong_ones_change_nothing() {
    for sizes in paged_and_recurrent() {
        let expected = cold(&[1, 2, 3], 300);
        let mut flawed = expected.clone();
        for token in flawed.iter_mut().step_by(37) {
            *token ^= 1;
        }
        // Steps cost the same whatever their rows, so drafting always pays.
        let model = watched(|_| std::thread::sleep(Duration::from_micros(300)));
        let engine = Host::roomy().engine(model, sizes, 64);
        let (job, outcome) = job(&[1, 2, 3], generate(300, Some(flawed)));
        engine.submit(job);
        let (tokens, outcome) = outcome.recv().unwrap().unwrap();
        assert_eq!(tokens, expected);
        assert!(outcome.drafted > 50, "{} drafted", outcome.drafted);
    }
}

#[test]
fn a_cancelled_prompt_stops_within_a_chunk_and_its_pages_are_reused() {
    let wishes = Arc::new(Wishes::default());
    let shared = wishes.clone();
    let mut steps = 0;
    let cancel_the_fourth = move |_| {
        steps += 1;
        shared.cancel.store(steps == 4, Relaxed);
    };
    let engine = Host::roomy().engine(watched(cancel_the_fourth), paged(), 50);
    let (first, outcome) = job(&[2; 400], generate(3, None));
    engine.submit(Job { wishes, ..first });
    assert_eq!(outcome.recv().unwrap().unwrap().1.reason, FinishReason::Interrupted);
    let (tokens, again) = alone(&engine, &[2; 400], 3).unwrap();
    assert_eq!(tokens, cold(&[2; 400], 3));
    assert_eq!(again.reused.len, 150);
}

#[test]
fn background_work_gives_way_in_the_middle_of_a_step_and_keeps_what_it_did() {
    for sizes in paged_and_recurrent() {
        let (reached, third_step) = mpsc::channel();
        let (resume, resumed) = mpsc::channel::<()>();
        let mut steps = 0;
        let pause_in_the_third = move |_| {
            steps += 1;
            if steps == 3 {
                reached.send(()).unwrap();
                let _ = resumed.recv();
            }
        };
        let engine = Host::roomy().engine(watched(pause_in_the_third), sizes, 80);
        let (prefill, abandoned) = job(&[2; 400], Goal::Prefill);
        let (foreground, answered) = job(&[2; 400], generate(3, None));
        engine.submit(Job { background: true, ..prefill });
        third_step.recv().unwrap();
        engine.submit(foreground);
        drop(resume);
        assert_eq!(abandoned.recv().unwrap().unwrap().1.reason, FinishReason::Interrupted);
        let (tokens, outcome) = answered.recv().unwrap().unwrap();
        assert_eq!(tokens, cold(&[2; 400], 3));
        assert_eq!(outcome.reused.len, 20);
    }
}

#[test]
fn a_score_that_is_put_back_to_wait_reports_each_token_once() {
    let engine = Host::new(0, 12).engine(Fake::default(), paged(), 8);
    let text: Vec<Token> = (0..10 * 32).map(|at| at % 3).collect();
    let (growing, grown) = job(&[3; 60], generate(200, None));
    let (score, scored) = job(&text, Goal::Score { next: 2 });
    let submit = |core: &mut super::core::Core| {
        core.submit(growing);
        core.submit(score);
    };
    engine.call(submit).unwrap();
    assert_eq!(grown.recv().unwrap().unwrap().0, cold(&[3; 60], 200));
    assert_eq!(scored.recv().unwrap().unwrap().0, text[2..]);
}

#[test]
fn sampling_follows_the_probabilities_within_each_cut() {
    let logits = [0.1_f32, 0.5, 0.15, 0.25].map(f32::ln);
    let all = Sampling { temperature: 1.0, top_k: 0, top_p: 1.0, ..Sampling::default() };
    let greedy = Sampling { temperature: 0.0, ..all };
    let cases = [
        (all, [0.1, 0.5, 0.15, 0.25]),
        (greedy, [0.0, 1.0, 0.0, 0.0]),
        (Sampling { temperature: 0.5, ..all }, [0.029, 0.725, 0.065, 0.181]),
        (Sampling { top_k: 2, ..all }, [0.0, 0.667, 0.0, 0.333]),
        (Sampling { top_p: 0.8, ..all }, [0.0, 0.556, 0.167, 0.278]),
        (Sampling { min_p: 0.4, ..all }, [0.0, 0.667, 0.0, 0.333]),
        (Sampling { repeat_penalty: 2.0, ..all }, [0.133, 0.333, 0.2, 0.333]),
    ];
    let mut sampler = Sampler::default();
    for (settings, expected) in cases {
        let mut shares = [0.0_f64; 4];
        for index in 0..10_000 {
            shares[sampler.sample(&logits, &settings, Bars::default(), 3, index, &[1, 1]).unwrap() as usize] += 1e-4;
        }
        for (share, expected) in shares.into_iter().zip(expected) {
            let tolerance = if expected == 0.0 { 0.0 } else { 0.02 };
            assert!((share - expected).abs() <= tolerance, "{settings:?}: {shares:?}");
        }
    }
    assert_eq!(sampler.sample(&[1.0, 3.0, 3.0], &greedy, Bars::default(), 0, 0, &[]), Some(1));
    let mut best = |suppressed, allowed| {
        sampler.sample(&[1.0, 3.0, 3.0], &greedy, Bars { suppressed, allowed, biases: &[] }, 0, 0, &[])
    };
    assert_eq!(best(&[1, 2, 9], None), Some(0));
    assert_eq!(best(&[], Some(&[0b101])), Some(2));
    assert_eq!(best(&[2], Some(&[0b100])), None);
}

#[test]
fn a_job_whose_logits_are_nan_fails_alone() {
    const POISON: Token = 99;
    for sizes in paged_and_recurrent() {
        let engine = Host::roomy().engine(Fake { poison: Some(POISON), ..Fake::default() }, sizes, 64);
        let prompts = [vec![1, 2], vec![3, POISON], vec![2, 1]];
        let [first, poisoned, last] = together(&engine, &prompts, 20).try_into().ok().unwrap();
        assert_eq!(poisoned.err().unwrap().kind(), ErrorKind::Model);
        assert_eq!(first.unwrap().0, cold(&prompts[0], 20));
        assert_eq!(last.unwrap().0, cold(&prompts[2], 20));
        engine.call(|core| core.check()).unwrap().unwrap();
    }
}

#[test]
fn paused_jobs_leave_their_places_to_others_and_go_on_exactly() {
    for sizes in paged_and_recurrent() {
        let prompts: Vec<Vec<Token>> = (1..=8).map(|len| vec![1; len]).collect();
        let (jobs, outcomes): (Vec<_>, Vec<_>) = prompts.iter().map(|prompt| job(prompt, generate(90, None))).unzip();
        let wishes: Vec<Arc<Wishes>> = jobs.iter().map(|job| job.wishes.clone()).collect();
        let to_pause = wishes.clone();
        let mut steps = 0;
        let pause_all_once = move |_| {
            steps += 1;
            for wishes in to_pause.iter().filter(|_| steps == 40) {
                wishes.pause.store(true, Relaxed);
            }
        };
        let engine = Host::roomy().engine(watched(pause_all_once), sizes, 64);
        engine.call(|core| jobs.into_iter().for_each(|job| core.submit(job))).unwrap();
        assert_eq!(alone(&engine, &[2], 200).unwrap().0, cold(&[2], 200));
        assert!(outcomes.iter().all(|outcome| outcome.try_recv().is_err()));

        for wishes in &wishes {
            wishes.pause.store(false, Relaxed);
        }
        engine.wake();
        for (prompt, outcome) in prompts.iter().zip(outcomes) {
            assert_eq!(outcome.recv().unwrap().unwrap().0, cold(prompt, 90));
        }
    }
}

#[test]
fn penalties_count_the_replys_tokens_and_not_the_prompts() {
    let greedy = Sampling { temperature: 0.0, ..Sampling::default() };
    // The prompt is [0, 1], and the reply so far [0, 0].
    let best = |sampling| Sampler::default().sample(&[3.0, 1.5, 1.0], &sampling, Bars::default(), 0, 2, &[0, 1, 0, 0]);
    assert_eq!(best(Sampling { presence_penalty: 1.0, ..greedy }), Some(0));
    assert_eq!(best(Sampling { presence_penalty: 1.9, ..greedy }), Some(1));
    assert_eq!(best(Sampling { frequency_penalty: 0.7, ..greedy }), Some(0));
    assert_eq!(best(Sampling { frequency_penalty: 1.0, ..greedy }), Some(1));
}
