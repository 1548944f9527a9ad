//! The public API, which puts the parts together. It knows no terminal, no HTTP and no environment variables.

mod assembly;
mod callback;
mod chat;
mod chats;
mod choices;
mod encoding;
pub mod handle;
mod home;
mod host;
mod instance;
mod loading;
mod mailbox;
mod memory;
pub mod models;
mod options;
mod prefixes;
pub mod preset;
pub mod probe;
pub mod prompt;
pub mod request;
mod saved_model;
mod status;
mod submit;
mod upkeep;

pub mod reply;

mod sequence;
mod settings;
mod tiers;

pub use crate::engine::FinishReason;
pub use chat::{Chat, Fill, LastTurn, Miss, TurnSize};
pub use chats::{ChatInfo, Chats, Import};
pub use choices::{Device, Dtype, Quant};
pub use home::Home;
pub use host::Host;
pub use instance::Runtime;
pub use memory::MemoryUse;
pub use options::Options;
pub use reply::{Event, Reply};
pub use sequence::Sequence;
pub use settings::{Overflow, Settings};

pub(crate) use crate::cache::Storing;

pub(crate) use crate::engine::sampler::log_total;
pub(crate) use crate::model::reference::Reference;

pub(crate) use crate::session::{Session, Store};
pub(crate) use callback::prompt::Prompt;
pub(crate) use callback::request::{Finished, Request, Ticket, Update, Work};

pub use prefixes::Prefix;
pub use upkeep::{CacheUsage, Inspection};

pub use saved_model::SavedModel;
pub(crate) use settings::fresh_seed;
pub use status::Status;
