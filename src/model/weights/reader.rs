//! Takes tensors from a checkpoint by name, checks their shapes and formats, and notices any that are left over.

use super::Linear;
use crate::backend::{Format, Layout, Matrix, MatrixId, VectorId};
use crate::error::{Error, Result};
use crate::model::checkpoint::Checkpoint;
use crate::model::contents::Stored;
use crate::model::spec::Spec;
use std::collections::HashSet;

/// A tensor's name in safetensors and in GGUF.
pub type Name = (&'static str, &'static str);

/// The stored row behind each output.
type Order<'a> = Option<&'a dyn Fn(usize) -> usize>;

pub struct Reader<'a> {
    checkpoint: &'a Checkpoint,
    quantize: Option<Format>,
    norm_offset: f32,
    /// The layer that names are relative to.
    pub layer: Option<usize>,
    pub layout: Layout,
    matrices: Vec<Matrix>,
    taken: HashSet<String>,
}

impl<'a> Reader<'a> {
    pub fn new(checkpoint: &'a Checkpoint, spec: &Spec, quantize: Option<Format>) -> Self {
        let safetensors = checkpoint.gguf.is_none();
        Self {
            checkpoint,
            quantize: quantize.filter(|_| safetensors),
            norm_offset: if safetensors { spec.family.norm_offset } else { 0.0 },
            layer: None,
            layout: Layout { ropes: spec.ropes.clone(), ..Layout::default() },
            matrices: Vec::new(),
            taken: ["lm_head.weight".to_owned()].into(),
        }
    }

    pub fn is_gguf(&self) -> bool {
        self.checkpoint.gguf.is_some()
    }

    /// A tensor that nothing asked for would have changed the result.
    pub fn finish(self) -> Result<(Vec<Matrix>, Layout)> {
        let unused =
            self.checkpoint.tensors.keys().find(|name| !self.taken.contains(*name) && !name.ends_with("inv_freq"));
        match unused {
            Some(name) => Err(error!(Model, "the checkpoint's tensor `{name}` has no place in its configuration")
                .with_hint("this variant isn't supported")),
            None => Ok((self.matrices, self.layout)),
        }
    }

    fn full_name(&self, name: Name, suffix: &str) -> String {
        match (self.layer, self.is_gguf()) {
            (None, false) => format!("{}{suffix}", name.0),
            (None, true) => format!("{}{suffix}", name.1),
            (Some(layer), false) => format!("layers.{layer}.{}{suffix}", name.0),
            (Some(layer), true) => format!("blk.{layer}.{}{suffix}", name.1),
        }
    }

    fn has(&self, name: Name, suffix: &str) -> bool {
        self.checkpoint.tensors.contains_key(&self.full_name(name, suffix))
    }

    fn take(&mut self, name: &str) -> Result<(&'a Stored, Format)> {
        let stored = self.checkpoint.tensors.get(name);
        let stored = stored.ok_or_else(|| {
            error!(Model, "the checkpoint lacks the tensor `{name}`").with_hint("get the model again")
        })?;
        self.taken.insert(name.into());
        Ok((stored, *stored.format.as_ref().map_err(|format| unsupported_type(name, format))?))
    }

    /// Lets a weight go unused.
    pub fn skip(&mut self, name: Name) {
        self.taken.extend([self.full_name(name, ".weight"), self.full_name(name, ".bias")]);
    }

    fn floats_named(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        let (stored, format) = self.take(name)?;
        if stored.shape.iter().product::<usize>() != len {
            return Err(wrong_shape(name, stored, &[len]));
        }
        stored.floats().ok_or_else(|| {
            error!(Model, "the tensor `{name}` is {format:?} but must be a float").with_hint("get another file")
        })
    }

    /// A tensor whose name has no further suffix.
    pub fn floats(&mut self, name: Name, len: usize) -> Result<Vec<f32>> {
        self.floats_named(&self.full_name(name, ""), len)
    }

    pub fn optional_floats(&mut self, name: Name, len: usize) -> Result<Option<Vec<f32>>> {
        self.has(name, "").then(|| self.floats(name, len)).transpose()
    }

    pub fn vector(&mut self, values: Vec<f32>) -> VectorId {
        self.layout.vectors.push(values);
        VectorId(self.layout.vectors.len() - 1)
    }

    pub fn norm(&mut self, name: Name, len: usize) -> Result<VectorId> {
        let values = self.floats_named(&self.full_name(name, ".weight"), len)?;
        Ok(self.vector(values.into_iter().map(|value| value + self.norm_offset).collect()))
    }

    pub fn norm_if(&mut self, wanted: bool, name: Name, len: usize) -> Result<Option<VectorId>> {
        wanted.then(|| self.norm(name, len)).transpose()
    }

    pub fn matrix(&mut self, name: Name, outputs: usize, inputs: usize) -> Result<MatrixId> {
        Ok(self.linear(name, outputs, inputs, None, false)?.weight)
    }

    pub fn linear(&mut self, name: Name, outputs: usize, inputs: usize, order: Order, bias: bool) -> Result<Linear> {
        self.rows(name, [outputs, inputs], outputs, order, bias)
    }

    /// Two matrices, which GGUF may store one after the other under the name `merged`.
    pub fn pair(&mut self, merged: &'static str, parts: [(Name, usize); 2], inputs: usize) -> Result<[MatrixId; 2]> {
        let [(first_name, first), (second_name, second)] = parts;
        if !self.has(("", merged), ".weight") {
            return Ok([self.matrix(first_name, first, inputs)?, self.matrix(second_name, second, inputs)?]);
        }
        let mut part = |start: usize, outputs| {
            self.rows(("", merged), [first + second, inputs], outputs, Some(&|row| start + row), false)
        };
        Ok([part(0, first)?.weight, part(first, second)?.weight])
    }

    /// `outputs` rows of a matrix of the given shape.
    pub fn rows(&mut self, name: Name, shape: [usize; 2], outputs: usize, order: Order, bias: bool) -> Result<Linear> {
        let weight_name = self.full_name(name, ".weight");
        let (stored, format) = self.take(&weight_name)?;
        if stored.shape != shape {
            return Err(wrong_shape(&weight_name, stored, &shape));
        }
        // Four bits cost the most accuracy in the embeddings and the output.
        let quantize = self.quantize.map(|format| if self.layer.is_none() { Format::Q8_0 } else { format });
        self.matrices.push(Matrix {
            file: stored.file.clone(),
            offset: stored.offset,
            stored: format,
            format: quantize.unwrap_or(format),
            inputs: shape[1],
            outputs,
            order: order.map(|order| (0..outputs).map(|row| order(row) as u32).collect()),
        });
        let mut linear = Linear { weight: MatrixId(self.matrices.len() - 1), bias: None };
        // GGUF has no setting for biases.
        if bias || (self.is_gguf() && self.has(name, ".bias")) {
            let values = self.floats_named(&self.full_name(name, ".bias"), shape[0])?;
            linear.bias =
                Some(self.vector((0..outputs).map(|row| values[order.map_or(row, |order| order(row))]).collect()));
        }
        Ok(linear)
    }
}

fn unsupported_type(name: &str, format: &str) -> Error {
    crate::model::contents::unsupported_type(&format!("the tensor `{name}`"), format)
}

fn wrong_shape(name: &str, stored: &Stored, expected: &[usize]) -> Error {
    error!(Model, "the tensor `{name}` has the shape {:?}, but the configuration needs {expected:?}", stored.shape)
        .with_hint("get the model again")
}
