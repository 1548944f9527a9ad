//! GGUF files. Every tensor that we can run is checked to lie inside the file, which is mapped.

mod header;
mod metadata;
pub mod names;
mod parser;
mod pipeline;
mod rope;
mod tokenizer;
mod types;

pub use header::Header;
pub use tokenizer::text_parts;

use super::contents::{Contents, Stored, WeightFile, unsupported_type};
use crate::backend::Format;
use crate::error::{Error, Result};
use parser::{Fault, Listed, Parsed};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// How many tensors all parts have together.
const PARTS_TENSORS: &str = "split.tensors.count";
pub const MAGIC: &[u8] = b"GGUF";
/// Several times the largest real header.
const HEADER_LIMIT_BYTES: usize = 40 << 20;

/// `path` is the only file of a model, or its first part.
pub fn open(path: &Path) -> Result<(Contents, Header)> {
    let mut tensors = BTreeMap::new();
    let (first, header) = open_one(path, &mut tensors)?;
    let mut files = vec![first];
    for (index, part) in later_parts(path, &header)?.iter().enumerate() {
        ensure!(part.exists(), missing_part(part));
        let (file, own) = open_one(part, &mut tensors)?;
        let same_total = own.settings.0.get(PARTS_TENSORS) == header.settings.0.get(PARTS_TENSORS);
        ensure!(same_total && own.part_index()? == index + 1, file.damaged("it is another part than its name says"));
        files.push(file);
    }
    let config = metadata::config(&header, &mut tensors)?;
    Ok((Contents { config, tensors, files }, header))
}

pub fn missing_part(path: &Path) -> Error {
    error!(Model, "the model's part {} is missing", path.display()).with_hint("put all its parts in one folder")
}

fn later_parts(path: &Path, header: &Header) -> Result<Vec<PathBuf>> {
    let count = header.settings.optional_size("split.count")?.unwrap_or(1);
    if count == 1 {
        return Ok(Vec::new());
    }
    let names = names::parts(&path.file_name().unwrap_or_default().to_string_lossy());
    ensure!(
        names.len() == count && header.part_index()? == 0,
        error!(Model, "{} is one of {count} parts, and its name doesn't lead to the others", path.display())
            .with_hint(format!("name them NAME-00001-of-{count:05}.gguf and so on, in their order"))
    );
    Ok(names[1..].iter().map(|name| path.with_file_name(name)).collect())
}

/// Adds the file's tensors to `tensors`.
fn open_one(path: &Path, tensors: &mut BTreeMap<String, Stored>) -> Result<(WeightFile, Header)> {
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

    for (name, tensor) in listed {
        let format = types::format(tensor.type_number);
        // A tensor of another type is an error if it is needed, and is never read.
        let offset = format.as_ref().map_or(Some(0), |&format| locate(&tensor, format, data_start, file.bytes.len()));
        let Some(offset) = offset else { return Err(file.damaged(format!("the tensor `{name}` doesn't fit in it"))) };
        tensors.insert(name, Stored { storage: file.rows_at(offset), shape: tensor.shape, format });
    }
    Ok((file, header))
}

/// What the beginning of a file shows, if it shows no fault.
pub enum Start {
    /// Its family and all its types are ones that we run.
    Runs,
    /// Only a type is in the way, so another file of the same model may run.
    OtherType(Error),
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
    if header.part_index()? == 0 {
        metadata::outline(&header, &mut tensors)?;
    }
    for (name, tensor) in tensors {
        if let Err(other) = types::format(tensor.type_number) {
            return Ok(Start::OtherType(unsupported_type(&format!("the tensor `{name}`"), &other)));
        }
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
