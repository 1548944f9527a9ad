//! Fixtures, and ways to run the library and the command.

use retake::{Device, ErrorKind, Event, Host, Message, Options, Reply, Role, Runtime, Sequence, Settings};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

pub const FAMILIES: [&str; 23] = [
    "llama",
    "llama_f32",
    "mistral",
    "qwen2",
    "qwen3",
    "smollm3",
    "gemma3",
    "gemma3_text",
    "gemma4",
    "gemma4_text",
    "qwen3_5",
    "qwen3_moe",
    "qwen3_moe_fused",
    "qwen3_5_moe",
    "gemma4_moe",
    "gemma4_unified",
    "gpt_oss",
    "gpt_oss_mxfp4",
    "granite",
    "granitemoe",
    "ministral3",
    "phi3",
    "phi4",
];

pub fn fixture(path: &str) -> String {
    format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A tiny checkpoint, or with `.gguf` a tiny GGUF file.
pub fn model(name: &str) -> String {
    fixture(&format!("{}/{name}", if name.ends_with(".gguf") { "gguf" } else { "models" }))
}

/// The real model, downloaded once.
pub fn smollm2() -> &'static str {
    static PULLED: Once = Once::new();
    PULLED.call_once(|| {
        Cli::new("llama").ok(&["models", "pull", "smollm2-135m"], "");
    });
    "smollm2-135m"
}

/// Whether `--device gpu` has a driver to run on. If not, this says that the test, or its part for that, is left out.
pub fn has_gpu() -> bool {
    static IS_THERE: LazyLock<bool> = LazyLock::new(|| {
        let ran = Cli::new("llama").run(&["run", "--device", "gpu:999", "hi"], "");
        !ran.err.contains("no GPU was found")
    });
    if !*IS_THERE {
        assert!(std::env::var_os("RETAKE_TEST_GPU").is_none(), "RETAKE_TEST_GPU is set, and there is no GPU driver");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(std::io::stderr(), "left out, for want of a Vulkan or Metal driver: the GPU in {test}");
    }
    *IS_THERE
}

/// These, and the GPU if there is one.
pub fn and_gpu<const N: usize>(devices: [Device; N]) -> Vec<Device> {
    devices.into_iter().chain(has_gpu().then_some(Device::Gpu(0))).collect()
}

pub fn test_data(path: &str) -> String {
    format!("{}/{path}", std::env::var("RETAKE_TEST_DATA").unwrap())
}

pub fn open(model: &str, change: impl FnOnce(&mut Options)) -> Runtime {
    Runtime::open(options_for(model, change)).unwrap()
}

/// On a host that no other test uses. A draft model isn't asked while any runtime of its host reads a prompt.
pub fn open_alone(model: &str, change: impl FnOnce(&mut Options)) -> Runtime {
    Runtime::open_on(&Host::new(4 << 30).unwrap(), options_for(model, change)).unwrap()
}

fn options_for(model: &str, change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::new(model);
    options.threads = Some(1);
    options.device = Device::Cpu;
    change(&mut options);
    options
}

pub fn make_cold(options: &mut Options) {
    options.cache = false;
    options.drafts = false;
}

pub fn seeded(seed: u64, max_tokens: usize) -> Settings {
    let mut settings = Settings::default();
    settings.seed = Some(seed);
    settings.max_tokens = Some(max_tokens);
    settings.date = Some("2025-01-15".into());
    settings
}

pub fn go_on(_: Event) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

pub fn user(text: &str) -> Message {
    Message::new(Role::User, text)
}

/// What must be the same on every route.
pub fn bits(reply: &Reply) -> (Vec<u32>, String) {
    assert!(!reply.token_ids.is_empty());
    (reply.token_ids.clone(), reply.logits_hash.clone())
}

/// Why a call that must fail did so.
#[track_caller]
pub fn refusal<T>(result: retake::Result<T>) -> ErrorKind {
    result.err().expect("the call should have been refused").kind()
}

/// The log-probability of every token that could come next, in the order of their ids.
pub fn next_logprobs(sequence: &Sequence) -> Vec<f32> {
    let mut fork = sequence.fork();
    fork.settings.logprobs = Some(1 << 20);
    by_token(&fork.generate(1).unwrap().top_logprobs.unwrap()[0])
}

/// Puts the log-probabilities of a whole vocabulary in the order of their tokens.
pub fn by_token(logprobs: &[(u32, f32)]) -> Vec<f32> {
    let mut ordered = vec![f32::NAN; logprobs.len()];
    for &(token, logprob) in logprobs {
        ordered[token as usize] = logprob;
    }
    ordered
}

/// A NaN on either side gives NaN, which is within no tolerance.
pub fn largest_difference(left: &[f32], right: &[f32]) -> f32 {
    assert_eq!(left.len(), right.len());
    left.iter().zip(right).map(|(left, right)| (left - right).abs()).max_by(f32::total_cmp).unwrap()
}

pub fn read_json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn number(record: &Value, field: &str) -> u64 {
    record[field].as_u64().unwrap_or_else(|| panic!("no {field} in {record}"))
}

#[track_caller]
pub fn string<'a>(record: &'a Value, field: &str) -> &'a str {
    record[field].as_str().unwrap_or_else(|| panic!("no {field} in {record}"))
}

/// Indexing gives null for a missing field, and two of those would be equal.
pub fn logits_hash(record: &Value) -> String {
    string(record, "logits_hash").into()
}

#[track_caller]
pub fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in {text:?}");
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn file_holds(path: &Path, bytes: &[u8]) -> bool {
    std::fs::read(path).unwrap().windows(bytes.len()).any(|window| window == bytes)
}

pub fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

/// Polls until `holds`. The limit is far beyond what any load needs, and only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The command, with a home and a working folder of its own.
pub struct Cli {
    pub folder: tempfile::TempDir,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn records(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Expects one line of error that holds all of `words`.
    #[track_caller]
    pub fn assert_failed(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, code, "wanted {words:?}, got {:?}", self.err);
        assert_eq!(self.err.lines().count(), 1, "{}", self.err);
        for word in words {
            assert_contains(&self.err, word);
        }
    }

    pub fn warnings(&self) -> usize {
        self.err.matches("warning").count()
    }
}

impl Cli {
    pub fn new(family: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let variables = vec![
            ("RETAKE_HOME", folder.path().join("home").display().to_string()),
            ("RETAKE_MODEL", model(family)),
            // Candle's own threads spin while they wait for each other, which on a busy machine takes most of a run.
            ("RAYON_NUM_THREADS", "1".into()),
        ];
        Self { folder, variables }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn copy_model(&self, family: &str, name: &str) {
        std::fs::create_dir_all(self.path(name)).unwrap();
        for file in files_under(model(family).as_ref()) {
            self.write(&format!("{name}/{}", file.file_name().unwrap().display()), std::fs::read(&file).unwrap());
        }
    }

    pub fn kv_files(&self) -> Vec<PathBuf> {
        files_under(&self.path("home/kv"))
    }

    /// With a `limit`, the process runs under that `ulimit`.
    pub fn spawn_under(&self, limit: Option<&str>, arguments: &[&str]) -> Child {
        let mut command = Command::new("sh");
        let limit = limit.map_or(String::new(), |limit| format!("ulimit {limit} && "));
        command.args(["-c", &format!(r#"{limit}exec "$0" "$@""#), env!("CARGO_BIN_EXE_retake")]).args(arguments);
        command.current_dir(self.folder.path()).envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.spawn_under(None, arguments)
    }

    pub fn run_under(&self, limit: Option<&str>, arguments: &[&str], input: &str) -> Ran {
        let mut child = self.spawn_under(limit, arguments);
        let mut stdin = child.stdin.take().unwrap();
        let input = input.to_owned();
        std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked"), "{err}");
        Ran { code: output.status.code().unwrap(), out, err }
    }

    pub fn run(&self, arguments: &[&str], input: &str) -> Ran {
        self.run_under(None, arguments, input)
    }

    pub fn ok(&self, arguments: &[&str], input: &str) -> Ran {
        let ran = self.run(arguments, input);
        assert_eq!(ran.code, 0, "{arguments:?}: {}{}", ran.out, ran.err);
        ran
    }

    /// The records of a command with seeded, short replies.
    pub fn json(&self, arguments: &[&str], input: &str) -> Vec<Value> {
        self.ok(&[arguments, &SHORT].concat(), input).records()
    }

    /// Expects one line of error that holds all of `words`.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str], input: &str, code: i32, words: &[&str]) {
        self.run(arguments, input).assert_failed(code, words);
    }

    pub fn chat(&self, arguments: &[&str]) -> Piped {
        Piped::new(self.spawn(&[&["chat"], arguments, &SHORT].concat()))
    }

    pub fn exported(&self, name: &str) -> Vec<Value> {
        self.ok(&["sessions", "export", name], "").records()[0]["messages"].as_array().unwrap().clone()
    }
}

pub const SHORT: [&str; 7] = ["--json", "--seed", "1", "--max-tokens", "8", "--threads", "1"];

/// A running command that prints one record a line. Dropping it kills it.
pub struct Piped {
    pub child: Child,
    pub lines: BufReader<ChildStdout>,
}

impl Piped {
    pub fn new(mut child: Child) -> Self {
        Self { lines: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.lines.read_line(&mut line).unwrap();
        serde_json::from_str(&line).ok()
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

/// A seeded runner of property tests.
pub fn properties(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    })
}
