//! From a call's arguments, in each syntax and as they arrive, to JSON.

pub mod bare;
mod json;
pub mod tagged;
mod transcriber;

pub use transcriber::Transcriber;

use super::format::Syntax;
use crate::tool::Tool;

/// `quote` is how the marker around a bare syntax's strings looks in the stream.
pub fn transcriber(syntax: Syntax, tool: Option<&Tool>, quote: String) -> Box<dyn Transcriber> {
    match syntax {
        Syntax::Json => Box::new(json::Json::default()),
        Syntax::Tagged => Box::new(tagged::Tagged::new(tool.map(|tool| tool.parameters.clone()).unwrap_or_default())),
        Syntax::Bare => Box::new(bare::Bare::new(quote)),
    }
}
