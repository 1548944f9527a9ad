//! The server, over plain sockets on loopback. tests/openai_client.py covers the wire format.

use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

const CHAT: &str = "POST /v1/chat/completions";

struct Server {
    process: Piped,
    address: String,
}

impl Server {
    fn start(cli: &Cli, flags: &[&str]) -> Self {
        let mut child = cli.spawn(&[&["serve", "--port", "0", "--json", "--threads", "1"], flags].concat());
        let mut process = Piped { lines: BufReader::new(child.stdout.take().unwrap()), child };
        Self { address: process.receive().unwrap()["url"].as_str().unwrap().replace("http://", ""), process }
    }

    /// HTTP/1.0 has no chunks, and ends with the connection.
    fn send(&self, route: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let length =
            if headers.contains("Length:") { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream.write_all(format!("{route} HTTP/1.0\r\n{host}{length}{headers}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    fn call(&self, route: &str, headers: &str, body: &str) -> (u16, String) {
        read(self.send(route, headers, body))
    }

    fn metric(&self, name: &str) -> f64 {
        self.call("GET /metrics", "", "")
            .1
            .lines()
            .find_map(|line| line.strip_prefix(&format!("retake_{name} "))?.parse().ok())
            .unwrap()
    }

    fn wait_for(&self, name: &str, value: f64) {
        wait_until(&format!("{name} is {value}"), || self.metric(name) == value);
    }

    fn resident_kib(&self) -> u64 {
        let output = std::process::Command::new("ps")
            .args(["-o", "rss=", "-p", &self.process.child.id().to_string()])
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
    }
}

fn read(mut stream: TcpStream) -> (u16, String) {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

fn request(prompt: &str, extra: Value) -> String {
    let mut body = json!({ "messages": [{ "role": "user", "content": prompt }], "seed": 1, "max_tokens": 8 });
    extra.as_object().unwrap().iter().for_each(|(key, value)| body[key] = value.clone());
    body.to_string()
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
            let (index, leaves) = (random.usize(..prompts.len()), random.u8(..5) == 0);
            let stream = server.send(
                CHAT,
                "",
                &request(
                    &prompts[index],
                    json!({ "stream": random.bool(), "max_tokens": if leaves { 300 } else { 8 } }),
                ),
            );
            if leaves {
                std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
                continue;
            }
            let (status, body) = read(stream);
            assert!(status == 200 && body.contains(&expected[index]), "{body}");
        }
    };
    let [halfway, end] = [0, 32].map(|first| {
        std::thread::scope(|scope| (first..first + 32).for_each(|seed| drop(scope.spawn(move || client(seed)))));
        ["sequences_waiting", "sequences_running", "sequences_held"]
            .into_iter()
            .for_each(|name| server.wait_for(name, 0.0));
        assert!(server.metric("cache_bytes{tier=\"ram\"}") <= 40.0 * 1024.0);
        server.resident_kib()
    });
    assert!(
        server.metric("cache_evictions_total") > 1000.0 && end < halfway + halfway / 5,
        "{halfway} KiB, then {end}"
    );
}

#[test]
fn strangers_and_oversized_requests_are_refused() {
    let cli = Cli::new("llama");
    cli.fails(&["serve", "--host", "0.0.0.0", "--port", "0"], "", 2, &["--api-key"]);
    let server = Server::start(&cli, &["--api-key", "sesame", "--allow-origin", "http://app.example", "--ctx", "128"]);
    let (key, fine) = ("Authorization: Bearer sesame\r\n", request("hi", json!({})));
    let cases = [
        ("", fine.clone(), 200, "choices"),
        ("Origin: http://app.example\r\n", fine.clone(), 200, "choices"),
        ("Origin: http://other.example\r\n", fine.clone(), 403, "--allow-origin"),
        ("Host: other.example\r\n", fine.clone(), 403, "--allow-host"),
        ("Content-Length: 99000000\r\n", String::new(), 413, "8 MiB"),
        ("", "[".repeat(100_000), 400, "recursion"),
        ("", request(&"~".repeat(300), json!({})), 400, "context of 128"),
        ("", request("hi", json!({ "n": 1_u64 << 40 })), 400, "`n`"),
        (
            "",
            request(
                "hi",
                json!({ "retention": { "ranges": [{ "end": 9, "priority": 80, "duration_seconds": 60 }], "generated": { "priority": 0 } } }),
            ),
            200,
            "choices",
        ),
        (
            "",
            request(
                "hi",
                json!({ "retention": { "ranges": [{ "end": 9, "priority": 80 }, { "start": 8, "priority": 1 }] } }),
            ),
            400,
            "overlap",
        ),
    ];
    for (headers, body, status, words) in cases {
        let answer = server.call(CHAT, &format!("{key}{headers}"), &body);
        assert!(answer.0 == status && answer.1.contains(words), "{headers}: {answer:?}");
    }
    assert_eq!(
        [
            server.call(CHAT, "", &fine).0,
            server.call("GET /metrics", "Authorization: Bearer no\r\n", "").0,
            server.call("GET /health", "", "").0
        ],
        [401, 401, 200]
    );
}

#[test]
fn a_long_prompt_stalls_nobody_a_full_queue_says_so_and_sigterm_drains_and_saves() {
    let cli = Cli::new("llama");
    let mut server = Server::start(&cli, &["-m", smollm2(), "--max-queue", "2"]);
    let long = request(&"Some more words to read. ".repeat(1200), json!({ "stream": true }));
    let unread = server.send(CHAT, "", &long);
    server.wait_for("sequences_running", 1.0);
    assert_eq!((server.call(CHAT, "", &request("hi", json!({}))).0, server.metric("sequences_running")), (200, 1.0));
    let second = server.send(CHAT, "", &long.replace("Some", "Other"));
    server.wait_for("sequences_running", 2.0);
    assert_eq!(server.call(CHAT, "", &long).0, 429);
    drop((unread, second));
    server.wait_for("sequences_running", 0.0);

    let story = server.send(CHAT, "", &request("Tell a story.", json!({ "max_tokens": 100 })));
    server.wait_for("sequences_running", 1.0);
    signal(&server.process.child, "TERM");
    let (status, body) = read(story);
    assert!(status == 200 && server.process.child.wait().unwrap().success());
    let again = cli
        .ok(&["run", "Tell a story.", "-m", smollm2(), "--json", "--seed", "1", "--max-tokens", "100"], "")
        .records()
        .remove(0);
    assert!(
        body.contains(again["logits_hash"].as_str().unwrap())
            && number(&again, "disk_tokens") + 1 == number(&again, "prompt_tokens")
    );
}
