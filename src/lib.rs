//! A local LLM runtime whose history can be undone, edited, erased and branched.
//!
//! **A reply depends on the model, the messages, the settings and the seed, and on nothing else.** Cached or cold,
//! rolled back, read from disk, batched or drafted, on any number of threads: the logits are the same bits. The
//! [context size](Options::context) and the [date](Settings::date) are among the settings, and the model includes its
//! [format](Options::quant) and its [device](Options::device).
//!
//! | To | Use |
//! | --- | --- |
//! | Load a model, with its cache | [`Runtime`]. Several share a [`Host`] |
//! | See what it can run on | [`devices`] |
//! | Hold a conversation, or work on bare tokens | [`Chat`], [`Sequence`] |
//! | Stream or await any number of replies | [`Request`], [`Handle`] |
//! | Hold an answer to a form, or let the model call tools | [`Constraint`], [`Tool`], in [`Settings`] |
//! | Manage what is saved, with no model | [`Chats`], [`Home`], [`models`], [`wire`] |
//! | Run a prompt file, and mark its answers | [`batch`] |
//! | Serve the APIs of OpenAI, Anthropic and Ollama | `serve`, behind the feature of that name |
//! | Check exactness, or measure | [`verify`], [`measure`] |
//!
//! With `default-features = false`, neither the command line nor the server is built.
//!
//! ```no_run
//! use retake::{Chat, Options, Runtime};
//! use std::ops::ControlFlow::Continue;
//!
//! let runtime = Runtime::open(Options::new("smollm2-135m"))?;
//! let mut chat = Chat::new(&runtime)?;
//! chat.send("My code word is plum.", |_| Continue(()))?;
//! chat.send("Name a planet.", |_| Continue(()))?;
//! chat.erase(1..=1)?;
//! println!("{}", chat.send("What is my code word?", |_| Continue(()))?.text);
//! # Ok::<(), retake::Error>(())
//! ```

#![warn(missing_docs)]

#[macro_use]
mod error;

pub mod batch;
pub mod measure;
#[cfg(feature = "serve")]
pub mod serve;
pub mod verify;
pub mod wire;

mod backend;
mod cache;
#[cfg(feature = "cli")]
mod cli;
mod constraint;
mod engine;
#[cfg(test)]
mod fake;
mod files;
mod guide;
mod kernels;
mod lines;
mod message;
mod model;
mod notice;
mod platform;
mod runtime;
mod session;
mod step;
mod text;
mod tool;

pub use cache::{CacheStats, Priorities, Retention, Storing};
pub use constraint::Constraint;
pub use engine::{FinishReason, Sampling, Timings};
pub use error::{Error, ErrorKind, Result, Setting, Wording};
pub use message::{Message, Role};
pub use notice::Notice;
pub use runtime::{
    Blame, CacheUsage, Candidate, Chat, ChatInfo, Chats, Damage, Device, DraftModel, Dtype, Effort, Event, Fill, Found,
    Goal, Handle, Hit, Home, Host, Import, Inspection, KvType, LastTurn, MemoryUse, Miss, Options, Origin, Overflow,
    Prefix, Preset, Prompt, Quant, Query, Reply, Request, Runtime, SavedModel, ScoredToken, Sequence, Settings, Status,
    TierUse, TurnSize, Update, devices, models,
};
pub use session::{
    Archive, ChangeKind, Forget, History, Holders, IfTaken, Loss, Node, Transcript, Tree, Turn, Version,
};
pub use tool::{Tool, ToolCall, ToolChoice};

/// The `retake` command. It is public only so that the binary can call it.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as command_line;

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
