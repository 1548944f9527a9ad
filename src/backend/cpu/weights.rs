//! A model's matrices in panel layout, kept in a file that later starts only map.
//!
//! The file is the matrices in order, each on a cache line, then a key and a checksum. The key names the weights and
//! the layout's version. A file that fails either test is made again. Weights are checked as they are converted, so
//! a file that passes holds only finite ones.

use crate::backend::{Matrix, MatrixId, not_finite};
use crate::error::{Error, Result};
use crate::files::{self, Hashes};
use crate::kernels::pack::{PACK_VERSION, Packed, Shape};
use crate::kernels::pool::SharedPool;
use crate::notice::Observer;
use crate::platform::{self, LargePages};
use bytesize::ByteSize;
use memmap2::{Mmap, MmapMut};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const ALIGNMENT_BYTES: usize = 64;
const TRAILER_BYTES: usize = 2 * blake3::OUT_LEN;
/// How much is converted and written at a time. It bounds the memory that a first start needs, and whole, aligned
/// writes let the system keep the file in large pages.
const WRITE_BYTES: usize = 8 << 20;

pub struct PackedWeights {
    bytes: Mmap,
    places: Vec<Place>,
}

/// Where a matrix is among all the bytes.
#[derive(Clone, Copy)]
pub struct Place {
    pub shape: Shape,
    pub start: usize,
}

/// Where converted weights are kept.
pub struct PackFile {
    pub path: PathBuf,
    /// Stands for the matrices' content and formats.
    pub identity: blake3::Hash,
    pub hashes: Hashes,
    /// Whether the weights are too large to be converted into memory instead.
    pub is_needed: bool,
}

impl PackedWeights {
    /// Maps `file`, making it first if need be. Without a usable file, the weights are converted into memory.
    pub fn load(matrices: &[Matrix], file: Option<&PackFile>, pool: &SharedPool, observer: &Observer) -> Result<Self> {
        let mut places = Vec::new();
        let mut len = 0;
        for shape in matrices.iter().map(shape_of) {
            places.push(Place { shape, start: len });
            len += shape.bytes().next_multiple_of(ALIGNMENT_BYTES);
        }

        let conversion = Conversion { matrices, len, pool, observer };
        if let Some(file) = file {
            match file.open(len).or_else(|_| file.create(&conversion)) {
                Ok(bytes) => {
                    bytes.ask_for_large_pages();
                    return Ok(Self { bytes, places });
                }
                Err(cause) => {
                    let cause = unless_ours(cause)?;
                    let fault = format!("can't keep converted weights in {}: {cause}", file.path.display());
                    ensure!(
                        !file.is_needed,
                        error!(Io, "{fault}").with_hint(format!(
                            "they don't fit in memory, so they need {} there",
                            ByteSize(len as u64)
                        ))
                    );
                    observer.warn(fault);
                }
            }
        }
        match conversion.to_memory() {
            Ok(bytes) => Ok(Self { bytes, places }),
            Err(cause) => {
                let cause = unless_ours(cause)?;
                Err(error!(Memory, "no memory for the weights ({cause})").with_hint("try a smaller model"))
            }
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// All the matrices' bytes, and where each is in them.
    pub fn contents(&self) -> (&[u8], &[Place]) {
        (&self.bytes, &self.places)
    }

    pub fn get(&self, id: MatrixId) -> Packed<'_> {
        let Place { shape, start } = self.places[id.0];
        Packed { shape, bytes: &self.bytes[start..start + shape.bytes()] }
    }
}

impl PackFile {
    fn key(&self) -> blake3::Hash {
        blake3::keyed_hash(self.identity.as_bytes(), &PACK_VERSION.to_le_bytes())
    }

    fn open(&self, len: usize) -> io::Result<Mmap> {
        let invalid = || io::Error::from(io::ErrorKind::InvalidData);
        let file = File::open(&self.path)?;
        let bytes = files::map(&file)?;
        ensure!(bytes.len() == len + TRAILER_BYTES, invalid());
        let (content, trailer) = bytes.split_at(len);
        let (key, checksum) = trailer.split_at(blake3::OUT_LEN);
        ensure!(self.key() == *key, invalid());
        ensure!(self.hashes.of(&self.path, &file, content)? == *checksum, invalid());
        Ok(bytes)
    }

    fn create(&self, conversion: &Conversion) -> io::Result<Mmap> {
        let mut unfinished = files::unfinished(&self.path)?;
        let checksum = conversion.write_to(&mut unfinished)?;
        let trailer = [*self.key().as_bytes(), *checksum.as_bytes()].concat();
        unfinished.write_all(&trailer)?;
        // Later starts trust the remembered checksum, so the content must be on disk before it is.
        platform::sync(unfinished.as_file())?;
        let file = unfinished.persist(&self.path)?;
        self.hashes.remember(&self.path, &file, checksum)?;
        files::map(&file)
    }
}

/// The work of packing all matrices, which gives `len` bytes.
struct Conversion<'a> {
    matrices: &'a [Matrix],
    len: usize,
    pool: &'a SharedPool,
    observer: &'a Observer,
}

impl Conversion<'_> {
    fn to_memory(&self) -> io::Result<Mmap> {
        let mut bytes = MmapMut::map_anon(self.len)?;
        self.write_to(&mut &mut bytes[..])?;
        bytes.make_read_only()
    }

    /// Gives the checksum of what it wrote.
    fn write_to(&self, out: &mut dyn Write) -> io::Result<blake3::Hash> {
        let mut checksum = blake3::Hasher::new();
        let mut write = |bytes: &[u8]| {
            checksum.update(bytes);
            self.observer.progress("converting weights", checksum.count(), self.len as u64);
            out.write_all(bytes)
        };
        let mut buffer = Vec::new();
        for matrix in self.matrices {
            let shape = shape_of(matrix);
            let mut first = 0;
            while first < shape.panels() {
                let to_fill_buffer = (WRITE_BYTES - buffer.len()).div_ceil(shape.panel_bytes());
                let end = shape.panels().min(first + to_fill_buffer);
                self.append_panels(matrix, first..end, &mut buffer).map_err(io::Error::other)?;
                first = end;
                while buffer.len() >= WRITE_BYTES {
                    write(&buffer[..WRITE_BYTES])?;
                    buffer.drain(..WRITE_BYTES);
                }
            }
        }
        write(&buffer)?;
        Ok(checksum.finalize())
    }

    /// A matrix's last panel is followed by its padding.
    fn append_panels(&self, matrix: &Matrix, panels: Range<usize>, buffer: &mut Vec<u8>) -> Result<()> {
        let is_finite = AtomicBool::new(true);
        let shape = shape_of(matrix);
        let start = buffer.len();
        buffer.resize(start + panels.len() * shape.panel_bytes(), 0);
        self.pool.lock().each(&mut buffer[start..], shape.panel_bytes(), 1, |index, panel| {
            let first_output = (panels.start + index) * Shape::PANEL_OUTPUTS;
            let outputs = (first_output..shape.outputs).take(Shape::PANEL_OUTPUTS);
            let rows: Vec<_> = outputs.map(|output| matrix.row(output)).collect();
            if !rows.iter().all(|row| matrix.stored.is_finite(row, matrix.format)) {
                is_finite.store(false, Relaxed);
            }
            shape.pack(matrix.stored, rows.iter().map(AsRef::as_ref), panel);
        });
        if panels.end == shape.panels() {
            buffer.resize(buffer.len().next_multiple_of(ALIGNMENT_BYTES), 0);
        }
        ensure!(is_finite.into_inner(), not_finite(&matrix.name));
        Ok(())
    }
}

/// A conversion fails for the system's reasons, which this gives back, or for the weights' own.
fn unless_ours(cause: io::Error) -> Result<io::Error> {
    match cause.downcast::<Error>() {
        Ok(ours) => Err(ours),
        Err(other) => Ok(other),
    }
}

fn shape_of(matrix: &Matrix) -> Shape {
    Shape { format: matrix.format, outputs: matrix.outputs, inputs: matrix.inputs }
}
