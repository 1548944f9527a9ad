//! One client can't hurt the server's others.

use crate::gate::break_engine;
use crate::serve::{CHAT, Client, Response, Server, request};
use crate::support::*;
use retake::serve::{Access, Config, Listener};
use retake::{Host, Options, Preset, Runtime};
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// A server in this process, on a host of its own.
pub fn serve(change: impl FnOnce(&mut Config)) -> (Runtime, Client) {
    let mut options = Options::new(model("llama"));
    options.threads = Some(1);
    options.parallel = 2;
    let runtime = Runtime::open_on(&Host::new(1 << 30).unwrap(), options).unwrap();
    let listener = Listener::bind("127.0.0.1", 0, &Access::default()).unwrap();
    let client = Client { address: listener.address().to_string() };
    let mut config = Config::new(Preset::new(seeded(1, 8)));
    change(&mut config);
    let served = runtime.clone();
    std::thread::spawn(move || {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        tokio.block_on(listener.serve(&served, config, async || std::future::pending().await))
    });
    (runtime, client)
}

/// Several megabytes of events.
fn torrent() -> String {
    request("hi", json!({ "stream": true, "n": 64, "max_tokens": 200, "logprobs": true, "top_logprobs": 20 }))
}

fn hashes(choices: impl Iterator<Item = Value>) -> Vec<(u64, String)> {
    let finished = choices.filter(|choice| !choice["finish_reason"].is_null());
    let mut hashes: Vec<_> = finished.map(|choice| (number(&choice, "index"), logits_hash(&choice))).collect();
    hashes.sort();
    hashes
}

#[test]
fn connections_that_send_nothing_make_way() {
    let cli = Cli::new("llama");
    let server = Server::start_under(&cli, Some("-n 100"), &[]);
    let mut silent: Vec<TcpStream> = (0..150).map(|_| TcpStream::connect(&server.client.address).unwrap()).collect();
    server.client.call(CHAT, "", &request("hi", json!({}))).assert(200, "choices");
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    // The time for headers hasn't passed, or this one would be closed too.
    write!(silent[149], "GET /health HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    Response::read(silent.remove(149)).assert(200, "ok");
}

#[test]
fn connections_that_send_no_body_make_way() {
    let cli = Cli::new("llama");
    let server = Server::start_under(&cli, Some("-n 100"), &[]);
    let mut slow: Vec<TcpStream> = (0..150).map(|_| server.client.send(CHAT, "Content-Length: 99\r\n", "{")).collect();
    server.client.call(CHAT, "", &request("hi", json!({}))).assert(200, "choices");
    // Had it waited for the time for a body to pass, this one would have got a 408.
    assert_eq!(slow[0].read(&mut [0]).unwrap_or(0), 0);
}

#[test]
fn headers_may_fill_64_kib_and_no_more() {
    let (_runtime, client) = serve(|_| {});
    for (kib, status) in [(63, b"200"), (64, b"431")] {
        let mut stream = TcpStream::connect(&client.address).unwrap();
        let head = format!("GET /health HTTP/1.1\r\nHost: localhost\r\nPadding: {}\r\n\r\n", "a".repeat(kib << 10));
        stream.write_all(head.as_bytes()).unwrap();
        let mut start = [0; "HTTP/1.1 200".len()];
        stream.read_exact(&mut start).unwrap();
        assert!(start.ends_with(status), "{kib} KiB: {}", start.escape_ascii());
    }
}

#[test]
fn large_bodies_that_stall_give_their_room_to_others() {
    let (_runtime, client) = serve(|_| {});
    let padding = " ".repeat(300 << 10);
    let stalled: Vec<TcpStream> = (0..6).map(|_| client.send(CHAT, "Content-Length: 999999\r\n", &padding)).collect();
    for stream in stalled {
        // This is less than the time for a whole body.
        stream.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
        Response::read(stream).assert(408, "stalled");
    }
    client.call(CHAT, "", &(request("hi", json!({})) + &padding)).assert(200, "choices");
}

#[test]
fn headers_that_never_end_are_given_up_on() {
    let (_runtime, client) = serve(|config| config.header_timeout = Duration::from_millis(100));
    for sent in ["", "POST /v1/completions HTTP/1.1\r\nHost: loc"] {
        let mut stream = TcpStream::connect(&client.address).unwrap();
        // This is less than the default.
        stream.set_read_timeout(Some(Duration::from_secs(19))).unwrap();
        stream.write_all(sent.as_bytes()).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn bodies_that_never_end_take_no_place_in_the_queue() {
    let (_runtime, client) = serve(|config| config.max_queue = 2);
    let _slow: Vec<TcpStream> = (0..8).map(|_| client.send(CHAT, "Content-Length: 99\r\n", "{")).collect();
    client.call(CHAT, "", &request("hi", json!({}))).assert(200, "choices");
}

#[test]
fn replies_that_nobody_reads_pause_beside_others_and_go_on_exactly() {
    let (_runtime, client) = serve(|config| config.unread_timeout = Duration::from_secs(600));
    let unread = client.send(CHAT, "", &torrent());
    let mut generated = -1.0;
    wait_until("no more is generated", || {
        std::thread::sleep(Duration::from_millis(200));
        let before = std::mem::replace(&mut generated, client.metric("generated_tokens_total"));
        generated > 0.0 && generated == before && client.metric("sequences_running") == 0.0
    });
    let whole = client.call(CHAT, "", &torrent().replace(r#""stream":true"#, r#""stream":false"#));
    let mut whole: Value = serde_json::from_str(&whole.body).unwrap();
    assert!(generated < number(&whole["usage"], "completion_tokens") as f64 / 2.0, "{generated}");

    let events = Response::read(unread).body;
    let chunks = events.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let streamed = hashes(chunks.map(|mut chunk| chunk["choices"][0].take()));
    assert_eq!(streamed.len(), 64);
    assert_eq!(streamed, hashes(whole["choices"].as_array_mut().unwrap().drain(..)));
}

#[test]
fn replies_that_nobody_reads_are_dropped_after_a_time() {
    let (_runtime, client) = serve(|config| config.unread_timeout = Duration::from_millis(200));
    let mut unread = client.send(CHAT, "", &torrent());
    wait_until("it is dropped", || {
        std::thread::sleep(Duration::from_millis(300));
        let busy = client.metric("sequences_waiting") + client.metric("sequences_running");
        client.metric("generated_tokens_total") > 0.0 && busy == 0.0
    });
    let mut events = String::new();
    let _ = unread.read_to_string(&mut events);
    assert!(events.matches("logits_hash").count() < 32);
}

#[test]
fn what_would_take_too_much_memory_is_refused_with_its_limit() {
    let cli = Cli::new("llama");
    let server = Server::start(&cli, &["-m", smollm2()]);
    let call = |extra: Value| server.client.call(CHAT, "", &request("hi", extra));
    call(json!({ "n": 128, "logprobs": true, "top_logprobs": 20, "max_tokens": null })).assert(400, "at most 1560");
    call(json!({ "padding": vec![0; 300_000] })).assert(400, "262144 JSON values");
    call(json!({ "padding": r#"\",[{"#.repeat(300_000), "max_tokens": 1 })).assert(200, "choices");
}

#[test]
fn a_dead_engine_fails_requests_and_health() {
    let (runtime, client) = serve(|_| {});
    client.call("GET /health", "", "").assert(200, "ok");
    break_engine(&runtime);
    client.call(CHAT, "", &request("hi", json!({}))).assert(500, "has stopped");
    client.call("GET /health", "", "").assert(503, "has stopped");
}
