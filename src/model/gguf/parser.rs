//! Reads a GGUF header from a file's first bytes. No count or length in it is trusted.

use super::header::{Header, List};
use crate::model::config::Config;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

const USUAL_ALIGNMENT: usize = 32;
const MOST_DIMENSIONS: u32 = 4;
// Each is far above what real files have, and bounds the memory that a header can take.
const MOST_KEYS: usize = 1 << 16;
const MOST_TENSORS: usize = 1 << 16;
const MOST_LISTED: usize = 1 << 22;
const MOST_SETTING_VALUES: usize = 1 << 20;
const DEEPEST_NESTING: usize = 8;
/// No setting that we read has more entries than there may be layers. Any others are passed over.
const MOST_KEPT_ENTRIES: usize = 4096;

// The numbers of the two types of value that have no fixed size.
const STRING: u32 = 8;
const ARRAY: u32 = 9;

pub struct Parsed {
    pub header: Header,
    pub tensors: BTreeMap<String, Listed>,
    /// Where the tensors' offsets count from.
    pub data_start: usize,
}

/// A tensor as the header lists it.
pub struct Listed {
    /// The outermost dimension first. There is at least one.
    pub shape: Vec<usize>,
    pub type_number: u32,
    pub offset: usize,
}

pub enum Fault {
    /// The header goes on past the bytes that were given.
    CutShort,
    Invalid(String),
}

type Result<T> = std::result::Result<T, Fault>;

/// `bytes` begin with the magic number.
pub fn parse(bytes: &[u8]) -> Result<Parsed> {
    let mut parser = Parser { rest: bytes, has_short_sizes: false, values_left: MOST_SETTING_VALUES };
    let _magic = parser.u32()?;
    let version = parser.u32()?;
    ensure!((1..=3).contains(&version), invalid(format!("its version is {version}")));
    parser.has_short_sizes = version == 1;
    let tensor_count = parser.count("tensors", MOST_TENSORS)?;
    let key_count = parser.count("settings", MOST_KEYS)?;

    let header = parser.header(key_count)?;
    let mut tensors = BTreeMap::new();
    for _ in 0..tensor_count {
        let name = parser.string()?;
        ensure!(!tensors.contains_key(&name), invalid(format!("it lists the tensor `{name}` twice")));
        let tensor = parser.tensor(&name)?;
        tensors.insert(name, tensor);
    }
    let data_start = (bytes.len() - parser.rest.len()).next_multiple_of(alignment(&header.settings)?);
    Ok(Parsed { header, tensors, data_start })
}

fn alignment(settings: &Config) -> Result<usize> {
    const KEY: &str = "general.alignment";
    match settings.0.get(KEY) {
        None => Ok(USUAL_ALIGNMENT),
        Some(_) => settings.size(KEY).map_err(|_| invalid(format!("its alignment is {}", settings.shown(KEY)))),
    }
}

fn invalid(what: String) -> Fault {
    Fault::Invalid(what)
}

struct Parser<'a> {
    rest: &'a [u8],
    /// The first version has sizes of 32 bits.
    has_short_sizes: bool,
    values_left: usize,
}

impl Parser<'_> {
    fn header(&mut self, key_count: usize) -> Result<Header> {
        let mut header = Header { settings: Config::default(), lists: HashMap::new() };
        for _ in 0..key_count {
            let key = self.string()?;
            let kind = self.u32()?;
            if kind == ARRAY && key.starts_with("tokenizer.") {
                header.lists.insert(key, self.list()?);
            } else {
                header.settings.set(&key, self.value(kind, 0)?);
            }
        }
        Ok(header)
    }

    fn tensor(&mut self, name: &str) -> Result<Listed> {
        let dimensions = self.u32()?;
        ensure!(
            (1..=MOST_DIMENSIONS).contains(&dimensions),
            invalid(format!("the tensor `{name}` has {dimensions} dimensions"))
        );
        let mut shape: Vec<usize> = (0..dimensions).map(|_| self.size()).collect::<Result<_>>()?;
        shape.reverse();
        let type_number = self.u32()?;
        let offset = u64::from_le_bytes(self.take()?).try_into().unwrap_or(usize::MAX);
        Ok(Listed { shape, type_number, offset })
    }

    fn list(&mut self) -> Result<List> {
        let kind = self.u32()?;
        let entries = 0..self.count("entries in a list", MOST_LISTED)?;
        if kind == STRING {
            return entries.map(|_| self.string()).collect::<Result<_>>().map(List::Strings);
        }
        // JSON has no spelling for an infinite score.
        let number = |value: Value| value.as_f64().unwrap_or(f64::NEG_INFINITY) as f32;
        entries.map(|_| self.scalar(kind).map(number)).collect::<Result<_>>().map(List::Numbers)
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<Value> {
        if kind != ARRAY {
            return self.scalar(kind);
        }
        ensure!(depth < DEEPEST_NESTING, invalid("its lists are nested too deeply".into()));
        let kind = self.u32()?;
        let mut kept = Vec::new();
        for index in 0..self.count("entries in a list", MOST_LISTED)? {
            let entry = self.value(kind, depth + 1)?;
            if index < MOST_KEPT_ENTRIES {
                self.values_left =
                    self.values_left.checked_sub(1).ok_or_else(|| invalid("its settings are too large".into()))?;
                kept.push(entry);
            }
        }
        Ok(kept.into())
    }

    fn scalar(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => json!(u8::from_le_bytes(self.take()?)),
            1 => json!(i8::from_le_bytes(self.take()?)),
            2 => json!(u16::from_le_bytes(self.take()?)),
            3 => json!(i16::from_le_bytes(self.take()?)),
            4 => json!(u32::from_le_bytes(self.take()?)),
            5 => json!(i32::from_le_bytes(self.take()?)),
            6 => json!(f32::from_le_bytes(self.take()?)),
            7 => json!(self.take()? != [0]),
            STRING => json!(self.string()?),
            10 => json!(u64::from_le_bytes(self.take()?)),
            11 => json!(i64::from_le_bytes(self.take()?)),
            12 => json!(f64::from_le_bytes(self.take()?)),
            _ => return Err(invalid(format!("a value has the type number {kind}"))),
        })
    }

    /// Some writers end a string with zeros.
    fn string(&mut self) -> Result<String> {
        let len = self.size()?;
        let bytes = self.rest.split_off(..len).ok_or(Fault::CutShort)?;
        Ok(String::from_utf8_lossy(bytes).trim_end_matches('\0').into())
    }

    fn count(&mut self, what: &str, most: usize) -> Result<usize> {
        let count = self.size()?;
        ensure!(count <= most, invalid(format!("it claims {count} {what}")));
        Ok(count)
    }

    fn size(&mut self) -> Result<usize> {
        let size = if self.has_short_sizes { self.u32()?.into() } else { u64::from_le_bytes(self.take()?) };
        Ok(size.try_into().unwrap_or(usize::MAX))
    }

    fn u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Fault::CutShort)?;
        self.rest = rest;
        Ok(*bytes)
    }
}
