//! Builds the tokenizer that a GGUF file describes: byte-level BPE, or SentencePiece with byte fallback.

use super::Header;
use crate::error::Result;
use crate::model::config::Config;
use crate::model::text_parts::TextParts;
use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::{AddedToken, Tokenizer};

const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// A file stores one end token, but these end a turn in any family that has them.
const TURN_ENDS: [&str; 7] =
    ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<end_of_turn>", "<turn|>"];

pub fn text_parts(header: &Header) -> Result<TextParts> {
    let settings = &header.settings;
    let list = |name: &str| header.lists.get(&format!("tokenizer.ggml.{name}")).map_or(&[][..], Vec::as_slice);
    let tokens: Vec<&String> = list("tokens").iter().filter_map(|token| token.to_string().ok()).collect();
    ensure!(!tokens.is_empty(), error!(Model, "the file has no tokenizer").with_hint("get one that does"));
    let named = |name: &str| -> Result<Option<(u32, String)>> {
        let id: Option<u32> = settings.get(&format!("tokenizer.ggml.{name}_token_id"))?;
        Ok(id.and_then(|id| Some((id, (*tokens.get(id as usize)?).clone()))))
    };
    let vocabulary: Vocab = tokens.iter().zip(0..).map(|(&token, id)| (token.clone(), id)).collect();

    let model: String = settings.need("tokenizer.ggml.model")?;
    let listed = list("merges").iter().filter_map(|merge| merge.to_string().ok().and_then(|merge| split_merge(merge)));
    let (pipeline, whole_words, merges) = match model.as_str() {
        "gpt2" => byte_level(settings).map(|(pipeline, whole_words)| (pipeline, whole_words, listed.collect()))?,
        "gemma4" => (sentence_piece(settings)?, false, listed.collect()),
        "llama" => {
            let scores: Vec<f32> = list("scores").iter().filter_map(|score| score.to_f32().ok()).collect();
            (sentence_piece(settings)?, false, merges_from_scores(&tokens, &scores, &vocabulary))
        }
        _ => return Err(settings.unsupported("tokenizer.ggml.model")),
    };
    let invalid = |cause| error!(Model, "the file's tokenizer isn't valid ({cause})").with_hint("get the file again");
    let bpe =
        BPE::builder().vocab_and_merges(vocabulary, merges).byte_fallback(model != "gpt2").ignore_merges(whole_words);
    let mut tokenizer = Tokenizer::from_bytes(pipeline.to_string()).map_err(invalid)?;
    tokenizer.with_model(bpe.build().map_err(invalid)?);
    let added = tokens.iter().zip(list("token_type")).filter_map(|(&token, kind)| match kind.to_i32().ok()? {
        kind @ (UNKNOWN | CONTROL | USER_DEFINED) => {
            Some(AddedToken::from(token, kind != USER_DEFINED).normalized(false))
        }
        _ => None,
    });
    tokenizer.add_tokens(added).map_err(invalid)?;

    let mut end_tokens: Vec<u32> = TURN_ENDS.iter().filter_map(|token| tokenizer.token_to_id(token)).collect();
    end_tokens.extend([named("eos")?, named("eot")?].into_iter().flatten().map(|(id, _)| id));
    let recommended = [
        ("temp", "temperature"),
        ("top_k", "top_k"),
        ("top_p", "top_p"),
        ("min_p", "min_p"),
        ("penalty_repeat", "repetition_penalty"),
    ];
    let generation = recommended
        .iter()
        .filter_map(|(from, to)| Some(((*to).into(), settings.0.get(&format!("general.sampling.{from}"))?.clone())));
    Ok(TextParts {
        tokenizer,
        template: settings.get("tokenizer.chat_template")?,
        bos_token: named("bos")?.unwrap_or_default().1,
        eos_token: named("eos")?.unwrap_or_default().1,
        starts_with_bos: settings.get("tokenizer.ggml.add_bos_token")?.unwrap_or(model != "gpt2" || whole_words),
        end_tokens,
        generation: Config(generation.collect()),
    })
}

fn split_merge(merge: &str) -> Option<(String, String)> {
    let (space, _) = merge.char_indices().skip(1).find(|&(_, c)| c == ' ')?;
    Some((merge[..space].into(), merge[space + 1..].into()))
}

/// SentencePiece joins the pair whose result scores highest, which is BPE with merges in that order.
fn merges_from_scores(tokens: &[&String], scores: &[f32], vocabulary: &Vocab) -> Merges {
    let mut scored = Vec::new();
    for (token, &score) in tokens.iter().zip(scores).filter(|(token, _)| token.len() <= 256) {
        let splits = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        scored.extend(
            splits
                .filter(|(left, right)| vocabulary.contains_key(*left) && vocabulary.contains_key(*right))
                .map(|pair| (score, pair)),
        );
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|(_, (left, right))| (left.into(), right.into())).collect()
}

/// A tokenizer.json with an empty model.
fn pipeline(normalizer: Value, pre_tokenizer: Value, decoder: Value) -> Value {
    json!({
        "version": "1.0", "added_tokens": [], "normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "decoder": decoder,
        "model": { "type": "BPE", "vocab": {}, "merges": [] },
    })
}

/// Also says whether a word that is in the vocabulary is taken whole.
fn byte_level(settings: &Config) -> Result<(Value, bool)> {
    let bytes = |use_regex| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex });
    let split = |words: &str, symbols: &str| {
        let pattern = format!(r"{words}| ?{symbols}|\s*[\r\n]+|\s+(?!\S)|\s+");
        json!([{ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false }, bytes(false)])
    };
    let words = |letters: &str, digits: &str| {
        format!(r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letters}+|{digits}")
    };
    let symbols = r"[^\s\p{L}\p{N}]+[\r\n]*";
    let name: Option<String> = settings.get("tokenizer.ggml.pre")?;
    let (steps, composed, whole_words) = match name.as_deref().unwrap_or("gpt-2") {
        "gpt-2" => (json!([bytes(true)]), false, false),
        "smollm" => (json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]), false, false),
        "llama-bpe" | "llama3" | "llama-v3" | "smaug-bpe" => {
            (split(&words(r"\p{L}", r"\p{N}{1,3}"), symbols), false, true)
        }
        "qwen2" | "deepseek-r1-qwen" => (split(&words(r"\p{L}", r"\p{N}"), symbols), true, false),
        "qwen35" => (split(&words(r"[\p{L}\p{M}]", r"\p{N}"), r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*"), true, false),
        "tekken" => {
            let (lead, upper, lower) =
                (r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
            (
                split(&format!(r"{lead}{upper}*{lower}+|{lead}{upper}+{lower}*|\p{{N}}"), r"[^\s\p{L}\p{N}]+[\r\n/]*"),
                false,
                true,
            )
        }
        _ => return Err(settings.unsupported("tokenizer.ggml.pre")),
    };
    let normalizer = if composed { json!({ "type": "NFC" }) } else { Value::Null };
    Ok((pipeline(normalizer, json!({ "type": "Sequence", "pretokenizers": steps }), bytes(true)), whole_words))
}

fn sentence_piece(settings: &Config) -> Result<Value> {
    let scheme: String = match settings.get("tokenizer.ggml.add_space_prefix")? {
        Some(false) => "never".into(),
        _ => settings.get("tokenizer.ggml.metaspace.prepend_scheme")?.unwrap_or_else(|| "first".into()),
    };
    let spaces = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
    Ok(pipeline(
        Value::Null,
        spaces.clone(),
        json!({ "type": "Sequence", "decoders": [spaces, { "type": "ByteFallback" }] }),
    ))
}
