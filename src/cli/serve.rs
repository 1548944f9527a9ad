//! `retake serve`: the server on a port of its own, until a signal stops it.

use super::flags::Flags;
use super::startup::Started;
use super::terminal::{self, Form, Journal};
use super::wording;
use crate::platform::signals::StopRequests;
use crate::serve::{Access, Config, Listener};
use crate::{Error, Result, Runtime, models};
use serde_json::json;
use std::sync::Arc;

/// For reading prompts, loading a model and asking for counts. The engine needs the cores more.
const BLOCKING_THREADS: usize = 6;

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// Any address but loopback needs an API key
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Require this key, as a bearer token or as x-api-key
    #[arg(long, env = "RETAKE_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// Also answer to this name in the Host header; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Let web pages from this origin call the API, such as http://localhost:3000; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Serve only the models given with --model, and not every one that is downloaded
    #[arg(long)]
    only_given_models: bool,
    /// The most replies that may be running or waiting; more get a 429
    #[arg(long, default_value_t = Config::DEFAULT_MAX_QUEUE, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_queue: u32,
}

pub fn run(args: Args, flags: Flags) -> Result<()> {
    let access = Access { api_key: args.api_key, hosts: args.allow_host, origins: args.allow_origin };
    let listener = Listener::bind(&args.host, args.port, &access)?;
    let Started { runtime, preset, opening } = flags.start(None)?;
    let others = flags.model.model.get(1..).unwrap_or_default().to_vec();
    pull(&others, &flags)?;
    let form = flags.form();
    let journal = Arc::new(Journal::start().map_err(cannot_start)?);
    let writing = journal.clone();
    let config = Config {
        models: others,
        offers_downloaded: !args.only_given_models,
        preset_for: Some(Arc::new(move |runtime| flags.preset_for(runtime, &opening))),
        log: Some(Arc::new(move |line| writing.add(line))),
        access: Some(access),
        max_queue: args.max_queue,
        wording: wording::flag,
        ..Config::new(preset)
    };
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let tokio = builder.max_blocking_threads(BLOCKING_THREADS).enable_all().build().map_err(cannot_start)?;
    let outcome = tokio.block_on(serve(listener, runtime, config, &journal, form));
    drop(tokio);
    journal.flush();
    outcome
}

/// A request can download nothing, so that is done first.
fn pull(names: &[String], flags: &Flags) -> Result<()> {
    for name in names {
        let mut options = flags.options(None)?;
        options.model.clone_from(name);
        models::pull(&options)?;
        models::describe(&options)?;
    }
    Ok(())
}

async fn serve(listener: Listener, runtime: Runtime, config: Config, journal: &Journal, form: Form) -> Result<()> {
    let mut stop_requests = StopRequests::listen().map_err(cannot_start)?;
    let url = format!("http://{}", listener.address());
    terminal::note(format_args!("serving {} on {} at {url}", runtime.saved_model().short_name(), runtime.device()));
    if form == Form::Json {
        // Nobody need be reading.
        let _ = terminal::json(&json!({ "type": "listening", "url": url }));
    }
    let mut is_stopping = false;
    let stop_requested = async || {
        stop_requests.next().await;
        if !is_stopping {
            journal.add("finishing the replies in progress; signal again to stop at once");
        }
        is_stopping = true;
    };
    listener.serve_owned(runtime, config, stop_requested).await
}

fn cannot_start(cause: std::io::Error) -> Error {
    error!(Io, "can't start the server ({cause})").with_hint("close other programs")
}
