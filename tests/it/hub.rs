//! Downloads, from a mock hub on loopback.

use crate::gguf::Gguf;
use crate::support::*;
use sha2::Digest;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

const WEIGHTS: &str = "model.safetensors";
const TEMPLATE: &str = "chat_template.jinja";
const GGUF: &str = "tiny-Q4_K_M.gguf";
/// The two smallest have a tensor of the type IQ2_XXS.
const MANY: [&str; 9] = [
    "../outside-Q4_0.gguf",
    "mmproj-F16.gguf",
    "tiny-IQ2_XXS.gguf",
    "tiny-Q2_K.gguf",
    "tiny-Q3_K_M.gguf",
    GGUF,
    "Q8_0/tiny-Q8_0-00001-of-00003.gguf",
    "Q8_0/tiny-Q8_0-00002-of-00003.gguf",
    "Q8_0/tiny-Q8_0-00003-of-00003.gguf",
];
const PULL: [&str; 3] = ["models", "pull", "tiny/gemma3_text"];

/// What goes wrong with the requests for one file.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// A GET has this status and a web page.
    Page(u16),
    /// Nothing past the middle of the file is sent.
    Cut,
    /// The same, and the connection stays open.
    Stall,
    /// Each answer has at most a sixth of the file.
    Sixths,
    IgnoresRanges,
    ChangedByte,
    Huge,
    /// A GGUF file has a tensor of the type IQ2_XXS.
    OtherType,
}

#[derive(Default)]
struct State {
    fault: Option<(&'static str, Fault)>,
    is_stopped: bool,
    requests: Vec<Seen>,
}

#[derive(Clone)]
struct Seen {
    is_get: bool,
    name: String,
    range: Option<(usize, Option<usize>)>,
    has_token: bool,
    is_at_storage: bool,
}

/// As the real hub does, it redirects small files to a page of its own, and weights to storage on another port.
#[derive(Clone)]
struct Hub {
    state: Arc<Mutex<State>>,
    storage: String,
}

impl Hub {
    /// Serves each tiny checkpoint as `tiny/NAME`, GGUF files as `tiny/gguf` and `tiny/many`, and one checkpoint as any
    /// SmolLM.
    fn start(cli: &mut Cli) -> Self {
        let [front, storage] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let url = |listener: &TcpListener| format!("http://{}", listener.local_addr().unwrap());
        let cache = cli.path("hf").display().to_string();
        cli.variables.extend([
            ("HF_ENDPOINT", url(&front)),
            ("HF_HOME", cache.clone()),
            ("HF_HUB_CACHE", cache),
            ("HF_HUB_OFFLINE", "0".into()),
            ("HF_TOKEN", "sesame".into()),
        ]);
        let hub = Self { state: Arc::default(), storage: url(&storage) };
        for listener in [front, storage] {
            let hub = hub.clone();
            std::thread::spawn(move || {
                for stream in listener.incoming().flatten().take_while(|_| !hub.state.lock().unwrap().is_stopped) {
                    let hub = hub.clone();
                    std::thread::spawn(move || hub.answer(stream));
                }
            });
        }
        hub
    }

    fn spoil(&self, name: &'static str, fault: Fault) {
        self.state.lock().unwrap().fault = Some((name, fault));
    }

    fn mend(&self) {
        self.state.lock().unwrap().fault = None;
    }

    /// The requests since this was last called.
    fn requests(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// Where each GET of a large file since the last call began.
    fn starts(&self) -> Vec<usize> {
        let gets = self.requests().into_iter().filter(|seen| seen.is_get && seen.is_at_storage);
        gets.map(|seen| seen.range.map_or(0, |(start, _)| start)).collect()
    }

    fn answer(&self, mut stream: TcpStream) {
        let head: Vec<String> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let target = head[0].split([' ', '?']).nth(1).unwrap();
        let (place, path) = target.split_once('~').unwrap_or(("", target));
        let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
        let seen = Seen {
            is_get: head[0].starts_with("GET"),
            name: path.rsplit('/').next().unwrap().into(),
            range: range.map(|(start, last)| (start.parse().unwrap(), last.parse().ok())),
            has_token: head.contains(&"authorization: Bearer sesame".into()),
            is_at_storage: place == "/storage",
        };
        let mut state = self.state.lock().unwrap();
        state.requests.push(seen.clone());
        let fault = state.fault.filter(|(name, _)| *name == seen.name).map(|(_, fault)| fault);
        drop(state);

        let mut send = |status: u16, headers: &str, len: usize, body: &[u8]| {
            let head = format!("HTTP/1.1 {status} Mock\r\n{headers}Content-Length: {len}\r\nConnection: close\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), if seen.is_get { body } else { &[] }].concat());
        };
        let Some(mut body) = content(path, fault) else {
            return send(if path.starts_with("/gated") { 401 } else { 404 }, "", 0, &[]);
        };
        let commit = format!("X-Repo-Commit: {}\r\n", "a".repeat(40));
        let is_large = seen.name.ends_with(".safetensors") || seen.name.ends_with(".gguf");
        if is_large && place.is_empty() {
            let size = if fault == Some(Fault::Huge) { 1 << 60 } else { body.len() };
            let linked =
                format!("X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {size}\r\n", hex(&sha2::Sha256::digest(&body)));
            return send(302, &format!("{commit}{linked}Location: {}/storage~{path}\r\n", self.storage), 0, &[]);
        }
        if place.is_empty() && !path.starts_with("/api") {
            return send(307, &format!("Location: /small~{path}\r\n"), 0, &[]);
        }
        let git_hash = sha1::Sha1::new_with_prefix(format!("blob {}\0", body.len())).chain_update(&body).finalize();
        let mut headers = if is_large { String::new() } else { format!("{commit}ETag: \"{}\"\r\n", hex(&git_hash)) };

        let range = seen.range.filter(|_| fault != Some(Fault::IgnoresRanges));
        let (start, end) =
            range.map_or((0, body.len()), |(start, last)| (start, last.map_or(body.len(), |last| last + 1)));
        headers += &format!("Content-Range: bytes {start}-{}/{}\r\n", end - 1, body.len());
        let mut sent_end = end;
        match fault {
            Some(Fault::Page(status)) if seen.is_get => return send(status, "", 14, b"<html>Sorry<p>"),
            Some(Fault::Cut | Fault::Stall) => sent_end = start.max(body.len() / 2),
            Some(Fault::Sixths) => sent_end = end.min(start + body.len() / 6),
            Some(Fault::ChangedByte) => *body.last_mut().unwrap() ^= 1,
            _ => {}
        }
        send(if range.is_some() { 206 } else { 200 }, &headers, end - start, &body[start..sent_end]);
        if fault == Some(Fault::Stall) {
            let _ = stream.read(&mut [0]);
        }
    }
}

fn content(path: &str, fault: Option<Fault>) -> Option<Vec<u8>> {
    match path.split('/').collect::<Vec<_>>()[1..] {
        ["api", "models", "tiny", repository, "tree", ..] => {
            let names: &[&str] = match repository {
                "gguf" => &[GGUF],
                "many" => &MANY,
                "pickled" => &["config.json", "pytorch_model.bin"],
                _ => return None,
            };
            let entry = |name| serde_json::json!({ "type": "file", "oid": "1", "size": 1, "path": name });
            Some(serde_json::Value::from_iter(names.iter().map(entry)).to_string().into())
        }
        ["tiny", "many", "resolve", _, "Q8_0", name] => {
            let folder = tempfile::tempdir().unwrap();
            Gguf::read("qwen3.gguf").save_in_three_parts(&folder.path().join("tiny-Q8_0"));
            std::fs::read(folder.path().join(name)).ok()
        }
        ["tiny", "gguf" | "many", "resolve", _, name] if MANY.contains(&name) => {
            let mut bytes = std::fs::read(model("llama_k.gguf")).unwrap();
            if fault == Some(Fault::OtherType) || name.contains("Q2") {
                let name_at = bytes.windows(17).position(|window| window == b"token_embd.weight").unwrap();
                bytes[name_at + 17 + 20] = 16;
            }
            Some(bytes)
        }
        ["tiny", family, .., name] => std::fs::read(format!("{}/{name}", model(family))).ok(),
        ["HuggingFaceTB", .., name] => std::fs::read(format!("{}/{name}", model("llama"))).ok(),
        _ => None,
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn in_snapshot(cli: &Cli, name: &str) -> PathBuf {
    cli.path(&format!("hf/models--tiny--gemma3_text/snapshots/{}/{name}", "a".repeat(40)))
}

fn weight_bytes() -> usize {
    std::fs::read(format!("{}/{WEIGHTS}", model("gemma3_text"))).unwrap().len()
}

fn assert_runs_as_the_local_model(cli: &Cli) {
    let run = |name: &str| logits_hash(&cli.json(&["run", "hi", "-m", name], "")[0]);
    assert_eq!(run("tiny/gemma3_text"), run(&model("gemma3_text")));
}

#[test]
fn a_model_that_is_there_starts_with_no_request() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    for (name, local) in [
        ("tiny/llama", "llama"),
        ("tiny/mistral", "mistral"),
        ("tiny/gemma4", "gemma4"),
        ("tiny/gguf:q4_k_m", "llama_k.gguf"),
    ] {
        let run = |name: &str| logits_hash(&cli.json(&["run", "hi", "-m", name], "")[0]);
        let expected = run(&model(local));
        assert_eq!(run(name), expected);
        assert!(hub.requests().iter().all(|seen| seen.has_token != seen.is_at_storage), "only the hub gets the token");
        assert_eq!(run(name), expected);
        assert_eq!(hub.requests().len(), 0);
    }
    cli.fails(&["run", "hi", "-m", "tiny/gguf:Q2_K"], "", 1, &[GGUF]);
    cli.fails(&["run", "hi", "-m", "gated/model"], "", 1, &["gated", "HF_TOKEN"]);
    cli.fails(&["run", "hi", "-m", "nobody/model"], "", 1, &["check the name"]);
    hub.state.lock().unwrap().is_stopped = true;
    cli.json(&["run", "hi", "-m", "tiny/llama"], "");
    cli.ok(&["models", "rm", "tiny/llama"], "");
    cli.fails(&["run", "hi", "-m", "tiny/llama"], "", 1, &["can't reach the hub", "tiny/llama"]);
    cli.variables.push(("HF_HUB_OFFLINE", "1".into()));
    cli.fails(&["run", "hi", "-m", "tiny/llama"], "", 1, &["offline"]);
}

#[test]
fn a_cut_download_goes_on_from_where_it_stopped_in_the_next_run() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    let half = weight_bytes() / 2;
    hub.spoil(WEIGHTS, Fault::Cut);
    cli.fails(&["run", "hi", "-m", "tiny/gemma3_text"], "", 1, &["cut short", "again"]);
    assert_eq!(hub.starts(), [0, half, half, half]);
    hub.mend();
    cli.ok(&PULL, "");
    assert_eq!(hub.starts(), [half]);
    // A file that is damaged later is fetched again too.
    std::fs::write(in_snapshot(&cli, WEIGHTS), "short").unwrap();
    assert_runs_as_the_local_model(&cli);
}

#[test]
fn a_download_that_is_cut_again_and_again_ends_in_one_run() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    hub.spoil(WEIGHTS, Fault::Sixths);
    assert_runs_as_the_local_model(&cli);
    assert_eq!(hub.starts()[..6], [0, 1, 2, 3, 4, 5].map(|sixths| sixths * (weight_bytes() / 6)));
}

#[test]
fn a_stall_times_out_and_what_came_before_it_is_checked() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    cli.variables.push(("HF_HUB_DOWNLOAD_TIMEOUT", "1".into()));
    hub.spoil(WEIGHTS, Fault::Stall);
    let stalled = cli.run(&PULL, "");
    assert_eq!(stalled.code, 1);
    assert_contains(stalled.err.lines().last().unwrap(), "model.safetensors has stalled");
    cli.variables.pop();

    let blobs = files_under(&cli.path("hf/models--tiny--gemma3_text/blobs"));
    let partial = blobs.iter().find(|blob| blob.extension().is_some()).unwrap();
    let mut bytes = std::fs::read(partial).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(partial, &bytes).unwrap();
    hub.mend();
    hub.requests();
    assert_runs_as_the_local_model(&cli);
    assert_eq!(hub.starts(), [bytes.len(), 0]);
}

#[test]
fn a_server_that_knows_no_ranges_is_read_from_the_start() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    hub.spoil(WEIGHTS, Fault::Cut);
    cli.fails(&PULL, "", 1, &["cut short"]);
    hub.spoil(WEIGHTS, Fault::IgnoresRanges);
    hub.requests();
    assert_runs_as_the_local_model(&cli);
    assert_eq!(hub.starts().len(), 1);
}

#[test]
fn nothing_but_the_very_file_enters_the_cache() {
    let cases = [
        (TEMPLATE, Fault::Page(502), "502"),
        (TEMPLATE, Fault::Page(200), "size"),
        (TEMPLATE, Fault::ChangedByte, "hash"),
        (WEIGHTS, Fault::ChangedByte, "hash"),
        (WEIGHTS, Fault::Huge, "free"),
    ];
    for (name, fault, words) in cases {
        let mut cli = Cli::new("llama");
        let hub = Hub::start(&mut cli);
        hub.spoil(name, fault);
        cli.fails(&PULL, "", 1, &[words]);
        assert!(!in_snapshot(&cli, name).is_symlink());
        let sound: Vec<Vec<u8>> = files_under(model("gemma3_text").as_ref()).iter().flat_map(std::fs::read).collect();
        for blob in files_under(&cli.path("hf/models--tiny--gemma3_text/blobs")) {
            assert!(sound.contains(&std::fs::read(&blob).unwrap()), "{}", blob.display());
        }
        hub.mend();
        assert_runs_as_the_local_model(&cli);
    }
}

/// Leaves these files in the cache, as a tool that notes no absences does.
fn fill(cli: &Cli, names: &[&str]) {
    std::fs::create_dir_all(in_snapshot(cli, "")).unwrap();
    std::fs::create_dir(cli.path("hf/models--tiny--gemma3_text/refs")).unwrap();
    cli.write("hf/models--tiny--gemma3_text/refs/main", "a".repeat(40));
    for name in names {
        std::fs::copy(format!("{}/{name}", model("gemma3_text")), in_snapshot(cli, name)).unwrap();
    }
}

#[test]
fn a_cache_that_another_tool_half_filled_is_completed_and_offline_says_what_it_lacks() {
    let names = [WEIGHTS, "config.json", "tokenizer.json", "tokenizer_config.json"];
    for count in [3, 4] {
        let mut cli = Cli::new("llama");
        let hub = Hub::start(&mut cli);
        fill(&cli, &names[..count]);
        cli.variables.push(("HF_HUB_OFFLINE", "1".into()));
        let offline = cli.run(&["run", "hi", "-m", "tiny/gemma3_text"], "");
        assert_eq!(offline.code, 1);
        assert_contains(offline.err.lines().last().unwrap(), TEMPLATE);
        for words in [&["lacks", "generation_config.json", "offline"], &names[count..]].concat() {
            assert_contains(&offline.err, words);
        }
        cli.variables.pop();
        assert_runs_as_the_local_model(&cli);
        assert_eq!(hub.starts(), [0; 0]);
    }
}

#[test]
fn a_model_whose_repository_may_have_no_more_files_runs_without_the_hub() {
    let mut cli = Cli::new("llama");
    Hub::start(&mut cli).state.lock().unwrap().is_stopped = true;
    fill(&cli, &[WEIGHTS, "config.json", "tokenizer.json", "tokenizer_config.json", TEMPLATE]);
    for offline in ["0", "1"] {
        cli.variables.push(("HF_HUB_OFFLINE", offline.into()));
        let ran = cli.ok(&[&["run", "hi", "-m", "tiny/gemma3_text"], &SHORT[..]].concat(), "");
        assert_contains(&ran.err, "lacks generation_config.json, which");
    }
}

#[test]
fn a_download_that_failed_before_its_weights_starts_again_from_the_latest_commit() {
    let mut cli = Cli::new("llama");
    let _hub = Hub::start(&mut cli);
    fill(&cli, &[]);
    std::fs::write(in_snapshot(&cli, "config.json"), "{}").unwrap();
    let old = cli.path("hf/models--tiny--gemma3_text/snapshots/old");
    std::fs::rename(in_snapshot(&cli, ""), old).unwrap();
    cli.write("hf/models--tiny--gemma3_text/refs/main", "old");
    assert_runs_as_the_local_model(&cli);
}

#[test]
fn a_gguf_file_of_a_type_that_we_do_not_run_is_refused_from_its_header() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    hub.spoil(GGUF, Fault::OtherType);
    cli.fails(&["run", "hi", "-m", "tiny/gguf:Q4_K_M"], "", 1, &[GGUF, "token_embd.weight", "IQ2_XXS"]);
    let gets = hub.requests().into_iter().filter(|seen| seen.is_get && seen.is_at_storage);
    assert_eq!(gets.map(|seen| seen.range).collect::<Vec<_>>(), [Some((0, Some(65535)))]);
    assert_eq!(files_under(&cli.path("hf")), [] as [PathBuf; 0]);
}

#[test]
fn a_type_that_we_do_not_run_is_answered_with_the_smallest_file_that_does() {
    let mut cli = Cli::new("llama");
    Hub::start(&mut cli);
    cli.fails(&["run", "hi", "-m", "tiny/many:IQ2_XXS"], "", 1, &["IQ2_XXS", "tiny/many:Q3_K_M", "tiny-Q3_K_M.gguf"]);
}

#[test]
fn a_repository_of_gguf_files_needs_no_tag_and_says_which_it_took() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    let expected = logits_hash(&cli.json(&["run", "hi", "-m", &model("llama_k.gguf")], "")[0]);
    let first = cli.ok(&[&["run", "hi", "-m", "tiny/many"][..], &SHORT].concat(), "");
    assert_contains(&first.err, "tiny/many:Q4_K_M");
    assert_eq!(logits_hash(&first.records()[0]), expected);

    hub.requests();
    for name in ["tiny/many", "hf.co/tiny/many:Q4_K_M", &format!("https://huggingface.co/tiny/many/blob/main/{GGUF}")] {
        assert_eq!(logits_hash(&cli.json(&["run", "hi", "-m", name], "")[0]), expected);
    }
    assert!(hub.requests().is_empty());
    cli.ok(&["chat", "-s", "a", "-m", "tiny/many", "--max-tokens", "1"], "hi\n");
    assert_contains(&cli.ok(&["sessions", "list", "--json"], "").out, "tiny/many:Q4_K_M");

    cli.fails(&["run", "hi", "-m", "tiny/many:Q4_0"], "", 1, &["no Q4_0 file"]);
    cli.fails(&["run", "hi", "-m", "tiny/pickled"], "", 1, &["no model.safetensors and no GGUF"]);
}

#[test]
fn a_repositorys_name_alone_takes_the_file_that_is_there_and_removes_its_converted_weights() {
    let mut cli = Cli::new("llama");
    Hub::start(&mut cli);
    cli.ok(&["models", "pull", "tiny/many:Q3_K_M"], "");
    assert_contains(&cli.ok(&["run", "hi", "-m", "tiny/many", "--max-tokens", "1"], "").err, "tiny/many:Q3_K_M");
    assert_eq!(files_under(&cli.path("home/weights")).len(), 1);
    cli.ok(&["models", "rm", "tiny/many"], "");
    assert_eq!(files_under(&cli.path("home/weights")), [] as [PathBuf; 0]);
}

#[test]
fn a_split_file_in_a_folder_is_fetched_whole_and_removed_whole() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    let run = |name: &str| logits_hash(&cli.json(&["run", "hi", "-m", name], "")[0]);
    hub.spoil("tiny-Q8_0-00003-of-00003.gguf", Fault::ChangedByte);
    cli.fails(&["models", "pull", "tiny/many:Q8_0"], "", 1, &["00003-of"]);
    hub.mend();
    assert_eq!(run("tiny/many:Q8_0"), run(&model("qwen3.gguf")));
    cli.ok(&["models", "rm", "tiny/many:Q8_0"], "");
    assert_eq!(files_under(&cli.path("hf/models--tiny--many/blobs")), [] as [PathBuf; 0]);
}

#[test]
fn the_catalogs_draft_model_comes_with_its_model_and_is_a_warning_where_it_cannot() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    let run = ["run", "hi", "-m", "smollm2-1.7b", "--max-tokens", "8"];
    let has_draft_model = |cli: &Cli| cli.json(&["models", "list"], "")[0]["downloaded"] == true;
    cli.ok(&["models", "pull", "smollm2-1.7b"], "");
    assert!(has_draft_model(&cli));
    hub.requests();
    assert_eq!(cli.ok(&run, "").warnings(), 0);
    assert!(hub.requests().is_empty());

    cli.ok(&["models", "rm", "smollm2-135m"], "");
    cli.ok(&[&run[..], &["--draft-model", "none"]].concat(), "");
    cli.ok(&["score", "-", "-m", "smollm2-1.7b"], "some text");
    assert!(hub.requests().is_empty());
    hub.spoil(WEIGHTS, Fault::Page(503));
    assert_contains(&cli.ok(&run, "").err, "without the draft model smollm2-135m");
    assert_eq!(hub.starts(), [0], "it is tried only once");

    hub.mend();
    cli.variables.push(("HF_HUB_OFFLINE", "1".into()));
    for flags in [&[][..], &["--draft-model", "tiny/llama"]] {
        assert_contains(&cli.ok(&[&run, flags].concat(), "").err, "offline mode is on");
    }
    cli.variables.pop();
    assert_eq!(cli.ok(&run, "").warnings(), 0);
    assert!(has_draft_model(&cli));
}
