//! Loads a model onto a device, and works out its fingerprint and the memory that is left for K/V.

use super::choices::{Device, Dtype, Quant};
use super::options::Options;
use crate::backend::candle::{Candle, DeviceWeights, Target};
use crate::backend::cpu::{Cpu, PackFile, PackedWeights, SharedPool};
use crate::backend::{ARITHMETIC_VERSION, Format, InstructionSet, Layout, Matrix};
use crate::engine::Sampling;
use crate::error::{Error, Result, Setting};
use crate::files::Hashes;
use crate::model::catalog::Source;
use crate::model::hub::Hub;
use crate::model::reference::Reference;
use crate::model::{Checkpoint, Decoder, Loaded, TextParts, Weights};
use crate::step::{Runner, SlotSizes, Token};
use crate::text::{Template, Thinking, Tokenizer};
use bytesize::ByteSize;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Model {
    /// A name that finds this model from any folder.
    pub name: String,
    path: PathBuf,
    weights: Arc<Weights>,
    layout: Arc<Layout>,
    placed: Placed,
    /// The memory that the weights leave: the machine's, and the device's if it has its own.
    spare_bytes: (u64, Option<u64>),
    pub fingerprint: blake3::Hash,
    pub tokenizer: Tokenizer,
    pub template: Template,
    pub thinking: Option<Thinking>,
    /// What text that isn't a chat begins with.
    pub first_token: Option<Token>,
    pub end_tokens: Arc<[Token]>,
    pub sampling: Sampling,
}

enum Placed {
    Cpu(Arc<PackedWeights>),
    Candle(Arc<DeviceWeights>),
}

pub struct PageMemory {
    pub budget_bytes: u64,
    pub limit_bytes: u64,
    /// The budget of RAM as a second tier, where the first is a device.
    pub ram_below_bytes: Option<u64>,
}

impl Model {
    pub fn load(options: &Options) -> Result<Self> {
        let target = target(options.device)?;
        ensure!(
            target.is_some() || options.dtype.is_none(),
            Error::invalid(Setting::Dtype, "is for GPUs and candle-cpu").with_hint("leave it out")
        );
        instruction_set(options)?;
        let source = Source::parse(&options.model)?;
        let path = Hub { offline: options.offline, observer: options.observer.clone() }.fetch(&source)?;
        let checkpoint = Checkpoint::open(&path)?;
        let quantize = match options.quant {
            Quant::None => None,
            Quant::Q8_0 => Some(Format::Q8_0),
            Quant::Q4_0 => Some(Format::Q4_0),
        };
        let Loaded { weights, matrices, layout } = Loaded::read(&checkpoint, quantize)?;

        let (memory_bytes, weight_bytes) =
            (crate::platform::memory_bytes(), matrices.iter().map(Matrix::bytes).sum::<u64>());
        let room_bytes = target.as_ref().and_then(Target::free_bytes).unwrap_or(memory_bytes);
        ensure!(
            weight_bytes < room_bytes,
            error!(
                Memory,
                "the weights need {}, but there is only {} of memory",
                ByteSize(weight_bytes),
                ByteSize(room_bytes)
            )
            .with_hint(phrase!["choose a smaller model, or ", Setting::Quant, " q4_0"])
            .about(Setting::Model)
        );

        // Reading the tokenizer takes as long as everything else in a second start.
        let (parts, placed) = std::thread::scope(|scope| {
            let parts = scope.spawn(|| checkpoint.text_parts());
            let placed = place(&checkpoint, &matrices, &layout, target, options);
            (
                parts.join().unwrap_or_else(|_| {
                    Err(error!(Model, "the model's tokenizer is damaged").with_hint("get the model again"))
                }),
                placed,
            )
        });
        let (parts, (placed, fingerprint)) = (parts?, placed?);
        let device_bytes = if let Placed::Candle(weights) = &placed { weights.target.free_bytes() } else { None };

        let sampling = recommended_sampling(&parts)?;
        let template = parts.template.as_deref();
        let thinking = template.and_then(Thinking::of_template);
        let visible: Vec<&str> = thinking.iter().flat_map(|markers| [markers.open, markers.close]).collect();
        let tokenizer = Tokenizer::new(parts.tokenizer, template.unwrap_or_default(), &visible);
        Ok(Self {
            name: if matches!(source, Source::Local(_)) { path.display().to_string() } else { options.model.clone() },
            path,
            weights: weights.into(),
            layout: layout.into(),
            placed,
            spare_bytes: (
                memory_bytes - if device_bytes.is_some() { 0 } else { weight_bytes.min(memory_bytes) },
                device_bytes,
            ),
            fingerprint,
            first_token: tokenizer.id(&parts.bos_token).filter(|_| parts.starts_with_bos),
            template: Template::new(template, parts.bos_token, parts.eos_token),
            tokenizer,
            thinking,
            end_tokens: parts.end_tokens.into(),
            sampling,
        })
    }

    pub fn runner(&self, options: &Options) -> Result<Box<dyn Runner>> {
        let (weights, layout) = (self.weights.clone(), self.layout.clone());
        Ok(match &self.placed {
            Placed::Cpu(packed) => {
                let backend = Cpu::new(
                    packed.clone(),
                    layout.clone(),
                    instruction_set(options)?,
                    SharedPool::new().with_threads(options.thread_count()),
                );
                Box::new(Decoder { backend, weights, layout })
            }
            Placed::Candle(placed) => {
                Box::new(Decoder { backend: Candle::new(placed.clone(), layout.clone()), weights, layout })
            }
        })
    }

    /// Stock candle-transformers on the same checkpoint and device.
    pub fn reference(&self) -> Result<Reference> {
        let target = if let Placed::Candle(weights) = &self.placed { weights.target.clone() } else { Target::cpu() };
        Reference::load(&Checkpoint::open(&self.path)?, target.device)
    }

    pub fn context(&self) -> usize {
        self.weights.spec.context
    }

    pub fn vocabulary(&self) -> usize {
        self.weights.spec.vocabulary
    }

    pub fn sizes(&self) -> SlotSizes {
        self.layout.sizes()
    }

    pub fn is_on_device(&self) -> bool {
        matches!(self.placed, Placed::Candle(_))
    }

    /// The bytes of weights that each step reads, on the CPU.
    pub fn streamed_bytes(&self) -> Option<u64> {
        let Placed::Cpu(packed) = &self.placed else { return None };
        Some(
            packed.bytes()
                - self.weights.lookup_tables().map(|table| packed.get(table).bytes.len() as u64).sum::<u64>(),
        )
    }

    pub fn device_name(&self, options: &Options) -> String {
        match &self.placed {
            Placed::Cpu(_) => {
                let threads = options.thread_count();
                format!(
                    "cpu ({}, {threads} thread{})",
                    instruction_set(options).map_or("", InstructionSet::name),
                    if threads == 1 { "" } else { "s" }
                )
            }
            Placed::Candle(weights) => weights.target.name.clone(),
        }
    }

    pub fn memory_for_pages(&self, options: &Options) -> PageMemory {
        let (ram_bytes, device_bytes) = self.spare_bytes;
        let ram_budget = options.cache_bytes.unwrap_or((ram_bytes / 4).min(4 << 30));
        // The rest is for activations and other programs.
        let limit_bytes = options.kv_limit_bytes.unwrap_or(device_bytes.unwrap_or(ram_bytes) / 4 * 3);
        if !self.is_on_device() {
            return PageMemory { budget_bytes: ram_budget, limit_bytes, ram_below_bytes: None };
        }
        let device_budget = device_bytes.map_or(ram_budget / 2, |bytes| if ram_budget == 0 { 0 } else { bytes / 2 });
        PageMemory {
            budget_bytes: options.device_cache_bytes.unwrap_or(device_budget),
            limit_bytes,
            ram_below_bytes: Some(ram_budget),
        }
    }
}

/// The candle device to use, or none for our own kernels.
fn target(device: Device) -> Result<Option<Target>> {
    Ok(match device {
        Device::Auto => Target::cuda(0).or_else(|_| Target::metal()).ok(),
        Device::Cpu => None,
        Device::Cuda(number) => Some(Target::cuda(number)?),
        Device::Metal => Some(Target::metal()?),
        Device::CandleCpu => Some(Target::cpu()),
    })
}

fn instruction_set(options: &Options) -> Result<InstructionSet> {
    let sets = InstructionSet::available();
    let found =
        sets.iter().find(|set| options.kernels.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(set.name())));
    found.copied().ok_or_else(|| {
        let names: Vec<&str> = sets.iter().map(|set| set.name()).collect();
        error!(Setting, "this processor has no `{}` kernels", options.kernels.as_deref().unwrap_or_default())
            .with_hint(phrase!["set ", Setting::Kernels, " to ", names.join(" or "), ", or unset it"])
            .about(Setting::Kernels)
    })
}

/// Puts the weights where they run, and gives the fingerprint of everything that K/V depends on.
fn place(
    checkpoint: &Checkpoint,
    matrices: &[Matrix],
    layout: &Layout,
    target: Option<Target>,
    options: &Options,
) -> Result<(Placed, blake3::Hash)> {
    let hashes = options.home.as_ref().map_or(Hashes { folder: None }, |home| home.hashes());
    let format = if checkpoint.gguf.is_some() { "gguf".into() } else { options.quant.to_string() };
    let shapes: Vec<_> = matrices.iter().map(|matrix| (matrix.format, matrix.outputs, matrix.offset)).collect();
    let identity = blake3::keyed_hash(checkpoint.identity(&hashes)?.as_bytes(), format!("{shapes:?}").as_bytes());
    let (placed, arithmetic) = match target {
        Some(target) => {
            let float = options.dtype.map(|dtype| match dtype {
                Dtype::Bf16 => Format::BF16,
                Dtype::F16 => Format::F16,
                Dtype::F32 => Format::F32,
            });
            let weights = DeviceWeights::load(matrices, layout, target, float, &options.observer)?;
            let arithmetic = weights.arithmetic();
            (Placed::Candle(weights.into()), arithmetic)
        }
        None => {
            options.home.iter().for_each(|home| home.remove_abandoned_packs());
            let file = options.home.as_ref().map(|home| PackFile {
                path: home.packed_weights(&checkpoint.path, &format),
                identity,
                hashes,
            });
            (
                Placed::Cpu(
                    PackedWeights::load(
                        matrices,
                        file.as_ref(),
                        &SharedPool::new().with_threads(options.thread_count()),
                        &options.observer,
                    )?
                    .into(),
                ),
                "cpu".into(),
            )
        }
    };
    Ok((placed, blake3::keyed_hash(identity.as_bytes(), format!("{ARITHMETIC_VERSION} {arithmetic}").as_bytes())))
}

fn recommended_sampling(parts: &TextParts) -> Result<Sampling> {
    let (given, usual) = (&parts.generation, Sampling::default());
    let greedy = given.get::<bool>("do_sample")? == Some(false);
    let sampling = Sampling {
        temperature: if greedy { 0.0 } else { given.get("temperature")?.unwrap_or(usual.temperature) },
        top_k: given.get::<i64>("top_k")?.map_or(usual.top_k, |count| count.max(0) as usize),
        top_p: given.get("top_p")?.unwrap_or(usual.top_p),
        min_p: given.get("min_p")?.unwrap_or(usual.min_p),
        repeat_penalty: given.get("repetition_penalty")?.unwrap_or(usual.repeat_penalty),
    };
    sampling
        .validate()
        .map(|()| sampling)
        .map_err(|cause| cause.with_kind(crate::ErrorKind::Model).within("in the model's generation settings, "))
}
