//! GGUF files. Every tensor that we can run is checked to lie inside the file, which is mapped.

mod header;
mod metadata;
mod parser;
mod pipeline;
mod rope;
mod tokenizer;
mod types;

pub use header::Header;
pub use tokenizer::text_parts;

use super::contents::{Contents, Stored, WeightFile, unsupported_type};
use crate::backend::Format;
use crate::error::Result;
use parser::{Fault, Listed, Parsed};
use std::collections::BTreeMap;
use std::path::Path;

const MAGIC: &[u8] = b"GGUF";
/// Several times the largest real header.
const HEADER_LIMIT_BYTES: usize = 40 << 20;

pub fn open(path: &Path) -> Result<(Contents, Header)> {
    let file = WeightFile::open(path)?;
    ensure!(
        file.bytes.starts_with(MAGIC),
        error!(Model, "{} isn't a GGUF file", path.display()).with_hint("give a .gguf file or a checkpoint's folder")
    );
    let head = &file.bytes[..file.bytes.len().min(HEADER_LIMIT_BYTES)];
    let Parsed { header, tensors: listed, data_start } = parser::parse(head).map_err(|fault| match fault {
        Fault::CutShort => file.damaged("its header doesn't end"),
        Fault::Invalid(what) => file.damaged(what),
    })?;

    let mut tensors = BTreeMap::new();
    for (name, tensor) in listed {
        let format = types::format(tensor.type_number);
        // A tensor of another type is an error if it is needed, and is never read.
        let offset = format.as_ref().map_or(Some(0), |&format| locate(&tensor, format, data_start, file.bytes.len()));
        let Some(offset) = offset else { return Err(file.damaged(format!("the tensor `{name}` doesn't fit in it"))) };
        tensors.insert(name, Stored { storage: file.rows_at(offset), shape: tensor.shape, format });
    }
    let config = metadata::config(&header, &mut tensors)?;
    Ok((Contents { config, tensors, files: vec![file] }, header))
}

/// What the beginning of a file shows, if it shows no fault.
pub enum Start {
    /// Its family and all its types are ones that we run.
    Runs,
    TooShort,
}

pub fn check_start(bytes: &[u8]) -> Result<Start> {
    let invalid = |what: &str| error!(Model, "it isn't a sound GGUF file ({what})").with_hint("choose another");
    ensure!(bytes.starts_with(MAGIC), invalid("it begins otherwise"));
    let Parsed { header, mut tensors, .. } = match parser::parse(bytes) {
        Ok(parsed) => parsed,
        Err(Fault::CutShort) if bytes.len() < HEADER_LIMIT_BYTES => return Ok(Start::TooShort),
        Err(Fault::CutShort) => return Err(invalid("its header doesn't end")),
        Err(Fault::Invalid(what)) => return Err(invalid(&what)),
    };
    metadata::outline(&header, &mut tensors)?;
    for (name, tensor) in tensors {
        types::format(tensor.type_number).map_err(|other| unsupported_type(&format!("the tensor `{name}`"), &other))?;
    }
    Ok(Start::Runs)
}

/// Where a tensor starts, if it has whole blocks and ends inside the file.
fn locate(tensor: &Listed, format: Format, data_start: usize, file_bytes: usize) -> Option<usize> {
    let count = tensor.shape.iter().try_fold(1_usize, |count, &dim| count.checked_mul(dim))?;
    let start = data_start.checked_add(tensor.offset)?;
    let bytes = (count / format.unit_weights()).checked_mul(format.unit_bytes())?;
    let has_whole_blocks = tensor.shape.last()?.is_multiple_of(format.unit_weights());
    (has_whole_blocks && start.checked_add(bytes)? <= file_bytes).then_some(start)
}
