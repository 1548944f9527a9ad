//! Fields that other servers take, that would change a response, and that we don't implement. `docs/serve.md` lists them.

use super::fields::{at, invalid};
use crate::Result;
use serde_json::Value;

/// A field, and as a JSON list the values that mean that it is off.
pub type Refused = (&'static str, &'static str);

pub const EVERYWHERE: &[Refused] = &[
    // OpenAI's.
    ("audio", "[]"),
    ("best_of", "[1]"),
    ("function_call", r#"["none", "auto"]"#),
    ("functions", "[[]]"),
    ("modalities", r#"[["text"]]"#),
    ("moderation", "[]"),
    ("suffix", r#"[""]"#),
    ("verbosity", r#"["medium"]"#),
    ("web_search_options", "[]"),
    // OpenRouter's.
    ("reasoning.exclude", "[false]"),
    // llama.cpp's and Ollama's.
    ("adaptive_target", "[-1]"),
    ("dry_multiplier", "[0]"),
    ("dynatemp_range", "[0]"),
    ("grammar_lazy", "[false]"),
    ("grammar_triggers", "[[]]"),
    ("ignore_eos", "[false]"),
    ("lora", "[[]]"),
    ("min_keep", "[0, 1]"),
    ("mirostat", "[0]"),
    ("n_indent", "[0]"),
    ("n_probs", "[0]"),
    ("parse_tool_calls", "[true]"),
    ("post_sampling_probs", "[false]"),
    ("preserved_tokens", "[[]]"),
    ("reasoning_budget_message", r#"[""]"#),
    ("reasoning_format", r#"["auto", "deepseek"]"#),
    ("response_fields", "[[]]"),
    ("samplers", "[]"),
    ("t_max_predict_ms", "[-1, 0]"),
    ("tfs_z", "[1]"),
    ("top_a", "[0]"),
    ("top_n_sigma", "[-1, 0]"),
    ("typical_p", "[1]"),
    ("xtc_probability", "[0]"),
    // vLLM's.
    ("allowed_token_ids", "[]"),
    ("bad_words", "[[]]"),
    ("chat_template", r#"[""]"#),
    ("documents", "[[]]"),
    ("guided_whitespace_pattern", "[]"),
    ("include_reasoning", "[true]"),
    ("include_stop_str_in_output", "[false]"),
    ("logits_processors", "[[]]"),
    ("logprob_token_ids", "[]"),
    ("min_tokens", "[0]"),
    ("prompt_embeds", "[]"),
    ("prompt_logprobs", "[]"),
    ("repetition_detection", "[]"),
    ("return_token_ids", "[false]"),
    ("return_tokens_as_token_ids", "[false]"),
    ("skip_special_tokens", "[true]"),
    ("stop_token_ids", "[[]]"),
    ("structural_tag", "[]"),
    ("structured_outputs.disable_additional_properties", "[false]"),
    ("structured_outputs.structural_tag", "[]"),
    ("structured_outputs.whitespace_pattern", "[]"),
    ("truncate_prompt_tokens", "[]"),
    ("use_beam_search", "[false]"),
    ("vllm_xargs", "[{}]"),
    ("watermarking", "[false]"),
];

/// Chat completions have these, and clients that are used to those send them elsewhere too.
#[cfg(feature = "serve")]
pub const OUTSIDE_COMPLETIONS: &[Refused] =
    &[("n", "[1]"), ("n_cmpl", "[1]"), ("response_format", r#"[{"type": "text"}]"#)];

pub fn check(body: &Value, refused: &[Refused]) -> Result<()> {
    for &(name, off) in refused {
        let given = at(body, name);
        if given.is_null() {
            continue;
        }
        let off: Vec<Value> = serde_json::from_str(off).expect("the tables hold JSON lists");
        let is_it = |off: &Value| off == given || (off.is_number() && off.as_f64() == given.as_f64());
        ensure!(off.iter().any(is_it), invalid(name, "isn't supported").with_hint("leave it out"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_refused_by_name_passes_while_it_is_off_and_is_in_the_manual() {
        for &(name, off) in EVERYWHERE {
            let body = |value| name.rsplit('.').fold(value, |inner, key| serde_json::json!({ key: inner }));
            assert!(check(&body(0.5.into()), EVERYWHERE).unwrap_err().to_string().contains(name));
            for value in serde_json::from_str::<Vec<Value>>(off).unwrap() {
                check(&body(value), EVERYWHERE).unwrap();
            }
            assert!(include_str!("../../docs/serve.md").contains(&format!("`{name}`")), "{name}");
        }
    }
}
