//! A model's weights on a candle device. Quantized matrices stay quantized.

use super::Target;
use crate::backend::{Format, Layout, Matrix, MatrixId, not_finite};
use crate::error::{Result, Setting};
use crate::notice::Observer;
use crate::platform;
use candle_core::quantized::{GgmlDType, QMatMul, ggml_file};
use candle_core::{DType, Module, Tensor};

pub struct DeviceWeights {
    pub target: Target,
    /// The type of activations, and of weights that aren't quantized.
    pub dtype: DType,
    matrices: Vec<QMatMul>,
    pub(super) vectors: Vec<Tensor>,
    /// The vectors again in F32, which recurrent layers and attention use.
    pub(super) wide_vectors: Vec<Tensor>,
}

impl DeviceWeights {
    /// `float` is the format to run in, if the user chose one.
    pub fn load(
        matrices: &[Matrix],
        layout: &Layout,
        target: Target,
        float: Option<Format>,
        observer: &Observer,
    ) -> Result<Self> {
        let dtype = activation_dtype(matrices, &target, float)?;
        let total_bytes = matrices.iter().map(Matrix::bytes).sum();
        let mut done_bytes = 0;
        let mut uploaded = Vec::new();
        for matrix in matrices {
            done_bytes += matrix.bytes();
            observer.progress("loading weights", done_bytes, total_bytes);
            uploaded.push(upload(matrix, dtype, &target)?);
        }

        let mut vectors = Vec::new();
        let mut wide_vectors = Vec::new();
        for values in &layout.vectors {
            let wide = Tensor::new(&values[..], &target.device)?;
            vectors.push(wide.to_dtype(dtype)?);
            wide_vectors.push(wide);
        }
        Ok(Self { target, dtype, matrices: uploaded, vectors, wide_vectors })
    }

    /// The room that a matrix takes on a device.
    pub fn bytes_of(matrix: &Matrix) -> u64 {
        (matrix.outputs * format_on_device(matrix.format).row_bytes(matrix.inputs)) as u64
    }

    /// Names whatever decides this device's bits. Candle's kernels may change from one release of ours to the next.
    pub fn arithmetic(&self) -> String {
        let Target { name, tiling, device } = &self.target;
        let processor = if device.is_cpu() { processor_kernels() } else { String::new() };
        format!(
            "{name}{processor} {} {tiling:?} {:?} {}",
            std::env::consts::ARCH,
            self.dtype,
            env!("CARGO_PKG_VERSION")
        )
    }

    pub(super) fn multiply(&self, matrix: MatrixId, tile: &Tensor) -> Result<Tensor> {
        let matrix = &self.matrices[matrix.0];
        // Candle multiplies BF16 only on GPUs, which also sum in F32 and then round.
        if let QMatMul::Tensor(weights) = matrix
            && self.dtype == DType::BF16
            && self.target.device.is_cpu()
        {
            let weights = weights.to_dtype(DType::F32)?;
            let product = tile.to_dtype(DType::F32)?.matmul(&weights.t()?)?;
            return Ok(product.to_dtype(self.dtype)?);
        }
        Ok(matrix.forward(tile)?)
    }

    pub(super) fn look_up(&self, table: MatrixId, tokens: &Tensor) -> Result<Tensor> {
        Ok(self.matrices[table.0].embedding(tokens)?.to_dtype(self.dtype)?)
    }
}

/// Quantized products take F32 rows, which all but Metal then round to eight bits. Otherwise a GPU takes the
/// checkpoint's own format, unless one is asked for.
fn activation_dtype(matrices: &[Matrix], target: &Target, asked: Option<Format>) -> Result<DType> {
    let quantized = matrices.iter().any(|matrix| !matrix.format.is_float());
    ensure!(
        !quantized || asked.is_none_or(|format| format == Format::F32),
        error!(Setting, "quantized weights take their activations in F32")
            .with_hint(phrase!["leave out ", Setting::Dtype, ", or add ", Setting::Quant, " none"])
            .about(Setting::Dtype)
    );
    let usual = if quantized || target.device.is_cpu() { Format::F32 } else { matrices[0].format };
    Ok(float_dtype(asked.unwrap_or(usual)))
}

fn float_dtype(format: Format) -> DType {
    match format {
        Format::F16 => DType::F16,
        Format::BF16 => DType::BF16,
        _ => DType::F32,
    }
}

/// Candle has no format whose levels are uneven. Q8_0 holds the same levels, in twice the room.
fn format_on_device(format: Format) -> Format {
    if format.levels().is_some() { Format::Q8_0 } else { format }
}

fn upload(matrix: &Matrix, dtype: DType, target: &Target) -> Result<QMatMul> {
    // Candle has no padded blocks.
    let has_whole_blocks = matrix.inputs.is_multiple_of(matrix.format.unit_weights());
    let format = if has_whole_blocks { format_on_device(matrix.format) } else { matrix.stored };
    let bytes = rows_in(format, matrix)?;
    let shape = vec![matrix.outputs, matrix.inputs];
    let quantized = match format {
        Format::Q8_0 => GgmlDType::Q8_0,
        Format::Q4_0 => GgmlDType::Q4_0,
        Format::Q4_1 => GgmlDType::Q4_1,
        Format::Q5_0 => GgmlDType::Q5_0,
        Format::Q5_1 => GgmlDType::Q5_1,
        Format::Q2_K => GgmlDType::Q2K,
        Format::Q3_K => GgmlDType::Q3K,
        Format::Q4_K => GgmlDType::Q4K,
        Format::Q5_K => GgmlDType::Q5K,
        Format::Q6_K => GgmlDType::Q6K,
        Format::IQ4_NL | Format::IQ4_XS | Format::MXFP4 => unreachable!("formats with levels are uploaded as Q8_0"),
        Format::F32 | Format::F16 | Format::BF16 => {
            let tensor = Tensor::from_raw_buffer(&bytes, float_dtype(format), &shape, &target.device)?;
            return Ok(QMatMul::Tensor(tensor.to_dtype(dtype)?));
        }
    };
    let tensor = ggml_file::qtensor_from_ggml(quantized, &bytes, shape, &target.device)?;
    Ok(QMatMul::QTensor(tensor.into()))
}

/// The matrix's rows in the order of its outputs, quantized if `format` isn't the stored one.
fn rows_in(format: Format, matrix: &Matrix) -> Result<Vec<u8>> {
    let row_bytes = format.row_bytes(matrix.inputs);
    let mut bytes = vec![0; matrix.outputs * row_bytes];
    let mut values = vec![0.0; matrix.inputs];
    for (output, out) in bytes.chunks_exact_mut(row_bytes).enumerate() {
        let row = &*matrix.row(output);
        ensure!(matrix.stored.is_finite(row, matrix.format), not_finite(&matrix.name));
        if format == matrix.stored {
            out.copy_from_slice(row);
        } else if matrix.stored.levels().is_some() {
            matrix.stored.to_q8_0(row, out);
        } else {
            matrix.stored.widen(row, &mut values);
            format.quantize(&values, out);
        }
    }
    Ok(bytes)
}

/// What candle chooses its CPU kernels by. They round activations in different blocks, and so give different bits.
fn processor_kernels() -> String {
    let overrides = ["MISTRALRS_FORCE_AVX2", "MISTRALRS_FORCE_AVXVNNI"].map(std::env::var_os);
    format!(" {} {:?} {overrides:?}", platform::processor_name(), platform::processor_features())
}
