//! The APIs of OpenAI, Anthropic and Ollama over a runtime: as [`routes`] for an axum application of your own, or
//! behind a [`Listener`].
//!
//! ```no_run
//! use retake::{Options, Preset, Runtime, serve};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let runtime = Runtime::open(Options::new("smollm2-135m"))?;
//! let routes = serve::routes(&runtime, serve::Config::new(Preset::new(runtime.settings())))?;
//! let app = axum::Router::new().route("/", axum::routing::get(async || "my app")).nest("/llm", routes);
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app).await?;
//! # Ok(())
//! # }
//! ```

mod config;
mod connections;
mod counting;
mod generation;
mod guard;
mod information;
mod intake;
mod listener;
mod log;
mod metrics;
mod models;
mod offers;
mod order;
mod partings;
mod problem;
mod queue;
mod relay;
mod router;
mod served;
mod server;
mod streaming;

pub use config::{Access, Config, Log, PresetFor};
pub use listener::Listener;
pub use router::routes;
