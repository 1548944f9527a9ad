//! A model's matrices in panel layout, kept in a file that later starts only map.
//!
//! The file is the matrices in order, each on a cache line, then a key and a checksum. The key names the weights and
//! the layout's version. A file that fails either test is made again.

use crate::backend::{Matrix, MatrixId};
use crate::error::Result;
use crate::files::{self, Hashes};
use crate::kernels::pack::{PACK_VERSION, Packed, Shape};
use crate::kernels::pool::SharedPool;
use crate::notice::Observer;
use crate::platform::{self, LargePages};
use memmap2::{Mmap, MmapMut};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

const TRAILER_BYTES: usize = 64;
/// How much is converted at a time, which bounds the memory that a first start needs.
const SLAB_BYTES: usize = 8 << 20;

pub struct PackedWeights {
    bytes: Mmap,
    places: Vec<(Shape, usize)>,
}

pub struct PackFile {
    pub path: PathBuf,
    /// Stands for the matrices' content and formats.
    pub identity: blake3::Hash,
    pub hashes: Hashes,
}

impl PackedWeights {
    pub fn load(matrices: &[Matrix], file: Option<&PackFile>, pool: &SharedPool, observer: &Observer) -> Result<Self> {
        let mut len = 0;
        let place = |matrix: &Matrix| {
            let (shape, start) = (shape_of(matrix), len);
            len += shape.bytes().next_multiple_of(64);
            (shape, start)
        };
        let places = matrices.iter().map(place).collect();
        let convert = |out: &mut dyn Write| convert(matrices, len, pool, observer, out);
        if let Some(file) = file {
            match file.open(len).or_else(|_| file.create(convert)) {
                Ok(bytes) => {
                    bytes.ask_for_large_pages();
                    return Ok(Self { bytes, places });
                }
                Err(cause) => {
                    observer.warn(format!("can't keep converted weights in {}: {cause}", file.path.display()))
                }
            }
        }
        let in_memory = || {
            let mut bytes = MmapMut::map_anon(len)?;
            convert(&mut &mut bytes[..])?;
            bytes.make_read_only()
        };
        let bytes = in_memory()
            .map_err(|cause| error!(Memory, "no memory for the weights ({cause})").with_hint("try a smaller model"))?;
        Ok(Self { bytes, places })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn get(&self, id: MatrixId) -> Packed<'_> {
        let (shape, start) = self.places[id.0];
        Packed { shape, bytes: &self.bytes[start..start + shape.bytes()] }
    }
}

impl PackFile {
    fn key(&self) -> blake3::Hash {
        blake3::keyed_hash(self.identity.as_bytes(), &PACK_VERSION.to_le_bytes())
    }

    fn open(&self, len: usize) -> io::Result<Mmap> {
        let file = File::open(&self.path)?;
        let bytes = files::map(&file)?;
        let whole = bytes.len() == len + TRAILER_BYTES
            && self.key() == bytes[len..len + 32]
            && self.hashes.of(&self.path, &file, &bytes[..len])? == bytes[len + 32..];
        if whole { Ok(bytes) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    fn create(&self, convert: impl Fn(&mut dyn Write) -> io::Result<blake3::Hash>) -> io::Result<Mmap> {
        let mut unfinished = files::unfinished(&self.path)?;
        let checksum = convert(&mut unfinished)?;
        unfinished.write_all(&[*self.key().as_bytes(), *checksum.as_bytes()].concat())?;
        // Later starts trust the remembered checksum, so the content must be on disk before it is.
        platform::sync(unfinished.as_file())?;
        let file = unfinished.persist(&self.path)?;
        self.hashes.remember(&self.path, &file, checksum)?;
        files::map(&file)
    }
}

fn shape_of(matrix: &Matrix) -> Shape {
    Shape { format: matrix.format, outputs: matrix.outputs, inputs: matrix.inputs }
}

fn convert(
    matrices: &[Matrix],
    len: usize,
    pool: &SharedPool,
    observer: &Observer,
    out: &mut dyn Write,
) -> io::Result<blake3::Hash> {
    let mut slab = Vec::new();
    let mut checksum = blake3::Hasher::new();
    // Whole, aligned slabs let the system keep the file in large pages.
    let mut flush = |slab: &mut Vec<u8>, count: usize| {
        observer.progress("converting weights", checksum.update(&slab[..count]).count(), len as u64);
        out.write_all(&slab[..count]).map(|()| drop(slab.drain(..count)))
    };
    for matrix in matrices {
        let shape = shape_of(matrix);
        let mut first = 0;
        while first < shape.panels() {
            let (start, panels) =
                (slab.len(), (SLAB_BYTES - slab.len()).div_ceil(shape.panel_bytes()).min(shape.panels() - first));
            slab.resize(start + panels * shape.panel_bytes(), 0);
            pool.lock().each(&mut slab[start..], shape.panel_bytes(), 1, |index, panel| {
                let outputs = ((first + index) * Shape::PANEL_OUTPUTS..shape.outputs).take(Shape::PANEL_OUTPUTS);
                shape.pack(matrix.stored, outputs.map(|output| matrix.row(output)), panel);
            });
            first += panels;
            if first == shape.panels() {
                slab.resize(slab.len().next_multiple_of(64), 0);
            }
            while slab.len() >= SLAB_BYTES {
                flush(&mut slab, SLAB_BYTES)?;
            }
        }
    }
    let rest = slab.len();
    flush(&mut slab, rest)?;
    Ok(checksum.finalize())
}
