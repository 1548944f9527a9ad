use crate::cache::{Account, Cache};
use crate::engine::tests::*;
use crate::engine::{Engine, Generate, Goal, Job, Limits, Reach, Sampling, Scout};
use crate::fake::{self, Fake, PAGE_BYTES};
use crate::step::{SlotSizes, Token};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const STEP: Duration = Duration::from_millis(1);

/// Its steps cost the same whatever their rows, and far more than a scout's.
fn slow() -> Fake {
    watched(|_| std::thread::sleep(STEP))
}

/// A model that takes this long for a step, and the rows of each of its steps.
fn counted(pause: Duration) -> (Fake, Receiver<usize>) {
    let (step_rows, steps) = mpsc::channel();
    let on_step = move |rows| {
        step_rows.send(rows).unwrap();
        std::thread::sleep(pause);
    };
    (watched(on_step), steps)
}

fn engine_with(host: &Host, models: [Fake; 2], sizes: [SlotSizes; 2]) -> Engine {
    let [model, guesser] = models;
    let [own_sizes, scout_sizes] = sizes;
    let account = Account::open(&host.ledger);
    let scout_cache = Cache::new(parameters(scout_sizes), account.split_off(0.5), Vec::new());
    let cache = Cache::new(parameters(own_sizes), account, Vec::new());
    let engine = Engine::start(&host.driver, Box::new(model), cache, Limits { step_rows: 64, sequences: 8 });
    engine.engage(Scout::new(Box::new(guesser), scout_cache, Reach { context: 1000, vocabulary: fake::VOCABULARY }));
    engine
}

fn paged_engine(model: Fake, guesser: Fake) -> Engine {
    engine_with(&Host::roomy(), [model, guesser], [paged(), paged()])
}

fn every_pairing() -> impl Iterator<Item = [SlotSizes; 2]> {
    paged_and_recurrent().into_iter().flat_map(|own| paged_and_recurrent().map(|scouts| [own.clone(), scouts]))
}

fn scout_pages(engine: &Engine) -> u64 {
    engine.call(|core| core.scout_bytes() / PAGE_BYTES).unwrap()
}

fn greedy(max_tokens: usize) -> Goal {
    let Goal::Generate(sampled) = generate(max_tokens, Some(Vec::new())) else { unreachable!() };
    Goal::Generate(Generate { sampling: Sampling { temperature: 0.0, ..sampled.sampling }, ..sampled })
}

fn prepare(engine: &Engine, prompt: &[Token]) {
    let (prefill, outcome) = job(prompt, Goal::Prefill);
    engine.submit(Job { background: true, ..prefill });
    outcome.recv().unwrap().unwrap();
}

#[test]
fn a_scout_changes_no_token_and_its_wrong_guesses_leave_nothing_in_its_cache() {
    for sizes in every_pairing() {
        let engine = engine_with(&Host::roomy(), [slow(), Fake::default()], sizes);
        let prompt = [3; 100];
        let (tokens, _) = alone(&engine, &prompt, 200).unwrap();
        assert_eq!(tokens, cold(&prompt, 200));

        // The scout is the model itself, so it guesses a greedy reply, unless its K/V of the first reply is wrong.
        let (next, outcome) = job(&[&prompt[..], &tokens].concat(), greedy(200));
        engine.submit(next);
        let drafted = outcome.recv().unwrap().unwrap().1.drafted;
        assert!(drafted > 90, "{drafted} drafted");
        engine.call(|core| core.check()).unwrap().unwrap();
    }
}

#[test]
fn the_scout_does_nothing_while_a_first_token_is_awaited() {
    let (stepped, steps) = mpsc::channel();
    let scout_stepped = stepped.clone();
    let model = watched(move |_| {
        stepped.send("model").unwrap();
        std::thread::sleep(STEP);
    });
    let engine = paged_engine(model, watched(move |_| scout_stepped.send("scout").unwrap()));
    alone(&engine, &[1], 20).unwrap();
    assert!(steps.try_iter().filter(|&name| name == "scout").count() > 0);

    // The short prompt is generating while the long one is read: 62 tokens in the first step, and then 8 in each.
    together(&engine, &[vec![2; 2], vec![3; 62 + 8 * 10]], 300);
    assert!(steps.try_iter().position(|name| name == "scout").unwrap() >= 11);
}

#[test]
fn two_replies_that_start_together_both_get_the_scouts_guesses() {
    let (guesser, guesses) = counted(Duration::ZERO);
    let prompts = [vec![1; 40], vec![2; 40]];
    let outcomes = together(&paged_engine(slow(), guesser), &prompts, 100);
    for (prompt, outcome) in prompts.iter().zip(outcomes) {
        assert_eq!(outcome.unwrap().0, cold(prompt, 100));
    }
    let rows: usize = guesses.try_iter().sum();
    assert!(rows > 200, "{rows} rows");
}

#[test]
fn replies_share_the_scouts_steps_and_each_gets_its_own_guesses() {
    for sizes in every_pairing() {
        let (guesser, scout_steps) = counted(Duration::ZERO);
        let engine = engine_with(&Host::roomy(), [slow(), guesser], sizes);
        let outcomes = submit_at_once(&engine, (0..4).map(|token| job(&[token; 3], greedy(200))));

        // The scout is the model itself, so only another reply's guess can be wrong.
        let drafted: Vec<usize> = outcomes.iter().map(|outcome| outcome.recv().unwrap().unwrap().1.drafted).collect();
        assert!(drafted.iter().all(|&count| count > 90), "{drafted:?} drafted");
        let steps = scout_steps.try_iter().count();
        assert!(steps < drafted.iter().sum(), "{steps} steps for {drafted:?}");
        engine.call(|core| core.check()).unwrap().unwrap();
    }
}

#[test]
fn the_scout_reads_a_prompt_that_replies_share_once() {
    let (guesser, scout_steps) = counted(Duration::ZERO);
    let engine = paged_engine(slow(), guesser);
    // Once its pace is known, no step that the system holds up can make it seem too slow.
    prepare(&engine, &[2; 900]);
    assert_eq!(scout_steps.try_iter().sum::<usize>(), 900);

    let outcomes = submit_at_once(&engine, (0..4).map(|_| job(&[1; 800], greedy(100))));
    let drafted: Vec<usize> = outcomes.iter().map(|outcome| outcome.recv().unwrap().unwrap().1.drafted).collect();
    assert!(drafted.iter().all(|&count| count > 0), "{drafted:?} drafted");
    let rows: usize = scout_steps.try_iter().sum();
    assert!((800..1600).contains(&rows), "{rows} rows");
}

#[test]
fn a_shared_step_of_the_scouts_that_fails_costs_no_reply() {
    let prompts = [vec![1; 5], vec![2; 70], vec![3; 40]];
    for sizes in every_pairing() {
        for sound_steps in 0..6 {
            let guesser = Fake { sound_steps: Some(sound_steps), ..Fake::default() };
            let engine = engine_with(&Host::roomy(), [slow(), guesser], sizes.clone());
            for (prompt, outcome) in prompts.iter().zip(together(&engine, &prompts, 30)) {
                assert_eq!(outcome.unwrap().0, cold(prompt, 30));
            }
            engine.call(|core| core.check()).unwrap().unwrap();
        }
    }
}

#[test]
fn a_full_batch_leaves_the_scout_unused() {
    let (guesser, guesses) = counted(Duration::ZERO);
    let engine = paged_engine(watched(|rows| std::thread::sleep(STEP * rows as u32)), guesser);
    alone(&engine, &[1], 10).unwrap();
    assert!(guesses.try_iter().count() > 0);
    let prompts: Vec<Vec<Token>> = (0..8).map(|number| vec![number / 4, number % 4, 0]).collect();
    together(&engine, &prompts, 20);
    assert_eq!(guesses.try_iter().count(), 0);
}

#[test]
fn a_scout_that_is_seldom_right_is_soon_seldom_asked() {
    let (guesser, guesses) = counted(STEP / 3);
    let engine = paged_engine(slow(), Fake { is_contrary: true, ..guesser });
    assert_eq!(alone(&engine, &[1], 600).unwrap().0, cold(&[1], 600));
    let count = guesses.try_iter().count();
    assert!((1..150).contains(&count), "{count} guesses");
}

#[test]
fn the_scout_gives_its_memory_to_jobs_that_need_all_there_is() {
    for sizes in every_pairing() {
        let engine = engine_with(&Host::new(12, 12), [slow(), Fake::default()], sizes);
        alone(&engine, &[1; 64], 10).unwrap();
        assert!(scout_pages(&engine) > 0);
        assert_eq!(alone(&engine, &[2; 10 * 32], 10).unwrap().0, cold(&[2; 10 * 32], 10));
        // This one grows into the pages that its own scout has.
        assert_eq!(alone(&engine, &[3; 32], 10 * 32).unwrap().0, cold(&[3; 32], 10 * 32));
        let prompts = &random_prompts(3)[..8];
        for (prompt, outcome) in prompts.iter().zip(together(&engine, prompts, 60)) {
            assert_eq!(outcome.unwrap().0, cold(prompt, 60));
        }
        engine.call(|core| core.check()).unwrap().unwrap();
    }
}

#[test]
fn the_scout_and_the_model_keep_one_budget_between_them() {
    let host = Host::new(20, 99);
    let engine = engine_with(&host, [Fake::default(), Fake::default()], [paged(), paged()]);
    let (unscouted, outcome) = job(&[3; 20 * 32], generate(1, None));
    engine.submit(unscouted);
    outcome.recv().unwrap().unwrap();
    assert_eq!([used_pages(&engine), scout_pages(&engine)], [20, 0]);
    for token in 0..3 {
        prepare(&engine, &[token; 8 * 32]);
    }
    assert_eq!([used_pages(&engine), scout_pages(&engine)], [10, 10]);
}

#[test]
fn the_scout_gives_its_memory_to_another_engines_job() {
    let host = Host::new(20, 20);
    let engine = engine_with(&host, [Fake::default(), Fake::default()], [paged(), paged()]);
    prepare(&engine, &[1; 5 * 32]);
    assert_eq!(scout_pages(&engine), 5);
    let other = host.engine(Fake::default(), paged(), 64);
    assert_eq!(alone(&other, &[2; 19 * 32], 1).unwrap().0, cold(&[2; 19 * 32], 1));
}

#[test]
fn a_background_job_has_the_scout_read_its_text_too() {
    for sizes in every_pairing() {
        let (guesser, scout_steps) = counted(Duration::ZERO);
        let engine = engine_with(&Host::roomy(), [slow(), guesser], sizes);
        prepare(&engine, &[2; 300]);
        assert_eq!(scout_steps.try_iter().sum::<usize>(), 300);
        alone(&engine, &[2; 305], 20).unwrap();
        let first_rows = scout_steps.try_recv().unwrap();
        assert!(first_rows < 25, "{first_rows} rows");
    }
}

#[test]
fn a_removal_takes_all_of_the_scouts_pages() {
    let engine = paged_engine(Fake::default(), Fake::default());
    prepare(&engine, &[2; 300]);
    assert_eq!(scout_pages(&engine), 10);
    engine.call(|core| core.remove(&|_| false)).unwrap();
    assert_eq!(scout_pages(&engine), 0);
}

#[test]
fn a_reply_goes_on_past_the_scouts_context() {
    let (guesser, scout_steps) = counted(Duration::ZERO);
    let engine = paged_engine(slow(), guesser);
    assert_eq!(alone(&engine, &[1; 950], 150).unwrap().0, cold(&[1; 950], 150));
    assert!(scout_steps.try_iter().count() > 0);
    assert!(scout_pages(&engine) <= 32);
}
