//! The public API, which puts the parts together. It knows no flags, no terminal, no HTTP and no environment variables.
//!
//! Whatever isn't public here is private to this folder, but for [`probe`].

mod assembly;
mod chat;
mod chats;
mod choices;
mod claim;
pub mod devices;
mod encoding;
mod guidance;
mod handle;
mod home;
mod host;
mod instance;
mod loading;
mod mailbox;
mod memory;
pub mod models;
mod options;
mod prefixes;
mod prelude;
mod preset;
pub mod probe;
mod prompt;
mod purging;
mod reply;
mod request;
mod saved_model;
mod sequence;
mod settings;
mod status;
mod submit;
mod tiers;
mod tokenizing;
mod upkeep;
mod weighing;

pub use chat::{Chat, Fill, LastTurn, Miss, TurnSize};
pub use chats::{ChatInfo, Chats, Import};
pub use choices::{Device, DraftModel, Dtype, KvType, Quant};
pub use handle::Handle;
pub use home::Home;
pub use host::Host;
pub use instance::Runtime;
pub use memory::MemoryUse;
pub use options::Options;
pub use prefixes::Prefix;
pub use preset::Preset;
pub use prompt::Prompt;
pub use reply::{Event, Reply, Update};
pub use request::{Goal, Request};
pub use saved_model::SavedModel;
pub use sequence::Sequence;
pub use settings::{Effort, Overflow, Settings};
pub use status::{Status, TierUse};
pub use upkeep::{CacheUsage, Damage, Inspection};
