//! A model's weights on a candle device. Quantized matrices stay quantized.

use super::Target;
use crate::backend::{Format, Layout, Matrix, MatrixId};
use crate::error::{Result, Setting};
use crate::notice::Observer;
use candle_core::quantized::{GgmlDType, QMatMul, ggml_file};
use candle_core::{DType, Module, Tensor};

pub struct DeviceWeights {
    pub target: Target,
    /// The type of activations, and of weights that aren't quantized.
    pub dtype: DType,
    matrices: Vec<QMatMul>,
    pub(super) vectors: Vec<Tensor>,
    /// The vectors again in F32, which recurrent layers use.
    pub(super) wide_vectors: Vec<Tensor>,
}

impl DeviceWeights {
    /// Without a `float` format to run in, a GPU takes the checkpoint's own. Quantized products need F32.
    pub fn load(
        matrices: &[Matrix],
        layout: &Layout,
        target: Target,
        float: Option<Format>,
        observer: &Observer,
    ) -> Result<Self> {
        let quantized = matrices.iter().any(|matrix| !matrix.format.is_float());
        ensure!(
            !quantized || float.is_none_or(|format| format == Format::F32),
            error!(Setting, "quantized weights run with F32 activations")
                .with_hint(phrase!["leave out ", Setting::Dtype, ", or add ", Setting::Quant, " none"])
                .about(Setting::Dtype)
        );
        let dtype = float_dtype(float.unwrap_or(if quantized || target.device.is_cpu() {
            Format::F32
        } else {
            matrices[0].format
        }));
        let (total, mut done) = (matrices.iter().map(Matrix::bytes).sum(), 0);
        let upload = |matrix: &Matrix| {
            done += matrix.bytes();
            observer.progress("loading weights", done, total);
            upload(matrix, dtype, &target)
        };
        let matrices = matrices.iter().map(upload).collect::<Result<_>>()?;
        let wide_vectors = layout.vectors.iter().map(|values| Tensor::new(&values[..], &target.device));
        let wide_vectors = wide_vectors.collect::<Result<Vec<_>, _>>()?;
        let vectors = wide_vectors.iter().map(|vector| vector.to_dtype(dtype)).collect::<Result<_, _>>()?;
        Ok(Self { target, dtype, matrices, vectors, wide_vectors })
    }

    /// Names whatever decides this device's bits. Candle's kernels may change from one release of ours to the next.
    pub fn arithmetic(&self) -> String {
        format!(
            "{} {} {:?} {:?} {}",
            self.target.name,
            std::env::consts::ARCH,
            self.target.tiling,
            self.dtype,
            env!("CARGO_PKG_VERSION")
        )
    }

    pub(super) fn multiply(&self, matrix: MatrixId, tile: &Tensor) -> Result<Tensor> {
        let matrix = &self.matrices[matrix.0];
        // Candle multiplies BF16 only on GPUs, which also sum in F32 and then round.
        if let (QMatMul::Tensor(weights), true, DType::BF16) = (matrix, self.target.device.is_cpu(), self.dtype) {
            return Ok(tile.to_dtype(DType::F32)?.matmul(&weights.to_dtype(DType::F32)?.t()?)?.to_dtype(self.dtype)?);
        }
        Ok(matrix.forward(tile)?)
    }

    pub(super) fn look_up(&self, table: MatrixId, tokens: &Tensor) -> Result<Tensor> {
        Ok(self.matrices[table.0].embedding(tokens)?.to_dtype(self.dtype)?)
    }
}

fn float_dtype(format: Format) -> DType {
    match format {
        Format::F16 => DType::F16,
        Format::BF16 => DType::BF16,
        _ => DType::F32,
    }
}

fn upload(matrix: &Matrix, dtype: DType, target: &Target) -> Result<QMatMul> {
    let (shape, rows) = (vec![matrix.outputs, matrix.inputs], (0..matrix.outputs).map(|output| matrix.row(output)));
    // Candle has no padded blocks.
    let format = if matrix.inputs.is_multiple_of(matrix.format.unit_weights()) { matrix.format } else { matrix.stored };
    let row_bytes = format.row_bytes(matrix.inputs);
    let (mut bytes, mut values) = (vec![0; matrix.outputs * row_bytes], vec![0.0; matrix.inputs]);
    for (row, out) in rows.zip(bytes.chunks_exact_mut(row_bytes)) {
        if format == matrix.stored {
            out.copy_from_slice(row);
        } else {
            matrix.stored.widen(row, &mut values);
            format.quantize(&values, out);
        }
    }
    let quantized = match format {
        Format::Q8_0 => GgmlDType::Q8_0,
        Format::Q4_0 => GgmlDType::Q4_0,
        Format::Q5_0 => GgmlDType::Q5_0,
        Format::Q4_K => GgmlDType::Q4K,
        Format::Q5_K => GgmlDType::Q5K,
        Format::Q6_K => GgmlDType::Q6K,
        Format::F32 | Format::F16 | Format::BF16 => {
            let tensor = Tensor::from_raw_buffer(&bytes, float_dtype(format), &shape, &target.device)?;
            return Ok(QMatMul::Tensor(tensor.to_dtype(dtype)?));
        }
    };
    Ok(QMatMul::QTensor(ggml_file::qtensor_from_ggml(quantized, &bytes, shape, &target.device)?.into()))
}
