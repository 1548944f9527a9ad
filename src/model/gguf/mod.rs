//! GGUF files. Candle reads the header; we check that every tensor lies inside the file, and map it.

mod header;
mod metadata;
mod pipeline;
mod tokenizer;

pub use header::Header;
pub use tokenizer::text_parts;

use super::contents::{Contents, Stored, WeightFile, unsupported_type};
use crate::backend::Format;
use crate::error::Result;
use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{Content, TensorInfo};
use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;

/// Several times the largest real header. It bounds what a damaged length can make the reader allocate.
const HEADER_LIMIT_BYTES: usize = 40 << 20;

/// The types that candle has no name for, by their numbers.
const OTHER_TYPES: [(u32, &str); 18] = [
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (20, "IQ4_NL"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (23, "IQ4_XS"),
    (24, "I8"),
    (25, "I16"),
    (26, "I32"),
    (27, "I64"),
    (28, "F64"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
    (40, "NVFP4"),
];

pub fn open(path: &Path) -> Result<(Contents, Header)> {
    let file = WeightFile::open(path)?;
    ensure!(
        file.bytes.starts_with(b"GGUF"),
        error!(Model, "{} isn't a GGUF file", path.display()).with_hint("give a .gguf file or a checkpoint's folder")
    );
    let content = read_header(&file)?;

    let mut tensors = BTreeMap::new();
    for (name, info) in &content.tensor_infos {
        let Some(offset) = locate(info, content.tensor_data_offset, file.bytes.len()) else {
            return Err(file.damaged(format!("the tensor `{name}` doesn't fit in it")));
        };
        let shape = info.shape.dims().into();
        let stored = Stored { file: file.bytes.clone(), offset, shape, format: format(info.ggml_dtype) };
        tensors.insert(name.clone(), stored);
    }
    let header = Header::new(content.metadata);
    let config = metadata::config(&header, &mut tensors)?;
    Ok((Contents { config, tensors, files: vec![file] }, header))
}

fn read_header(file: &WeightFile) -> Result<Content> {
    let head = &file.bytes[..file.bytes.len().min(HEADER_LIMIT_BYTES)];
    ensure!(!has_zero_alignment(head), file.damaged("its alignment is 0"));
    Content::read(&mut Cursor::new(head)).map_err(|cause| {
        let text = cause.to_string();
        let line = text.lines().next().unwrap_or_default();
        match unknown_type(line) {
            Some(name) => unsupported_type("a tensor", &name),
            None => file.damaged(line),
        }
    })
}

/// Candle divides by an alignment that it doesn't check.
fn has_zero_alignment(head: &[u8]) -> bool {
    const KEY: &[u8] = b"general.alignment";
    const SEARCHED_BYTES: usize = 1 << 16;
    // The key is followed by its value's type, and then by the value, low bytes first.
    const VALUE_AT: usize = KEY.len() + size_of::<u32>();
    let searched = &head[..head.len().min(SEARCHED_BYTES)];
    searched.windows(VALUE_AT + 2).any(|entry| entry.starts_with(KEY) && entry[VALUE_AT..] == [0, 0])
}

/// The name of the type, if candle's complaint is of one that it doesn't know.
fn unknown_type(complaint: &str) -> Option<String> {
    let number: u32 = complaint.strip_prefix("unknown dtype for tensor ")?.parse().ok()?;
    Some(match OTHER_TYPES.iter().find(|(known, _)| *known == number) {
        Some((_, name)) => (*name).into(),
        None => format!("number {number}"),
    })
}

/// Where a tensor starts, if it has whole blocks and ends inside the file.
fn locate(info: &TensorInfo, data_offset: u64, file_bytes: usize) -> Option<usize> {
    let dims = info.shape.dims();
    let block = info.ggml_dtype.block_size();
    let count = dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim))?;
    let start = usize::try_from(data_offset.checked_add(info.offset)?).ok()?;
    let bytes = (count / block).checked_mul(info.ggml_dtype.type_size())?;
    let end = start.checked_add(bytes)?;
    (dims.last()? % block == 0 && end <= file_bytes).then_some(start)
}

fn format(dtype: GgmlDType) -> Result<Format, String> {
    Ok(match dtype {
        GgmlDType::F32 => Format::F32,
        GgmlDType::F16 => Format::F16,
        GgmlDType::BF16 => Format::BF16,
        GgmlDType::Q8_0 => Format::Q8_0,
        GgmlDType::Q4_0 => Format::Q4_0,
        GgmlDType::Q5_0 => Format::Q5_0,
        GgmlDType::Q4K => Format::Q4_K,
        GgmlDType::Q5K => Format::Q5_K,
        GgmlDType::Q6K => Format::Q6_K,
        other => return Err(format!("{other:?}").replace('K', "_K")),
    })
}
