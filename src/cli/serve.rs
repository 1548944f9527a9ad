//! `retake serve`: the server on a port of its own, until a signal stops it.

use super::flags::Flags;
use super::{terminal, wording};
use crate::platform::signals::StopRequests;
use crate::serve::{Access, Config, Listener};
use crate::{Error, Result, Runtime};
use serde_json::json;

/// Reading a prompt is the only real work outside the engine, which needs the cores more.
const READING_THREADS: usize = 4;

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// Any address but loopback needs an API key
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Require this bearer token
    #[arg(long, env = "RETAKE_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// Also answer to this name in the Host header; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Let web pages from this origin call the API, such as http://localhost:3000; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// The most replies that may be running or waiting; more get a 429
    #[arg(long, default_value_t = Config::DEFAULT_MAX_QUEUE, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_queue: u32,
}

pub fn run(args: Args, flags: &Flags) -> Result<()> {
    let access = Access { api_key: args.api_key, hosts: args.allow_host, origins: args.allow_origin };
    let listener = Listener::bind(&args.host, args.port, &access)?;
    let started = flags.start(None)?;
    let config = Config {
        access: Some(access),
        max_queue: args.max_queue,
        wording: wording::flag,
        ..Config::new(started.preset)
    };
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let tokio = builder.max_blocking_threads(READING_THREADS).enable_all().build().map_err(cannot_start)?;
    tokio.block_on(serve(listener, &started.runtime, config, flags))
}

async fn serve(listener: Listener, runtime: &Runtime, config: Config, flags: &Flags) -> Result<()> {
    let mut stop_requests = StopRequests::listen().map_err(cannot_start)?;
    let url = format!("http://{}", listener.address());
    terminal::note(format_args!("serving {} on {} at {url}", runtime.saved_model().short_name(), runtime.device()));
    if flags.json {
        // Nobody need be reading.
        let _ = terminal::json(&json!({ "type": "listening", "url": url }));
    }
    let mut is_stopping = false;
    let stop_requested = async || {
        stop_requests.next().await;
        if !is_stopping {
            terminal::note("finishing the replies in progress; signal again to stop at once");
        }
        is_stopping = true;
    };
    listener.serve(runtime, config, stop_requested).await
}

fn cannot_start(cause: std::io::Error) -> Error {
    error!(Io, "can't start the server ({cause})").with_hint("close other programs")
}
