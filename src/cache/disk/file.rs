//! The K/V file format. All numbers are little-endian.
//!
//! | Bytes | Field |
//! | --- | --- |
//! | 4, 4 | `RTKV`, the version |
//! | 1, 1, 2 | kind, count of tokens, count of layers |
//! | 32, 8 | the parent's identity, the owner |
//! | 1, 8 | priority (255 for none), its deadline (0 for none) |
//! | 128 | the tokens, padded with zeros |
//! | 40 a layer | its size, its BLAKE3 hash |
//! | 32 | the BLAKE3 hash of all of the above |
//!
//! The layers follow. Nothing is allocated for a size until it is known to fit in the file.

use crate::cache::label::{Hint, Id, Label};
use crate::step::{Kind, PAGE_TOKENS};
use std::io::{self, Read};

const MAGIC: &[u8; 4] = b"RTKV";
const VERSION: u32 = 1;
const FIXED_BYTES: usize = 61 + 4 * PAGE_TOKENS;
const LAYER_BYTES: usize = 40;
const NO_PRIORITY: u8 = 255;

pub struct Header {
    pub label: Label,
    layers: Vec<(u64, blake3::Hash)>,
}

pub fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// The header for `bytes`, which are layers of these sizes.
pub fn encode(label: &Label, layers: &[usize], mut bytes: &[u8]) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    out.extend(VERSION.to_le_bytes());
    out.extend([label.kind as u8, label.keys.len() as u8]);
    out.extend((layers.len() as u16).to_le_bytes());
    out.extend(label.parent.0);
    out.extend(label.owner.to_le_bytes());
    out.push(label.hint.map_or(NO_PRIORITY, |hint| hint.priority));
    out.extend(label.hint.and_then(|hint| hint.expires_ms).map_or(0, |deadline| deadline.max(1)).to_le_bytes());
    out.extend(label.keys.iter().flat_map(|key| key.to_le_bytes()));
    out.resize(FIXED_BYTES, 0);
    for &size in layers {
        out.extend((size as u64).to_le_bytes());
        out.extend(blake3::hash(bytes.split_off(..size).expect("the layers make up the bytes")).as_bytes());
    }
    let checksum = blake3::hash(&out);
    out.extend(checksum.as_bytes());
    out
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    bytes.split_off(..N).and_then(|field| field.try_into().ok()).expect("the header's size was checked")
}

impl Header {
    pub fn read(reader: &mut impl Read, file_bytes: u64) -> io::Result<Self> {
        let cut_short = || damaged("it is cut short");
        let mut header = vec![0; FIXED_BYTES];
        reader.read_exact(&mut header).map_err(|_| cut_short())?;
        if header[..4] != *MAGIC || header[4..8] != VERSION.to_le_bytes() {
            return Err(damaged("it isn't a K/V file of this version"));
        }
        let size = FIXED_BYTES + LAYER_BYTES * usize::from(u16::from_le_bytes([header[10], header[11]])) + 32;
        let payload_bytes = file_bytes.checked_sub(size as u64).ok_or_else(cut_short)?;
        header.resize(size, 0);
        reader.read_exact(&mut header[FIXED_BYTES..])?;
        let (content, checksum) = header.split_at(size - 32);
        // A fuzzer can't guess a hash, and would get no further.
        if blake3::hash(content) != *checksum && !cfg!(fuzzing) {
            return Err(damaged("its header fails its checksum"));
        }

        let fields = &mut &content[8..];
        let [kind, key_count, _, _] = take(fields);
        let (parent, owner) = (Id(take(fields)), u64::from_le_bytes(take(fields)));
        let ([priority], deadline) = (take(fields), u64::from_le_bytes(take(fields)));
        let keys: [_; PAGE_TOKENS] = std::array::from_fn(|_| u32::from_le_bytes(take(fields)));
        let layers: Vec<_> = (0..fields.len() / LAYER_BYTES)
            .map(|_| (u64::from_le_bytes(take(fields)), take::<32>(fields).into()))
            .collect();
        if layers.iter().try_fold(0u64, |sum, layer| sum.checked_add(layer.0)) != Some(payload_bytes) {
            return Err(damaged("its size is wrong"));
        }
        let (Some(&kind), Some(keys)) =
            ([Kind::Page, Kind::State].get(usize::from(kind)), keys.get(..usize::from(key_count)))
        else {
            return Err(damaged("its header makes no sense"));
        };
        let hint =
            (priority != NO_PRIORITY).then_some(Hint { priority, expires_ms: (deadline != 0).then_some(deadline) });
        Ok(Self { label: Label { kind, parent, keys: keys.into(), owner, hint }, layers })
    }

    pub fn layer_sizes(&self) -> impl Iterator<Item = u64> {
        self.layers.iter().map(|&(size, _)| size)
    }

    /// Reads the layers that follow the header, checking each while it is still in the processor's cache.
    pub fn read_layers(&self, reader: &mut impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = bytemuck::allocation::try_zeroed_vec(self.layer_sizes().sum::<u64>() as usize)
            .map_err(|()| io::ErrorKind::OutOfMemory)?;
        let mut rest = &mut bytes[..];
        for (index, &(size, hash)) in self.layers.iter().enumerate() {
            let layer = rest.split_off_mut(..size as usize).expect("the sizes were summed");
            reader.read_exact(layer)?;
            if blake3::hash(layer) != hash && !cfg!(fuzzing) {
                return Err(damaged(format!("layer {index} fails its checksum")));
            }
        }
        Ok(bytes)
    }
}
