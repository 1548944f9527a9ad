//! Takes tensors from a checkpoint by name, checks their shapes and formats, and notices any that are left over.

use super::Linear;
use crate::backend::{Encoding, Format, KvFormat, Layout, Matrix, MatrixId, Pattern, RowOrder, VectorId, not_finite};
use crate::error::{Error, Result};
use crate::model::checkpoint::Checkpoint;
use crate::model::contents::{Stored, unsupported_type};
use crate::model::spec::{Bias, Spec};
use std::collections::HashSet;

pub struct Reader<'a> {
    checkpoint: &'a Checkpoint,
    quantize: Option<Format>,
    pub kv_format: KvFormat,
    norm_offset: f32,
    /// The layer that names are relative to.
    pub layer: Option<usize>,
    pub layout: Layout,
    matrices: Vec<Matrix>,
    taken: HashSet<String>,
}

/// A tensor's two names, without the layer's prefix.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub safetensors: &'a str,
    pub gguf: &'a str,
}

pub const fn name<'a>(safetensors: &'a str, gguf: &'a str) -> Name<'a> {
    Name { safetensors, gguf }
}

/// A tensor that holds several matrices of one shape.
#[derive(Clone, Copy)]
pub struct Stack {
    /// With any suffix.
    pub name: Name<'static>,
    pub count: usize,
    /// Of each matrix: `[rows, inputs]`.
    pub shape: [usize; 2],
    pub rows: Rows,
    /// Whether it is `[matrix][input][row]` if it holds floats.
    pub floats_in_columns: bool,
}

/// Which rows of a stored matrix become outputs, and in what order.
#[derive(Clone, Copy)]
pub enum Rows {
    All,
    /// All, from a matrix in which the rows of each head's two halves alternate.
    Interleaved {
        head_dim: usize,
    },
    /// Every second run of rows, from run `first` on.
    Alternate {
        run: usize,
        first: usize,
    },
    Range {
        start: usize,
        len: usize,
    },
}

impl Rows {
    fn outputs(self, stored_rows: usize) -> usize {
        match self {
            Self::All | Self::Interleaved { .. } => stored_rows,
            Self::Alternate { .. } => stored_rows / 2,
            Self::Range { len, .. } => len,
        }
    }

    /// From a value for each stored row, that of each output.
    fn pick(self, stored: &[f32]) -> impl Iterator<Item = f32> {
        (0..self.outputs(stored.len())).map(move |output| stored[self.order().stored_row(output)])
    }

    fn order(self) -> RowOrder {
        match self {
            Self::All => RowOrder { first: 0, pattern: Pattern::Plain },
            Self::Interleaved { head_dim } => RowOrder { first: 0, pattern: Pattern::Interleaved { head_dim } },
            Self::Alternate { run, first } => RowOrder { first: first * run, pattern: Pattern::Alternating { run } },
            Self::Range { start, .. } => RowOrder { first: start, pattern: Pattern::Plain },
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(checkpoint: &'a Checkpoint, spec: &Spec, quantize: Option<Format>, kv_format: KvFormat) -> Self {
        let safetensors = checkpoint.gguf.is_none();
        Self {
            checkpoint,
            quantize: quantize.filter(|_| safetensors),
            kv_format,
            norm_offset: if safetensors { spec.family.norm_offset } else { 0.0 },
            layer: None,
            layout: Layout { ropes: spec.ropes.clone(), ..Layout::default() },
            matrices: Vec::new(),
            // Some checkpoints store this even where it is tied to the embeddings.
            taken: ["lm_head.weight".to_owned()].into(),
        }
    }

    pub fn is_gguf(&self) -> bool {
        self.checkpoint.gguf.is_some()
    }

    /// Fails if there is a tensor that nothing asked for, since it would have changed the result.
    pub fn into_parts(self) -> Result<(Vec<Matrix>, Layout)> {
        for name in self.checkpoint.tensors.keys() {
            ensure!(
                self.taken.contains(name) || name.ends_with("inv_freq"),
                error!(Model, "the checkpoint's tensor `{name}` has no place in its configuration")
                    .with_hint("this variant isn't supported")
            );
        }
        Ok((self.matrices, self.layout))
    }

    fn full_name(&self, name: Name, suffix: &str) -> String {
        let own = if self.is_gguf() { name.gguf } else { name.safetensors };
        let layers = if self.is_gguf() { "blk" } else { "layers" };
        match self.layer {
            Some(layer) => format!("{layers}.{layer}.{own}{suffix}"),
            None => format!("{own}{suffix}"),
        }
    }

    pub fn has(&self, name: Name, suffix: &str) -> bool {
        self.checkpoint.tensors.contains_key(&self.full_name(name, suffix))
    }

    fn take(&mut self, name: &str) -> Result<(&'a Stored, Format)> {
        let Some(stored) = self.checkpoint.tensors.get(name) else {
            return Err(error!(Model, "the checkpoint lacks the tensor `{name}`").with_hint("get the model again"));
        };
        self.taken.insert(name.into());
        match &stored.format {
            Ok(format) => Ok((stored, *format)),
            Err(other) => Err(unsupported_type(&format!("the tensor `{name}`"), other)),
        }
    }

    /// Lets a weight go unused.
    pub fn skip(&mut self, name: Name) {
        self.taken.extend([self.full_name(name, ".weight"), self.full_name(name, ".bias")]);
    }

    fn floats_named(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        let (stored, format) = self.take(name)?;
        ensure!(stored.shape.iter().product::<usize>() == len, wrong_shape(name, stored, &[len]));
        let values = stored.floats().ok_or_else(|| {
            error!(Model, "the tensor `{name}` is {format:?} but must be a float").with_hint("get another file")
        })?;
        ensure!(values.iter().all(|value| value.is_finite()), not_finite(name));
        Ok(values)
    }

    /// A tensor whose name has no further suffix.
    pub fn floats(&mut self, name: Name, len: usize) -> Result<Vec<f32>> {
        self.floats_named(&self.full_name(name, ""), len)
    }

    pub fn optional_floats(&mut self, name: Name, len: usize) -> Result<Option<Vec<f32>>> {
        if self.has(name, "") { self.floats(name, len).map(Some) } else { Ok(None) }
    }

    pub fn vector(&mut self, values: Vec<f32>) -> VectorId {
        self.layout.vectors.push(values);
        VectorId(self.layout.vectors.len() - 1)
    }

    pub fn norm(&mut self, name: Name, len: usize) -> Result<VectorId> {
        let values = self.floats_named(&self.full_name(name, ".weight"), len)?;
        Ok(self.vector(values.into_iter().map(|value| value + self.norm_offset).collect()))
    }

    pub fn optional_norm(&mut self, name: Option<Name>, len: usize) -> Result<Option<VectorId>> {
        match name {
            Some(name) => self.norm(name, len).map(Some),
            None => Ok(None),
        }
    }

    /// Here and below, `shape` is the stored one: `[rows, inputs]`.
    pub fn matrix(&mut self, name: Name, shape: [usize; 2]) -> Result<MatrixId> {
        self.weight(&self.full_name(name, ".weight"), shape, Rows::All)
    }

    /// Two matrices, each with its count of outputs. GGUF may store one after the other under the name `merged`.
    pub fn pair(&mut self, merged: &'static str, parts: [(Name, usize); 2], inputs: usize) -> Result<[MatrixId; 2]> {
        let [(first_name, first_len), (second_name, second_len)] = parts;
        let merged = name("", merged);
        if !self.has(merged, ".weight") {
            return Ok([
                self.matrix(first_name, [first_len, inputs])?,
                self.matrix(second_name, [second_len, inputs])?,
            ]);
        }
        let shape = [first_len + second_len, inputs];
        let merged = self.full_name(merged, ".weight");
        let first = self.weight(&merged, shape, Rows::Range { start: 0, len: first_len })?;
        let second = self.weight(&merged, shape, Rows::Range { start: first_len, len: second_len })?;
        Ok([first, second])
    }

    pub fn linear(&mut self, name: Name, shape: [usize; 2], rows: Rows, bias: Bias) -> Result<Linear> {
        let weight = self.weight(&self.full_name(name, ".weight"), shape, rows)?;
        let has_bias = bias == Bias::Required || (self.is_gguf() && self.has(name, ".bias"));
        if !has_bias {
            return Ok(Linear { weight, bias: None });
        }
        let [stored_rows, _] = shape;
        let stored = self.floats_named(&self.full_name(name, ".bias"), stored_rows)?;
        Ok(Linear { weight, bias: Some(self.vector(rows.pick(&stored).collect())) })
    }

    pub fn of_stack(&mut self, stack: Stack, index: usize) -> Result<MatrixId> {
        let name = self.full_name(stack.name, "");
        let (stored, format) = self.take(&name)?;
        let [rows, inputs] = stack.shape;
        let in_columns = stack.floats_in_columns && format.is_float();
        let expected = if in_columns { [stack.count, inputs, rows] } else { [stack.count, rows, inputs] };
        check_shape(&name, stored, &expected)?;

        let mut matrix = self.describe(name, stored, format, stack.shape, stack.rows);
        matrix.order.first += index * rows;
        if in_columns {
            matrix.storage.encoding = Encoding::Columns { rows };
        }
        Ok(self.add(matrix))
    }

    /// `[matrix][output]`
    pub fn biases_of(&mut self, stack: Stack) -> Result<VectorId> {
        let weights = self.full_name(stack.name, "");
        let name = match weights.strip_suffix(".weight") {
            Some(stem) => format!("{stem}.bias"),
            None => format!("{weights}_bias"),
        };
        let [stored_rows, _] = stack.shape;
        let stored = self.floats_named(&name, stack.count * stored_rows)?;
        Ok(self.vector(stored.chunks_exact(stored_rows).flat_map(|own| stack.rows.pick(own)).collect()))
    }

    /// Lets a matrix go unquantized.
    pub fn keep_as_stored(&mut self, id: MatrixId) {
        let matrix = &mut self.matrices[id.0];
        matrix.format = matrix.stored;
    }

    /// Fails unless these matrices run in one format.
    pub fn check_alike<'i>(&self, ids: impl Iterator<Item = &'i MatrixId>) -> Result<()> {
        let matrices: Vec<&Matrix> = ids.map(|id| &self.matrices[id.0]).collect();
        match matrices.iter().find(|matrix| matrix.format != matrices[0].format) {
            Some(odd) => Err(error!(Model, "the tensors `{}` and `{}` differ in type", matrices[0].name, odd.name)
                .with_hint("get the model's original weights, or a GGUF file")),
            None => Ok(()),
        }
    }

    fn weight(&mut self, name: &str, shape: [usize; 2], rows: Rows) -> Result<MatrixId> {
        let (stored, format) = self.take(name)?;
        check_shape(name, stored, &shape)?;
        Ok(self.add(self.describe(name.into(), stored, format, shape, rows)))
    }

    fn describe(&self, name: String, stored: &Stored, format: Format, shape: [usize; 2], rows: Rows) -> Matrix {
        let [stored_rows, inputs] = shape;
        Matrix {
            name,
            storage: stored.storage.clone(),
            stored: format,
            format: self.running_format(format),
            inputs,
            outputs: rows.outputs(stored_rows),
            order: rows.order(),
        }
    }

    fn add(&mut self, matrix: Matrix) -> MatrixId {
        self.matrices.push(matrix);
        MatrixId(self.matrices.len() - 1)
    }

    fn running_format(&self, stored: Format) -> Format {
        match self.quantize.filter(|_| stored.is_float()) {
            None => stored,
            // Four bits cost the most accuracy in the embeddings and the output.
            Some(_) if self.layer.is_none() => Format::Q8_0,
            Some(format) => format,
        }
    }
}

/// GGUF leaves out any leading sizes of 1.
fn check_shape(name: &str, stored: &Stored, expected: &[usize]) -> Result<()> {
    let significant = |shape: &[usize]| Vec::from_iter(shape.iter().copied().skip_while(|&size| size == 1));
    ensure!(significant(&stored.shape) == significant(expected), wrong_shape(name, stored, expected));
    Ok(())
}

fn wrong_shape(name: &str, stored: &Stored, expected: &[usize]) -> Error {
    error!(Model, "the tensor `{name}` has the shape {:?}, but the configuration needs {expected:?}", stored.shape)
        .with_hint("get the model again")
}
