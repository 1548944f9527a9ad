//! Downloads, from a mock hub on loopback.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
struct Hub {
    requests: AtomicUsize,
    cut_weights: AtomicBool,
    stopped: AtomicBool,
}

impl Hub {
    /// Serves each tiny checkpoint as `tiny/NAME`, and one GGUF file as `tiny/gguf`.
    fn start(cli: &mut Cli) -> Arc<Self> {
        let hub = Arc::new(Self::default());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cache = cli.path("hf").display().to_string();
        cli.variables.extend([
            ("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap())),
            ("HF_HOME", cache.clone()),
            ("HF_HUB_CACHE", cache),
            ("HF_HUB_OFFLINE", "0".into()),
        ]);
        let server = hub.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !server.stopped.load(SeqCst)) {
                server.answer(stream);
            }
        });
        hub
    }

    fn answer(&self, mut stream: TcpStream) {
        self.requests.fetch_add(1, SeqCst);
        let head: Vec<String> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path: Vec<&str> = head[0].split([' ', '?']).nth(1).unwrap().split('/').collect();
        let body = match path[1..] {
            ["api", "models", "tiny", "gguf", "tree", ..] => {
                Some(br#"[{"type": "file", "oid": "1", "size": 1, "path": "tiny-Q4_K_M.gguf"}]"#.into())
            }
            ["tiny", "gguf", .., "tiny-Q4_K_M.gguf"] => std::fs::read(model("llama_k.gguf")).ok(),
            ["tiny", family, .., name] => std::fs::read(format!("{}/{name}", model(family))).ok(),
            _ => None,
        };
        let (status, body) = match body {
            Some(body) => (200, body),
            None if path[1] == "gated" => (401, Vec::new()),
            None => (404, Vec::new()),
        };
        let headers = format!(
            "ETag: \"{}\"\r\nX-Repo-Commit: {}\r\nContent-Length: {}",
            blake3::hash(&body),
            "a".repeat(40),
            body.len()
        );
        let cut = self.cut_weights.load(SeqCst) && head[0].contains(".safetensors");
        let mut response = format!("HTTP/1.1 {status} Mock\r\n{headers}\r\nConnection: close\r\n\r\n").into_bytes();
        if !head[0].starts_with("HEAD") {
            response.extend(if cut { &body[..body.len() / 2] } else { &body });
        }
        let _ = stream.write_all(&response);
    }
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
        let requests = hub.requests.load(SeqCst);
        assert_eq!(run(name), expected);
        assert_eq!(hub.requests.load(SeqCst), requests);
    }
    cli.fails(&["run", "hi", "-m", "tiny/gguf:Q2_K"], "", 1, &["tiny-Q4_K_M.gguf"]);
    cli.fails(&["run", "hi", "-m", "gated/model"], "", 1, &["gated", "HF_TOKEN"]);
    cli.fails(&["run", "hi", "-m", "nobody/model"], "", 1, &["check the name"]);
    hub.stopped.store(true, SeqCst);
    cli.json(&["run", "hi", "-m", "tiny/llama"], "");
    cli.ok(&["models", "rm", "tiny/llama"], "");
    cli.fails(&["run", "hi", "-m", "tiny/llama"], "", 1, &["tiny/llama"]);
    cli.fails(&["run", "hi", "-m", "tiny/llama"], "", 1, &["can't reach the hub"]);
    cli.variables.push(("HF_HUB_OFFLINE", "1".into()));
    cli.fails(&["run", "hi", "-m", "tiny/llama"], "", 1, &["offline"]);
}

#[test]
fn a_cut_download_is_mended_by_the_next_run() {
    let mut cli = Cli::new("llama");
    let hub = Hub::start(&mut cli);
    hub.cut_weights.store(true, SeqCst);
    cli.fails(&["run", "hi", "-m", "tiny/llama"], "", 1, &["cut short", "again"]);
    hub.cut_weights.store(false, SeqCst);
    let folder = cli.ok(&["models", "pull", "tiny/llama"], "").out;
    // A file that is damaged later is fetched again too.
    std::fs::write(format!("{}/model.safetensors", folder.trim()), "short").unwrap();
    assert_eq!(cli.json(&["run", "hi", "-m", "tiny/llama"], "")[0]["type"], "reply");
}
