//! GGUF files that are made from a fixture while a test runs.

use crate::support::*;
use candle_core::quantized::{GgmlDType, QTensor, gguf_file};
use candle_core::{Device, Tensor};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use tempfile::NamedTempFile;

pub struct Gguf {
    metadata: BTreeMap<String, gguf_file::Value>,
    pub tensors: BTreeMap<String, QTensor>,
}

impl Gguf {
    pub fn read(name: &str) -> Self {
        let mut file = File::open(model(name)).unwrap();
        let content = gguf_file::Content::read(&mut file).unwrap();
        let read = |name: &String| (name.clone(), content.tensor(&mut file, name, &Device::Cpu).unwrap());
        let tensors = content.tensor_infos.keys().map(read).collect();
        Self { metadata: content.metadata.into_iter().collect(), tensors }
    }

    /// The same weights, all in F32. No back end rounds the activations of such a model.
    pub fn widened(mut self) -> Self {
        for tensor in self.tensors.values_mut() {
            *tensor = widen(tensor);
        }
        self
    }

    pub fn with(mut self, name: &str, tensor: QTensor) -> Self {
        self.tensors.insert(name.into(), tensor);
        self
    }

    pub fn without_key(mut self, key: &str) -> Self {
        self.metadata.remove(key).unwrap();
        self
    }

    /// Writes `NAME-00001-of-00003.gguf` and so on. The first has no tensors, as large models' often haven't.
    pub fn save_in_three_parts(self, stem: &Path) {
        let total = self.tensors.len();
        let mut parts = [self.metadata, BTreeMap::new(), BTreeMap::new()]
            .map(|metadata| Self { metadata, tensors: BTreeMap::new() });
        for (index, (name, tensor)) in self.tensors.into_iter().enumerate() {
            parts[1 + index % 2].tensors.insert(name, tensor);
        }
        for (mut part, number) in parts.into_iter().zip(0..) {
            part.metadata.insert("split.no".into(), gguf_file::Value::U16(number));
            part.metadata.insert("split.count".into(), gguf_file::Value::U16(3));
            part.metadata.insert("split.tensors.count".into(), gguf_file::Value::I32(total as i32));
            std::fs::copy(part.save().path(), format!("{}-{:05}-of-00003.gguf", stem.display(), number + 1)).unwrap();
        }
    }

    pub fn with_number(mut self, key: &str, number: f32) -> Self {
        self.metadata.insert(key.into(), gguf_file::Value::F32(number));
        self
    }

    pub fn with_text(mut self, key: &str, text: &str) -> Self {
        self.metadata.insert(key.into(), gguf_file::Value::String(text.into()));
        self
    }

    pub fn save(&self) -> SavedGguf {
        let mut file = NamedTempFile::with_suffix(".gguf").unwrap();
        let metadata: Vec<_> = self.metadata.iter().map(|(key, value)| (key.as_str(), value)).collect();
        let tensors: Vec<_> = self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        gguf_file::write(&mut file, &metadata, &tensors).unwrap();
        SavedGguf(file)
    }
}

/// Dropping this removes the file.
pub struct SavedGguf(NamedTempFile);

impl SavedGguf {
    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

/// Candle does the reading, so that no expected value passes through our own unpacking.
pub fn widen(tensor: &QTensor) -> QTensor {
    QTensor::quantize(&tensor.dequantize(&Device::Cpu).unwrap(), GgmlDType::F32).unwrap()
}

pub fn floats(values: Vec<f32>, shape: &[usize]) -> QTensor {
    QTensor::quantize(&Tensor::from_vec(values, shape, &Device::Cpu).unwrap(), GgmlDType::F32).unwrap()
}
