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

use crate::cache::label::{Id, Key, Label};
use crate::cache::priorities::Hint;
use crate::step::{Aligned, Kind, PAGE_TOKENS};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAGIC: [u8; 4] = *b"RTKV";
const VERSION: u32 = 1;
const KEYS_AT: usize = 61;
/// The fields up to the table of layers.
const FIXED_BYTES: usize = KEYS_AT + size_of::<Key>() * PAGE_TOKENS;
const HASH_BYTES: usize = blake3::OUT_LEN;
const LAYER_BYTES: usize = size_of::<u64>() + HASH_BYTES;
const NO_PRIORITY: u8 = 255;
const NO_DEADLINE: u64 = 0;

pub struct Header {
    pub label: Label,
    layers: Vec<Layer>,
}

struct Layer {
    bytes: u64,
    hash: blake3::Hash,
}

impl Header {
    /// Leaves the file at its first layer.
    pub fn open(path: &Path) -> io::Result<(Self, File)> {
        let mut file = File::open(path)?;
        let file_bytes = file.metadata()?.len();
        let header = Self::read(&mut file, file_bytes)?;
        Ok((header, file))
    }

    pub fn read(reader: &mut impl Read, file_bytes: u64) -> io::Result<Self> {
        let cut_short = || damaged("it is cut short");
        let mut header = vec![0; FIXED_BYTES];
        ensure!(file_bytes >= FIXED_BYTES as u64, cut_short());
        reader.read_exact(&mut header)?;
        let fixed = Fixed::decode(&header)?;

        let checksum_at = FIXED_BYTES + LAYER_BYTES * usize::from(fixed.layer_count);
        let header_bytes = checksum_at + HASH_BYTES;
        let payload_bytes = file_bytes.checked_sub(header_bytes as u64).ok_or_else(cut_short)?;
        header.resize(header_bytes, 0);
        reader.read_exact(&mut header[FIXED_BYTES..])?;
        let (content, checksum) = header.split_at(checksum_at);
        ensure!(has_hash(content, checksum), damaged("its header fails its checksum"));

        let layers: Vec<Layer> = content[FIXED_BYTES..].chunks_exact(LAYER_BYTES).map(Layer::decode).collect();
        let layer_bytes = layers.iter().try_fold(0_u64, |sum, layer| sum.checked_add(layer.bytes));
        ensure!(layer_bytes == Some(payload_bytes), damaged("its size is wrong"));
        let label = fixed.label().ok_or_else(|| damaged("its header makes no sense"))?;
        Ok(Self { label, layers })
    }

    pub fn layer_sizes(&self) -> impl Iterator<Item = u64> {
        self.layers.iter().map(|layer| layer.bytes)
    }

    /// Reads the layers that follow the header, checking each while it is still in the processor's cache.
    pub fn read_layers(&self, reader: &mut impl Read) -> io::Result<Aligned<u8>> {
        let total_bytes = self.layer_sizes().sum::<u64>() as usize;
        let mut bytes = Aligned::try_zeroed(total_bytes).ok_or(io::ErrorKind::OutOfMemory)?;
        let mut rest = &mut bytes[..];
        for (index, layer) in self.layers.iter().enumerate() {
            let content = rest.split_off_mut(..layer.bytes as usize).expect("the sizes were summed");
            reader.read_exact(content)?;
            ensure!(has_hash(content, layer.hash.as_bytes()), damaged(format!("layer {index} fails its checksum")));
        }
        Ok(bytes)
    }
}

pub fn read_label(path: &Path) -> io::Result<Label> {
    let (header, _) = Header::open(path)?;
    Ok(header.label)
}

/// The header for `bytes`, which are layers of these sizes.
pub fn encode(label: &Label, layer_sizes: &[usize], mut bytes: &[u8]) -> Vec<u8> {
    let priority = label.hint.map_or(NO_PRIORITY, |hint| hint.priority);
    let deadline_ms = label.deadline_ms().map_or(NO_DEADLINE, |deadline| deadline.max(NO_DEADLINE + 1));
    let mut out = MAGIC.to_vec();
    out.extend(VERSION.to_le_bytes());
    out.push(label.kind as u8);
    out.push(label.keys.len() as u8);
    out.extend((layer_sizes.len() as u16).to_le_bytes());
    out.extend(label.parent.0);
    out.extend(label.owner.to_le_bytes());
    out.push(priority);
    out.extend(deadline_ms.to_le_bytes());
    out.extend(label.keys.iter().flat_map(|key| key.to_le_bytes()));
    out.resize(FIXED_BYTES, 0);
    for &size in layer_sizes {
        let layer = bytes.split_off(..size).expect("the layers make up the bytes");
        out.extend((size as u64).to_le_bytes());
        out.extend(blake3::hash(layer).as_bytes());
    }
    let checksum = blake3::hash(&out);
    out.extend(checksum.as_bytes());
    out
}

pub fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// Whether the file's content is at fault, and not, say, a lack of file descriptors.
pub fn is_damage(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof)
}

/// The fields of fixed size, as they are stored.
struct Fixed {
    kind: u8,
    key_count: u8,
    layer_count: u16,
    parent: Id,
    owner: u64,
    priority: u8,
    deadline_ms: u64,
    keys: [Key; PAGE_TOKENS],
}

impl Fixed {
    fn decode(mut bytes: &[u8]) -> io::Result<Self> {
        let fields = &mut bytes;
        let magic = take(fields);
        let version = u32::from_le_bytes(take(fields));
        ensure!(magic == MAGIC && version == VERSION, damaged("it isn't a K/V file of this version"));
        Ok(Self {
            kind: u8::from_le_bytes(take(fields)),
            key_count: u8::from_le_bytes(take(fields)),
            layer_count: u16::from_le_bytes(take(fields)),
            parent: Id(take(fields)),
            owner: u64::from_le_bytes(take(fields)),
            priority: u8::from_le_bytes(take(fields)),
            deadline_ms: u64::from_le_bytes(take(fields)),
            keys: std::array::from_fn(|_| Key::from_le_bytes(take(fields))),
        })
    }

    /// There is none if the kind or the count of tokens is out of range.
    fn label(&self) -> Option<Label> {
        let kind = *[Kind::Page, Kind::State].get(usize::from(self.kind))?;
        let keys = self.keys.get(..usize::from(self.key_count))?;
        let expires_ms = (self.deadline_ms != NO_DEADLINE).then_some(self.deadline_ms);
        let hint = (self.priority != NO_PRIORITY).then_some(Hint { priority: self.priority, expires_ms });
        Some(Label { kind, parent: self.parent, keys: keys.into(), owner: self.owner, hint })
    }
}

impl Layer {
    fn decode(mut bytes: &[u8]) -> Self {
        let fields = &mut bytes;
        Self { bytes: u64::from_le_bytes(take(fields)), hash: blake3::Hash::from_bytes(take(fields)) }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    bytes.split_off(..N).and_then(|field| field.try_into().ok()).expect("the header's size was checked")
}

fn has_hash(content: &[u8], hash: &[u8]) -> bool {
    // A fuzzer can't guess a hash, and would get no further.
    blake3::hash(content) == *hash || cfg!(fuzzing)
}
