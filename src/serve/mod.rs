//! `retake serve`: OpenAI's API over the same engine as every other command.

mod completion;
mod guard;
mod metrics;
mod problem;

use crate::cli::flags::{Flags, Started};
use crate::cli::terminal;
use crate::error::{Result, Setting};
use crate::platform::signals::StopRequests;
use crate::wire::openai::response::Api;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use guard::Guard;
use metrics::Metrics;
use problem::Problem;
use serde_json::{Value, json};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

/// How long replies in progress get to finish after SIGTERM.
const DRAIN: Duration = Duration::from_secs(120);
/// How long clients then get to read them.
const LAST_READ: Duration = Duration::from_secs(3);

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
    #[arg(long, default_value_t = 256, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_queue: u32,
}

struct Server {
    started: Started,
    model: String,
    since: i64,
    guard: Guard,
    /// One permit for each reply.
    queue: Arc<Semaphore>,
    max_queue: u32,
    metrics: Arc<Metrics>,
}

pub fn run(args: Args, flags: &Flags) -> Result<()> {
    let host = args.host.trim_matches(['[', ']']);
    let address: Option<SocketAddr> = (host, args.port).to_socket_addrs().ok().and_then(|mut all| all.next());
    let address =
        address.ok_or_else(|| error!(Setting, "`{host}` isn't an address").with_hint("give one such as 127.0.0.1"))?;
    let guard = Guard::new(&args, address)?;
    let failed =
        |cause| error!(Io, "can't listen on {address} ({cause})").with_hint(phrase!["choose another ", Setting::Port]);
    let listener = TcpListener::bind(address).map_err(failed)?;
    listener.set_nonblocking(true).map_err(failed)?;

    let started = flags.start(None)?;
    let model = crate::cli::sessions::short_model_name(&started.runtime.setup().model).to_owned();
    let (queue, since) = (Arc::new(Semaphore::new(args.max_queue as usize)), jiff::Timestamp::now().as_second());
    let server =
        Arc::new(Server { started, model, since, guard, queue, max_queue: args.max_queue, metrics: Arc::default() });
    // Reading a prompt is the only real work outside the engine, which needs the cores more.
    let tokio =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(4).enable_all().build().map_err(failed)?;
    tokio.block_on(serve(server.clone(), listener, flags.json)).map_err(failed)
}

async fn serve(server: Arc<Server>, listener: TcpListener, as_json: bool) -> std::io::Result<()> {
    let mut stop_requests = StopRequests::listen()?;
    let url = format!("http://{}", listener.local_addr()?);
    terminal::note(format_args!("serving {} on {} at {url}", server.model, server.started.runtime.device()));
    if as_json {
        // Nobody need be reading.
        let _ = terminal::json(&json!({ "type": "listening", "url": url }));
    }

    let listener = axum::serve::ListenerExt::tap_io(tokio::net::TcpListener::from_std(listener)?, |stream| {
        _ = stream.set_nodelay(true)
    });
    let (stop, stopping) = tokio::sync::oneshot::channel::<()>();
    let serving = axum::serve(listener, routes(server.clone())).with_graceful_shutdown(async { _ = stopping.await });
    let patience = async {
        stop_requests.next().await;
        terminal::note("finishing the replies in progress; signal again to stop at once");
        drop(stop);
        // A connection that never finishes its request has no reply to wait for.
        let drained = async {
            let _all = server.queue.acquire_many(server.max_queue).await;
            tokio::time::sleep(LAST_READ).await;
        };
        tokio::select! { _ = tokio::time::timeout(DRAIN, drained) => {}, () = stop_requests.next() => {} }
    };
    tokio::select! { outcome = serving => outcome, () = patience => Ok(()) }
}

fn routes(server: Arc<Server>) -> Router {
    Router::new()
        .route("/v1/chat/completions", post(|state, request| completion::respond(Api::Chat, state, request)))
        .route("/v1/completions", post(|state, request| completion::respond(Api::Text, state, request)))
        .route(
            "/v1/models",
            get(async |State(server): State<Arc<Server>>| Json(json!({ "object": "list", "data": [server.card()] }))),
        )
        .route("/v1/models/{*id}", get(model))
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .route("/metrics", get(metrics::respond))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; the API is under /v1"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(axum::middleware::from_fn_with_state(server.clone(), guard::admit))
        .with_state(server)
}

async fn model(State(server): State<Arc<Server>>, Path(id): Path<String>) -> Result<Json<Value>, Problem> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("this server has only the model {}", server.model));
    (id == server.model).then(|| Json(server.card())).ok_or_else(missing)
}

impl Server {
    fn card(&self) -> Value {
        json!({ "id": self.model, "object": "model", "created": self.since, "owned_by": "retake", "context_length": self.started.runtime.context() })
    }
}
