//! Builds the tokenizer that a GGUF file describes: byte-level BPE, or SentencePiece with byte fallback.

use super::Header;
use super::pipeline::Pipeline;
use crate::error::Result;
use crate::model::config::Config;
use crate::model::text_parts::{TemplateText, TextParts};
use std::collections::BTreeMap;
use std::path::Path;
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::{AddedToken, Tokenizer};

// The types of token that text is searched for before it is split.
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// Special tokens, as GGUF and as templates name them.
const ROLES: [(&str, &str); 7] = [
    ("bos", "bos_token"),
    ("eos", "eos_token"),
    ("eot", "eot_token"),
    ("unknown", "unk_token"),
    ("padding", "pad_token"),
    ("seperator", "sep_token"),
    ("mask", "mask_token"),
];

/// A file stores one end token, but these end a reply in any family that has them.
const REPLY_ENDS: [&str; 9] = [
    "<|return|>",
    "<|call|>",
    "<|im_end|>",
    "<|endoftext|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<end_of_turn>",
    "<turn|>",
];

/// Where other markers swallow the white space after them, these don't.
const NEVER_SWALLOW: [&str; 3] = ["<unk>", "<s>", "<|endoftext|>"];

/// Sampling settings, as GGUF and as generation_config.json name them.
const SAMPLING: [(&str, &str); 5] = [
    ("temp", "temperature"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
    ("min_p", "min_p"),
    ("penalty_repeat", "repetition_penalty"),
];

/// A token's splits cost the square of its length, so longer ones get no merges.
const LONGEST_MERGED_BYTES: usize = 256;

pub fn text_parts(header: &Header, path: &Path) -> Result<TextParts> {
    let settings = &header.settings;
    let tokens = strings(header, "tokens");
    ensure!(!tokens.is_empty(), error!(Model, "the file has no tokenizer").with_hint("get one that does"));
    let vocabulary: Vocab = tokens.iter().zip(0..).map(|(&token, id)| (token.into(), id)).collect();

    let model: String = settings.need("tokenizer.ggml.model")?;
    let pipeline = match model.as_str() {
        "gpt2" => Pipeline::byte_level(settings)?,
        "llama" if settings.need::<String>("general.architecture")? == "phi3" => Pipeline::phi3(settings)?,
        "gemma4" | "llama" => Pipeline::sentence_piece(settings)?,
        _ => return Err(settings.unsupported("tokenizer.ggml.model")),
    };
    let merges = match model.as_str() {
        "llama" => merges_from_scores(header, &tokens, &vocabulary),
        _ => strings(header, "merges").into_iter().filter_map(split_merge).collect(),
    };
    let tokenizer = assemble(&pipeline, vocabulary, merges, added_tokens(header, &tokens, &pipeline))
        .map_err(|cause| error!(Model, "the file's tokenizer isn't valid ({cause})").with_hint("get the file again"))?;

    let id_of = |name: &str| -> Result<Option<u32>> {
        let id: Option<u32> = settings.get(&format!("tokenizer.ggml.{name}_token_id"))?;
        Ok(id.filter(|&id| (id as usize) < tokens.len()))
    };
    // Templates in GGUF files count on these two being defined.
    let mut special_tokens = BTreeMap::from(["bos_token", "eos_token"].map(|role| (role.into(), String::new())));
    for (name, role) in ROLES {
        special_tokens.extend(id_of(name)?.map(|id| (role.into(), tokens[id as usize].into())));
    }
    let mut end_tokens: Vec<u32> = REPLY_ENDS.iter().filter_map(|token| tokenizer.token_to_id(token)).collect();
    for name in ["eos", "eot", "eom"] {
        end_tokens.extend(id_of(name)?);
    }
    Ok(TextParts {
        tokenizer,
        template: settings.get("tokenizer.chat_template")?.map(|source| TemplateText { source, path: path.into() }),
        special_tokens,
        starts_with_bos: settings.get("tokenizer.ggml.add_bos_token")?.unwrap_or(pipeline.usually_has_bos),
        end_tokens,
        generation: recommended_sampling(header),
    })
}

fn strings<'a>(header: &'a Header, list: &str) -> Vec<&'a str> {
    header.tokenizer_strings(list).iter().map(String::as_str).collect()
}

fn assemble(
    pipeline: &Pipeline,
    vocabulary: Vocab,
    merges: Merges,
    added: Vec<AddedToken>,
) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_bytes(pipeline.to_json())?;
    let model = BPE::builder()
        .vocab_and_merges(vocabulary, merges)
        .byte_fallback(pipeline.byte_fallback)
        .ignore_merges(pipeline.whole_words)
        .build()?;
    tokenizer.with_model(model);
    tokenizer.add_tokens(added)?;
    Ok(tokenizer)
}

fn added_tokens(header: &Header, tokens: &[&str], pipeline: &Pipeline) -> Vec<AddedToken> {
    let mut added = Vec::new();
    for (&token, &kind) in tokens.iter().zip(header.tokenizer_numbers("token_type")) {
        let special = match kind as i32 {
            UNKNOWN | CONTROL => true,
            USER_DEFINED => false,
            _ => continue,
        };
        let swallows_space = pipeline.markers_swallow_space && !NEVER_SWALLOW.contains(&token);
        added.push(AddedToken::from(token, special).normalized(false).rstrip(swallows_space));
    }
    added
}

/// A merge is its two tokens with a space between. The first may itself be a space.
fn split_merge(merge: &str) -> Option<(String, String)> {
    let (space, _) = merge.char_indices().skip(1).find(|&(_, c)| c == ' ')?;
    Some((merge[..space].into(), merge[space + 1..].into()))
}

/// SentencePiece joins the pair whose result scores highest, which is BPE with merges in that order.
fn merges_from_scores(header: &Header, tokens: &[&str], vocabulary: &Vocab) -> Merges {
    let scores = header.tokenizer_numbers("scores").iter().copied();
    let mut scored = Vec::new();
    for (token, score) in tokens.iter().zip(scores) {
        if token.len() > LONGEST_MERGED_BYTES {
            continue;
        }
        for (at, _) in token.char_indices().skip(1) {
            let (left, right) = token.split_at(at);
            if vocabulary.contains_key(left) && vocabulary.contains_key(right) {
                scored.push((score, left, right));
            }
        }
    }
    scored.sort_by(|(score, ..), (other, ..)| other.total_cmp(score));
    scored.into_iter().map(|(_, left, right)| (left.into(), right.into())).collect()
}

fn recommended_sampling(header: &Header) -> Config {
    let mut generation = Config::default();
    generation.set(
        "suppress_tokens",
        Vec::from_iter(header.tokenizer_numbers("suppress_tokens").iter().map(|&id| id as u32)),
    );
    for (from, to) in SAMPLING {
        if let Some(value) = header.settings.0.get(&format!("general.sampling.{from}")) {
            generation.set(to, value.clone());
        }
    }
    generation
}
