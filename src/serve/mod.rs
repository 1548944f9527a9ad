//! OpenAI's API over a runtime: as [`routes`] for an axum application of your own, or behind a [`Listener`].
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

mod completion;
mod config;
mod connections;
mod guard;
mod intake;
mod listener;
mod metrics;
mod problem;
mod queue;
mod relay;
mod router;
mod server;

pub use config::{Access, Config};
pub use listener::Listener;
pub use router::routes;
