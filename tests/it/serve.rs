//! The server, over plain sockets on loopback. tests/clients/ has the official clients' view of it.

use crate::support::*;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

pub const CHAT: &str = "POST /v1/chat/completions";

pub struct Server {
    process: Piped,
    pub client: Client,
}

pub struct Client {
    pub address: String,
}

impl Server {
    pub fn start(cli: &Cli, flags: &[&str]) -> Self {
        Self::start_under(cli, None, flags)
    }

    pub fn start_under(cli: &Cli, limit: Option<&str>, flags: &[&str]) -> Self {
        let arguments = [&["serve", "--port", "0", "--json", "--threads", "1"], flags].concat();
        let mut process = Piped::new(cli.spawn_under(limit, &arguments));
        let address = string(&process.receive().unwrap(), "url").replace("http://", "");
        Self { process, client: Client { address } }
    }

    /// Stops it, and gives its log.
    pub fn stop(mut self) -> String {
        signal(&self.process.child, "TERM");
        std::io::read_to_string(self.process.child.stderr.take().unwrap()).unwrap()
    }

    fn resident_kib(&self) -> u64 {
        let id = self.process.child.id().to_string();
        let output = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
    }
}

impl Client {
    /// HTTP/1.0 has no chunks, and ends with the connection.
    pub fn send(&self, route: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let length =
            if headers.contains("Length:") { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream.write_all(format!("{route} HTTP/1.0\r\n{host}{length}{headers}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    pub fn call(&self, route: &str, headers: &str, body: &str) -> Response {
        Response::read(self.send(route, headers, body))
    }

    /// The JSON of a response that must be a success.
    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.call(&format!("POST {path}"), "", &body.to_string()).json()
    }

    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.call("GET /metrics", "", "").body;
        let label = format!("retake_{name} ");
        metrics.lines().find_map(|line| line.strip_prefix(&label)).unwrap().parse().unwrap()
    }

    pub fn wait_for(&self, name: &str, value: f64) {
        wait_until(&format!("{name} is {value}"), || self.metric(name) == value);
    }
}

pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Response {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        Self { status: text[9..12].parse().unwrap(), body: text.split_once("\r\n\r\n").unwrap().1.into() }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.assert(200, "");
        serde_json::from_str(&self.body).unwrap()
    }

    /// Those of a stream, in either framing.
    pub fn events(&self) -> Vec<Value> {
        self.body.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok()).collect()
    }

    #[track_caller]
    pub fn assert(&self, status: u16, words: &str) {
        assert_eq!(self.status, status, "wanted {words:?}, got {}", self.body);
        assert_contains(&self.body, words);
    }
}

pub fn request(prompt: &str, extra: Value) -> String {
    with(json!({ "messages": [{ "role": "user", "content": prompt }], "seed": 1, "max_tokens": 8 }), extra).to_string()
}

pub fn with(mut body: Value, extra: Value) -> Value {
    for (key, value) in extra.as_object().unwrap() {
        body[key] = value.clone();
    }
    body
}

#[test]
fn five_thousand_requests_with_disconnects_on_a_tiny_cache_stay_exact_and_leak_nothing() {
    let cli = Cli::new("llama");
    let server = Server::start(&cli, &["--cache-size", "40KiB", "--kv-limit", "200KiB", "--disk-cache-size", "300KiB"]);
    let cold = open(&model("llama"), make_cold);
    let prompts: Vec<String> =
        (0..200).map(|index| format!("{}question {index}", "shared words ".repeat(index % 9))).collect();
    let expected: Vec<String> =
        prompts.iter().map(|prompt| cold.reply(&[user(prompt)], &seeded(1, 8), go_on).unwrap().logits_hash).collect();
    let client = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..79 {
            let index = random.usize(..prompts.len());
            let leaves = random.u8(..5) == 0;
            let extra = json!({ "stream": random.bool(), "max_tokens": if leaves { 300 } else { 8 } });
            let connection = server.client.send(CHAT, "", &request(&prompts[index], extra));
            if leaves {
                std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            } else {
                Response::read(connection).assert(200, &expected[index]);
            }
        }
    };
    let [halfway_kib, end_kib] = [0..32, 32..64].map(|seeds| {
        std::thread::scope(|scope| {
            for seed in seeds {
                scope.spawn(move || client(seed));
            }
        });
        for name in ["sequences_waiting", "sequences_running", "sequences_held"] {
            server.client.wait_for(name, 0.0);
        }
        assert!(server.client.metric("cache_bytes{tier=\"ram\"}") <= 40.0 * 1024.0);
        server.resident_kib()
    });
    assert!(server.client.metric("cache_evictions_total") > 1000.0);
    assert!(end_kib < halfway_kib + halfway_kib / 5, "{halfway_kib} KiB, then {end_kib}");
}

#[test]
fn strangers_and_oversized_requests_are_refused() {
    let cli = Cli::new("llama");
    cli.fails(&["serve", "--host", "0.0.0.0", "--port", "0"], "", 2, &["--api-key"]);
    let server = Server::start(&cli, &["--api-key", "sesame", "--allow-origin", "http://app.example", "--ctx", "128"]);
    let fine = request("hi", json!({}));
    assert_eq!(server.client.call(CHAT, "", &fine).status, 401);
    assert_eq!(server.client.call("GET /metrics", "Authorization: Bearer no\r\n", "").status, 401);
    assert_eq!(server.client.call("GET /health", "", "").status, 200);

    let call = |headers: &str, body: &str| {
        server.client.call(CHAT, &format!("Authorization: Bearer sesame\r\n{headers}"), body)
    };
    call("", &fine).assert(200, "choices");
    call("Origin: http://app.example\r\n", &fine).assert(200, "choices");
    call("Origin: http://other.example\r\n", &fine).assert(403, "--allow-origin");
    call("Host: other.example\r\n", &fine).assert(403, "--allow-host");
    call("Content-Length: 99000000\r\n", "").assert(413, "8 MiB");
    call("", &"[".repeat(100_000)).assert(400, "recursion");
    call("", &request(&"~".repeat(300), json!({}))).assert(400, "context of 128");
    call("", &request("hi", json!({ "n": 1_u64 << 40 }))).assert(400, "`n`");

    let retaining = |retention: Value| call("", &request("hi", json!({ "retention": retention })));
    let timed = json!({ "end": 9, "priority": 80, "duration_seconds": 60 });
    retaining(json!({ "ranges": [timed], "generated": { "priority": 0 } })).assert(200, "choices");
    let overlapping = json!([{ "end": 9, "priority": 80 }, { "start": 8, "priority": 1 }]);
    retaining(json!({ "ranges": overlapping })).assert(400, "overlap");
}

#[test]
fn a_long_prompt_stalls_nobody_a_full_queue_says_so_and_sigterm_drains_and_saves() {
    let cli = Cli::new("llama");
    let mut server = Server::start(&cli, &["-m", smollm2(), "--max-queue", "2"]);
    let long = request(&"Some more words to read. ".repeat(1200), json!({ "stream": true }));
    let unread = server.client.send(CHAT, "", &long);
    server.client.wait_for("sequences_running", 1.0);
    assert_eq!(server.client.call(CHAT, "", &request("hi", json!({}))).status, 200);
    assert_eq!(server.client.metric("sequences_running"), 1.0);
    let second = server.client.send(CHAT, "", &long.replace("Some", "Other"));
    server.client.wait_for("sequences_running", 2.0);
    assert_eq!(server.client.call(CHAT, "", &long).status, 429);
    drop((unread, second));
    server.client.wait_for("sequences_running", 0.0);

    let story = server.client.send(CHAT, "", &request("Tell a story.", json!({ "max_tokens": 100 })));
    server.client.wait_for("sequences_running", 1.0);
    signal(&server.process.child, "TERM");
    let drained = Response::read(story);
    assert!(server.process.child.wait().unwrap().success());
    let arguments = ["run", "Tell a story.", "-m", smollm2(), "--json", "--seed", "1", "--max-tokens", "100"];
    let again = cli.ok(&arguments, "").records().remove(0);
    drained.assert(200, &logits_hash(&again));
    assert_eq!(number(&again, "disk_tokens"), number(&again, "prompt_tokens") - 1);
}
