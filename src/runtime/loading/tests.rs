//! Models on a GPU that is small, full or lost, and what a step asks of one.

use super::auto::{self, Verdict};
use crate::backend::gpu::check::Race;
use crate::backend::gpu::tests::{Counts, device};
use crate::backend::gpu::{self, AdapterKind};
use crate::error::{ErrorKind, Result};
use crate::notice::Notice;
use crate::runtime::{Chat, Device, Event, Home, Host, KvType, Options, Runtime, Sequence, Settings};
use crate::step::{Kind, PAGE_TOKENS, Runner, Span};
use std::ops::ControlFlow::Continue;
use std::sync::{Arc, mpsc};

fn options(family: &str, gpu: &Arc<gpu::Device>) -> Options {
    let mut options = Options::new(format!("{}/tests/fixtures/models/{family}", env!("CARGO_MANIFEST_DIR")));
    options.device = Device::Gpu(0);
    options.gpu = Some(gpu.clone());
    options.threads = Some(1);
    options.context = Some(1024);
    options
}

fn open(options: Options) -> Result<Runtime> {
    Runtime::open_on(&Host::new(1 << 30).unwrap(), options)
}

fn seeded() -> Settings {
    Settings { seed: Some(1), max_tokens: Some(4), date: Some("2025-01-15".into()), ..Settings::default() }
}

/// The hash of the logits of a reply to this many tokens.
fn answer(runtime: &Runtime, first: u32, count: u32) -> Result<String> {
    let mut sequence = Sequence::new(runtime);
    sequence.settings = seeded();
    sequence.append(&Vec::from_iter((first..first + count).map(|index| 20 + index * index % 251)))?;
    Ok(sequence.generate(4)?.logits_hash)
}

/// A GPU with memory of its own. The self-check is passed beforehand, since it needs more than a tiny model does.
fn small_gpu(change: impl FnOnce(&mut gpu::Adapter), families: &[&str]) -> Option<[Arc<gpu::Device>; 2]> {
    let roomy = device(|_| {})?;
    for family in families {
        open(options(family, &roomy)).unwrap();
    }
    let small = device(|adapter| {
        adapter.kind = AdapterKind::Discrete;
        change(adapter);
    })?;
    Some([roomy, small])
}

fn counts(gpu: &gpu::Device) -> Counts {
    *gpu.counts.lock().unwrap()
}

fn runner(family: &str, gpu: &Arc<gpu::Device>) -> Box<dyn Runner> {
    let runtime = open(options(family, gpu)).unwrap();
    runtime.model().network.runner(runtime.options(), runtime.host()).unwrap()
}

/// Takes a new sequence through steps of these many rows, and gives what each added to the counts.
fn steps(runner: &mut dyn Runner, gpu: &gpu::Device, lengths: &[usize]) -> Vec<Counts> {
    let pages = lengths.iter().sum::<usize>().div_ceil(PAGE_TOKENS);
    let pages: Vec<_> = (0..pages).map(|_| runner.slots().allocate(Kind::Page).unwrap()).collect();
    let state = Some(runner.slots().allocate(Kind::State).unwrap());
    let mut start = 0;
    let mut added = Vec::new();
    for &rows in lengths {
        *gpu.counts.lock().unwrap() = Counts::default();
        let span = Span { tokens: &vec![30; rows], start, pages: &pages, state, wanted: 1 };
        runner.step(&[span], &|| false, &mut Vec::new()).unwrap();
        added.push(counts(gpu));
        start += rows;
    }
    added
}

#[test]
fn a_step_is_one_submission_and_makes_nothing() {
    let Some(gpu) = device(|_| {}) else { return };
    for family in ["llama", "gemma4_moe", "qwen3_5", "gpt_oss"] {
        for added in steps(&mut *runner(family, &gpu), &gpu, &[1, 256, 5, 1]) {
            assert_eq!(added, Counts { submissions: 1, dispatches: added.dispatches, ..Counts::default() }, "{family}");
        }
    }
}

#[test]
fn a_decoded_token_takes_ten_dispatches_for_each_llama_layer() {
    let Some(gpu) = device(|_| {}) else { return };
    let layers = open(options("llama", &gpu)).unwrap().model().network.sizes().page_layers.len();
    // The embedding, and then the wanted row, its norm, its logits and the stamp.
    let outside_layers = 5;
    let decoded = steps(&mut *runner("llama", &gpu), &gpu, &[300, 1])[1];
    assert_eq!(decoded.dispatches, 10 * layers + outside_layers);
}

#[test]
fn an_abandoned_step_leaves_the_next_one_exact() {
    let Some(gpu) = device(|_| {}) else { return };
    let mut runner = runner("llama", &gpu);
    let pages: Vec<_> = (0..4).map(|_| runner.slots().allocate(Kind::Page).unwrap()).collect();
    let span = |tokens| [Span { tokens, start: 0, pages: &pages, state: None, wanted: 1 }];
    let [mut before, mut after] = [Vec::new(), Vec::new()];
    runner.step(&span(&[30; 20]), &|| false, &mut before).unwrap();

    let submissions = counts(&gpu).submissions;
    let once_submitted = || counts(&gpu).submissions > submissions;
    let abandoned = runner.step(&span(&[40; 128]), &once_submitted, &mut after);
    assert_eq!(abandoned.unwrap_err().kind(), ErrorKind::Interrupted);
    runner.step(&span(&[30; 20]), &|| false, &mut after).unwrap();
    assert_eq!(after, before);
}

/// Weights then take several windows, a layer's pages several strips, a step several passes, and a grid several
/// dispatches.
#[test]
fn low_limits_change_no_bit() {
    let families = ["llama", "qwen3_moe", "qwen3_5", "gemma4"];
    let limited = |adapter: &mut gpu::Adapter| {
        adapter.limits.buffer_bytes = 64 << 10;
        adapter.limits.grid = 5;
    };
    let Some([roomy, small]) = small_gpu(limited, &families) else { return };
    for (family, kv_type) in families.into_iter().zip([KvType::F16, KvType::Q8_0].repeat(2)) {
        let [expected, found] = [&roomy, &small].map(|gpu| {
            let runtime = open(Options { kv_type, context: Some(320), ..options(family, gpu) }).unwrap();
            let before = counts(gpu);
            (answer(&runtime, 0, 300).unwrap(), counts(gpu).submissions - before.submissions)
        });
        assert_eq!(found.0, expected.0, "{family}");
        assert!(found.1 > expected.1, "{family} took no more passes");
    }
}

#[test]
fn a_model_that_doesnt_fit_is_an_error_with_both_sizes_and_under_auto_takes_the_cpu() {
    let Some([_, small]) = small_gpu(|adapter| adapter.limits.available_bytes = 100 << 10, &[]) else { return };
    let error = open(options("llama", &small)).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Memory);
    assert!(error.message().starts_with("the model needs "), "{error}");
    assert!(error.message().ends_with("has only 100.0 KiB free"), "{error}");

    let (device, notices) = under_auto(&small);
    assert!(device.starts_with("cpu"), "{device}");
    assert_eq!(notices, [Notice::Warning(format!("running on the CPU, since {}", error.message()))]);
}

#[test]
fn auto_takes_a_gpu_only_if_it_is_clearly_faster_and_the_model_is_large() {
    let Some(gpu) = device(|_| {}) else { return };
    let is_taken = |weight_bytes, cpu_seconds| {
        let verdict = || Verdict::Raced(gpu.clone(), Race { gpu_seconds: 1.0, cpu_seconds });
        auto::decide(weight_bytes, &Options::default(), verdict).is_some()
    };
    assert!(is_taken(100 << 20, 1.3));
    assert!(!is_taken(100 << 20, 1.2));
    assert!(!is_taken(60 << 20, 10.0));
}

#[test]
fn auto_races_any_gpu_once_but_no_software_driver_and_none_against_chosen_kernels() {
    let Some(gpu) = device(|_| {}) else { return };
    let verdict = |kind, kernels| {
        let mut adapter = gpu.adapter.clone();
        adapter.kind = kind;
        auto::verdict_on(&Options { kernels, ..Options::default() }, || Some(adapter))
    };
    assert!(matches!(verdict(AdapterKind::Software, None), Verdict::OnlySoftware));
    assert!(matches!(verdict(AdapterKind::Discrete, Some("scalar".into())), Verdict::KernelsForced));

    let [first, second] = [(); 2].map(|()| match verdict(AdapterKind::Integrated, None) {
        Verdict::Raced(_, race) => race,
        _ => panic!("there was no race"),
    });
    assert!(first.speedup().is_normal(), "{first:?}");
    assert_eq!(second.speedup(), first.speedup());
}

#[test]
fn auto_says_when_it_takes_a_gpu() {
    let Some(gpu) = device(|_| {}) else { return };
    let (device, notices) = under_auto(&gpu);
    assert_eq!(device, format!("gpu ({})", gpu.adapter.name));
    assert_eq!(notices, [Notice::Choice(format!("running on {device}"))]);
}

#[test]
fn auto_does_without_a_gpu_that_fails_its_self_check() {
    let Some(gpu) = device(|adapter| {
        adapter.driver = "one whose norm is wrong".into();
        adapter.flaw = Some(["inverseSqrt(total", "sqrt(total"]);
    }) else {
        return;
    };
    let (device, notices) = under_auto(&gpu);
    assert!(device.starts_with("cpu"), "{device}");
    let [Notice::Warning(warning)] = &notices[..] else { panic!("{notices:?}") };
    assert!(warning.contains("failed its self-check"), "{warning}");
}

/// The device that is taken, and all that is said but progress.
fn under_auto(gpu: &Arc<gpu::Device>) -> (String, Vec<Notice>) {
    let mut options = Options { device: Device::Auto, ..options("llama", gpu) };
    let (notice, notices) = mpsc::channel();
    options.on_notice(move |one| notice.send(one).unwrap());
    let device = open(options).unwrap().device();
    (device, notices.try_iter().filter(|notice| !matches!(notice, Notice::Progress { .. })).collect())
}

/// The cache believes in more room than the buffers have, as it does when another program takes the memory.
#[test]
fn full_memory_evicts_what_it_can_and_otherwise_fails_only_the_request() {
    let Some([roomy, small]) = small_gpu(|adapter| adapter.limits.available_bytes = 1 << 20, &["llama"]) else {
        return;
    };
    let unbounded = |gpu| Options {
        context: None,
        kv_limit_bytes: Some(u64::MAX),
        device_cache_bytes: Some(u64::MAX),
        ..options("llama", gpu)
    };
    let runtime = open(unbounded(&small)).unwrap();
    let mut chat = Chat::new(&runtime).unwrap();
    chat.set_settings(seeded()).unwrap();
    chat.send("hello", |_| Continue(())).unwrap();
    let before = chat.history().transcript().messages();

    let error = chat.send(&"a long question ".repeat(600), |_| Continue(())).unwrap_err();
    assert_eq!(error.message(), "the GPU is out of memory");
    assert_eq!(chat.history().transcript().messages(), before);
    chat.send("a short one", |_| Continue(())).unwrap();

    let reference = open(unbounded(&roomy)).unwrap();
    for first in [0, 1, 2, 0] {
        assert_eq!(answer(&runtime, first, 700).unwrap(), answer(&reference, first, 700).unwrap());
    }
    assert!(runtime.status().unwrap().tiers[1].bytes > 0);
}

#[test]
fn a_pass_that_ends_early_without_a_word_is_an_error() {
    let Some(sound) = device(|_| {}) else { return };
    open(options("llama", &sound)).unwrap();
    let third_unstamped = ["rows[0] = call.args.serial;", "if call.args.serial != 3.0 { rows[0] = call.args.serial; }"];
    let gpu = device(|adapter| adapter.flaw = Some(third_unstamped)).unwrap();
    let error = answer(&open(options("llama", &gpu)).unwrap(), 0, 10).unwrap_err();
    assert!(error.message().contains("gave up in the middle of its work"), "{error}");
}

#[test]
fn a_lost_device_is_an_error_and_the_chat_goes_on_elsewhere() {
    let Some(gpu) = device(|_| {}) else { return };
    let home = tempfile::tempdir().unwrap();
    let at_home = Options { home: Some(Home::at(home.path())), ..options("qwen3_5", &gpu) };
    let runtime = open(at_home.clone()).unwrap();
    let mut chat = Chat::open(&runtime, "kept").unwrap();
    chat.set_settings(seeded()).unwrap();
    chat.send("hello", |_| Continue(())).unwrap();
    let before = chat.history().transcript().messages();

    let lose = |_: Event| {
        gpu.lose();
        Continue(())
    };
    chat.set_settings(Settings { max_tokens: Some(500), ..seeded() }).unwrap();
    for error in [chat.send("again", lose).unwrap_err(), chat.send("and again", lose).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.message().contains("has stopped working"), "{error}");
    }
    assert_eq!(runtime.check_health().unwrap_err().kind(), ErrorKind::Device);
    drop((chat, runtime));

    let mut chat = Chat::open(&open(Options { device: Device::Cpu, ..at_home }).unwrap(), "kept").unwrap();
    assert_eq!(chat.history().transcript().messages(), before);
    chat.send("again", |_| Continue(())).unwrap();
}
