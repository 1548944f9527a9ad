//! Builds the tokenizer that a GGUF file describes: byte-level BPE, or SentencePiece with byte fallback.

use super::Header;
use super::pipeline::{byte_level, sentence_piece};
use crate::error::Result;
use crate::model::config::Config;
use crate::model::text_parts::TextParts;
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
