//! What a model's files say of it, without loading it.

use super::fetch::fetch;
use super::network;
use crate::backend::Matrix;
use crate::error::Result;
use crate::model::Checkpoint;
use crate::runtime::options::Options;
use crate::text::Thinking;
use std::path::PathBuf;

/// A model that retake can run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// A name that finds it from any folder.
    pub name: String,
    /// Its folder, or its first GGUF file.
    pub path: PathBuf,
    /// Its architecture, such as `llama`.
    pub family: &'static str,
    /// How many weights its matrices have.
    pub parameters: u64,
    /// The format of its largest share of those, such as `Q8_0`.
    pub format: String,
    /// What they take once loaded.
    pub weight_bytes: u64,
    /// The context that the options ask for, or its own limit if that is less.
    pub context: usize,
}

impl Description {
    pub(in crate::runtime) fn of(options: &Options) -> Result<Self> {
        let fetched = fetch(options)?;
        let loaded = network::read(&Checkpoint::open(&fetched.path)?, options)?;
        let parameters = |matrix: &Matrix| (matrix.inputs * matrix.outputs) as u64;
        let mut by_format = indexmap::IndexMap::<_, u64>::new();
        for matrix in &loaded.matrices {
            *by_format.entry(matrix.format).or_default() += parameters(matrix);
        }
        let commonest = by_format.iter().max_by_key(|&(_, count)| count);
        Ok(Self {
            name: fetched.name,
            path: fetched.path,
            family: loaded.weights.spec.family_name(),
            parameters: by_format.values().sum(),
            format: commonest.map(|(format, _)| format!("{format:?}")).unwrap_or_default(),
            weight_bytes: loaded.matrices.iter().map(Matrix::bytes).sum(),
            context: options.wanted_context().min(loaded.weights.spec.context),
        })
    }

    /// Whether it can reason before it answers. This reads its tokenizer, which takes up to a second.
    pub fn thinks(&self) -> Result<bool> {
        let template = Checkpoint::open(&self.path)?.text_parts()?.template;
        Ok(template.is_some_and(|template| Thinking::of_template(&template.source).is_some()))
    }
}
