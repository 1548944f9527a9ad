//! Models: finding them, reading their checkpoints, and the one decoder that runs every family.
//! Nothing here knows about caching or scheduling, or which device the decoder runs on.

pub mod catalog;
mod checkpoint;
mod compressed;
mod config;
mod contents;
mod decoder;
mod families;
mod folder;
pub mod gguf;
pub mod hub;
mod local;
pub mod reference;
mod source;
mod spec;
mod text_parts;
mod weights;

pub use checkpoint::Checkpoint;
pub use decoder::Decoder;
pub use source::Source;
pub use text_parts::TextParts;
pub use weights::{Loaded, Weights};
