//! Runtimes share their host's threads and memory, and each still gives its own bits.

use crate::support::*;
use retake::{Device, ErrorKind, Home, Host, Notice, Options, Prompt, Request, Runtime};
use std::sync::{Arc, Mutex};

fn open_on(host: &Host, family: &str, change: impl FnOnce(&mut Options)) -> retake::Result<Runtime> {
    let mut options = Options::new(model(family));
    options.device = Device::Cpu;
    options.threads = Some(1);
    change(&mut options);
    Runtime::open_on(host, options)
}

fn weight_bytes(family: &str) -> u64 {
    let host = Host::new(u64::MAX).unwrap();
    open_on(&host, family, |_| {}).unwrap().host().memory().weight_bytes
}

/// No two of these share a page.
fn request(number: u32) -> Request {
    let tokens: Vec<u32> = (0..150).map(|index| 20 + (number + index * index) % 251).collect();
    Request::new(Prompt::tokens(tokens), &seeded(number.into(), 8))
}

/// Threads are counted in a process of its own, since other tests start theirs at any time.
#[test]
#[cfg(target_os = "linux")]
fn two_runtimes_have_no_more_threads_than_one_and_leave_none() {
    const ALONE: &str = "RETAKE_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut this_test = std::process::Command::new(std::env::current_exe().unwrap());
        this_test.args(["--exact", "host::two_runtimes_have_no_more_threads_than_one_and_leave_none"]);
        let output = this_test.env(ALONE, "1").output().unwrap();
        return assert_contains(&String::from_utf8_lossy(&output.stdout), "1 passed");
    }
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let folder = tempfile::tempdir().unwrap();
    let used_runtime = |family| {
        let runtime = open(&model(family), |options| {
            options.threads = Some(4);
            options.home = Some(Home::at(folder.path()));
        });
        runtime.submit(request(1)).unwrap().wait().unwrap();
        runtime.flush();
        runtime
    };
    let before = threads();
    let one = used_runtime("llama");
    // The engine's thread is one of the four that compute, one more reads files, and one writes them.
    wait_until("one runtime has six threads", || threads() == before + 6);
    let is_asleep = |task: std::io::Result<std::fs::DirEntry>| {
        std::fs::read_to_string(task.unwrap().path().join("stat")).unwrap().contains("(retake-worker) S")
    };
    let sleeping_workers = || std::fs::read_dir("/proc/self/task").unwrap().map(is_asleep).filter(|&is| is).count();
    wait_until("its three workers sleep", || sleeping_workers() == 3);
    let two = used_runtime("qwen3_5");
    wait_until("two runtimes have six threads", || threads() == before + 6);
    wait_until("they sleep again", || sleeping_workers() == 3);
    drop([one, two]);
    wait_until("all threads have ended", || threads() == before);
}

#[test]
fn two_busy_runtimes_stay_within_one_budget_and_equal_cold_runs() {
    let families = ["llama", "qwen3"];
    let roomy = Host::new(u64::MAX).unwrap();
    let cold = families.map(|family| open_on(&roomy, family, |_| {}).unwrap());
    let answer_all = |runtimes: &[Runtime; 2], on_update: &mut dyn FnMut()| {
        let handles: Vec<_> =
            (0..40).map(|number| runtimes[number as usize % 2].submit(request(number)).unwrap()).collect();
        let mut replies = Vec::new();
        for mut handle in handles {
            for _ in &mut handle {
                on_update();
            }
            replies.push(bits(&handle.wait().unwrap()));
        }
        replies
    };
    let expected = answer_all(&cold, &mut || {});
    let unbounded = roomy.memory();

    // Room for the K/V of about three requests, where sixteen could run at once.
    let spare_bytes = unbounded.kv_bytes / 10;
    let host = Host::new(unbounded.weight_bytes + spare_bytes).unwrap();
    let runtimes = families.map(|family| open_on(&host, family, |_| {}).unwrap());
    let mut peak_bytes = 0;
    assert_eq!(answer_all(&runtimes, &mut || peak_bytes = peak_bytes.max(host.memory().kv_bytes)), expected);
    assert!((1..=spare_bytes / 4 * 3).contains(&peak_bytes), "{peak_bytes} of {spare_bytes}");
    wait_until("the idle K/V of both fits one cache", || host.memory().kv_bytes <= spare_bytes / 4);
    drop(runtimes);
    assert_eq!([host.memory().weight_bytes, host.memory().kv_bytes], [0, 0]);
}

#[test]
fn a_model_is_refused_until_the_others_leave_it_room() {
    let host = Host::new(weight_bytes("llama") + weight_bytes("qwen3") - 1).unwrap();
    let first = open_on(&host, "llama", |_| {}).unwrap();
    assert_eq!(refusal(open_on(&host, "qwen3", |_| {})), ErrorKind::Memory);
    drop(first);
    open_on(&host, "qwen3", |_| {}).unwrap();
}

#[test]
fn experts_that_are_larger_than_memory_run_from_their_file_with_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let at_home = |options: &mut Options| {
        options.home = Some(Home::at(folder.path()));
        let warnings = warnings.clone();
        options.on_notice(move |notice| {
            if let Notice::Warning(text) = notice {
                warnings.lock().unwrap().push(text);
            }
        });
    };
    let short = || Request::new(Prompt::tokens([30; 8]), &seeded(1, 8));
    let reply = |runtime: Runtime| bits(&runtime.submit(short()).unwrap().wait().unwrap());
    let all_bytes = weight_bytes("granitemoe");
    let expected = reply(open(&model("granitemoe"), |_| {}));

    let host = Host::new(all_bytes - 1).unwrap();
    assert_eq!(refusal(open_on(&host, "granitemoe", |_| {})), ErrorKind::Memory, "there is no file to map");
    assert_eq!(reply(open_on(&host, "granitemoe", at_home).unwrap()), expected);
    assert_contains(&warnings.lock().unwrap().concat(), "read from disk");
    assert_eq!(refusal(open_on(&Host::new(all_bytes / 2).unwrap(), "granitemoe", at_home)), ErrorKind::Memory);
}

#[test]
fn weights_that_two_runtimes_map_from_one_file_count_once() {
    let host = Host::new(u64::MAX).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let at_home = |options: &mut Options| options.home = Some(Home::at(folder.path()));
    let _mapped = [(); 2].map(|()| open_on(&host, "llama", at_home).unwrap());
    assert_eq!(host.memory().weight_bytes, weight_bytes("llama"));
    let _in_memory = open_on(&host, "llama", |_| {}).unwrap();
    assert_eq!(host.memory().weight_bytes, 2 * weight_bytes("llama"));
}

#[test]
fn a_device_that_uses_ram_gets_all_of_the_limit_back_from_the_tier_below() {
    let on_candle = |options: &mut Options| options.device = Device::CandleCpu;
    let long = || Request::new(Prompt::tokens([30; 24 * 32]), &seeded(1, 1));
    let roomy = open_on(&Host::new(u64::MAX).unwrap(), "llama", on_candle).unwrap();
    let expected = bits(&roomy.submit(long()).unwrap().wait().unwrap());
    let needed = roomy.host().memory();

    let host = Host::new(needed.weight_bytes + needed.kv_bytes / 3 * 4).unwrap();
    let runtime = open_on(&host, "llama", on_candle).unwrap();
    for number in 0..3 {
        runtime.submit(request(number)).unwrap().wait().unwrap();
    }
    assert!(runtime.status().unwrap().tiers[1].bytes > 0);
    assert_eq!(bits(&runtime.submit(long()).unwrap().wait().unwrap()), expected);
}

#[test]
fn a_new_model_takes_the_memory_of_idle_pages_but_not_of_held_ones() {
    let room_bytes = weight_bytes("qwen3");
    let host = Host::new(weight_bytes("llama") + room_bytes + 1).unwrap();
    let first = open_on(&host, "llama", |_| {}).unwrap();
    let mut holding = Request::new(Prompt::tokens([30; 20]), &seeded(1, 1));
    holding.hold = true;
    let mut handle = first.submit(holding).unwrap();
    handle.wait().unwrap();
    assert_eq!(refusal(open_on(&host, "qwen3", |_| {})), ErrorKind::Memory);
    drop(handle);
    assert!(first.status().unwrap().tiers[0].bytes > 0);
    let _second = open_on(&host, "qwen3", |_| {}).unwrap();
    assert_eq!(host.memory().kv_bytes, 0);
}
