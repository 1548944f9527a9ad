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
    let damaged =
        |cause: &str| error!(Model, "{} is truncated or damaged ({cause})", path.display()).with_hint("get it again");
    let head = &file.bytes[..file.bytes.len().min(HEADER_LIMIT_BYTES)];
    // The reader divides by an alignment that it doesn't check.
    let zero_alignment = |key: &[u8]| key.starts_with(b"general.alignment") && key[21] == 0 && key[22] == 0;
    if head[..head.len().min(1 << 16)].windows(23).any(zero_alignment) {
        return Err(damaged("its alignment is 0"));
    }
    let content = Content::read(&mut Cursor::new(head)).map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        match cause.strip_prefix("unknown dtype for tensor ").and_then(|number| number.parse::<u32>().ok()) {
            Some(number) => {
                let name = OTHER_TYPES.iter().find(|(known, _)| *known == number);
                unsupported_type(
                    "a tensor",
                    &name.map_or_else(|| format!("number {number}"), |(_, name)| (*name).into()),
                )
            }
            None => damaged(cause),
        }
    })?;

    let mut tensors = BTreeMap::new();
    for (name, info) in &content.tensor_infos {
        let offset = locate(info, content.tensor_data_offset, file.bytes.len());
        let offset = offset.ok_or_else(|| damaged(&format!("the tensor `{name}` doesn't fit in it")))?;
        let stored = Stored {
            file: file.bytes.clone(),
            offset,
            shape: info.shape.dims().into(),
            format: format(info.ggml_dtype),
        };
        tensors.insert(name.clone(), stored);
    }
    let header = Header::new(content.metadata);
    let config = header.config(&mut tensors)?;
    Ok((Contents { config, tensors, files: vec![file] }, header))
}

/// Where a tensor starts, if it has whole blocks and ends inside the file.
fn locate(info: &TensorInfo, data_offset: u64, file_bytes: usize) -> Option<usize> {
    let (dims, block) = (info.shape.dims(), info.ggml_dtype.block_size());
    let count = dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim))?;
    let start = usize::try_from(data_offset.checked_add(info.offset)?).ok()?;
    let end = start.checked_add((count / block).checked_mul(info.ggml_dtype.type_size())?)?;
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
