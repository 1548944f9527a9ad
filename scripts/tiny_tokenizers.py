"""Tiny tokenizers and chat templates in the format of each model family.

`make_checkpoints.py` imports this module to write `tokenizer.json`,
`tokenizer_config.json` and `chat_template.jinja`; it is not run on its own.
"""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

MERGE_COUNT = 72
CORPUS = """system
user
assistant
model
You are a helpful assistant. Answer the question in one short sentence.

What is the answer to the question that the user asked in 2025?
The model is thinking, and then the assistant writes the answer for the user.

Hello there! It is 2025, and the café in the station is open. What is that?
The system tells the model what the user and the assistant are to do.

Today is a fine day, and you are here. Thanks, that is the one.
"""


def split_pattern(letters: str, digits: str, word_classes: str) -> str:
    """The pre-tokenizer regex that Llama 3 and Qwen share but for three parts."""
    return (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
        rf"|[^\r\n\p{{L}}\p{{N}}]?{letters}+|{digits}| ?[^\s{word_classes}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


LLAMA_PATTERN = split_pattern(r"\p{L}", r"\p{N}{1,3}", r"\p{L}\p{N}")
QWEN2_PATTERN = split_pattern(r"\p{L}", r"\p{N}", r"\p{L}\p{N}")
QWEN3_5_PATTERN = split_pattern(r"[\p{L}\p{M}]", r"\p{N}", r"\p{L}\p{M}\p{N}")

GPT2_PATTERN = r"\p{N}|'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?[^\s\p{L}\p{N}]+|\s+(?=\p{N})|\s+(?!\S)|\s+"


def cased_pattern(ending: str, digits: str) -> str:
    """The pre-tokenizer regex that gpt-oss and Ministral share but for two parts."""
    lead, upper, lower = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    return (
        rf"{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


GPT_4O_PATTERN = cased_pattern("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}")
TEKKEN_PATTERN = cased_pattern("", r"\p{N}")

CHATML_TEMPLATE = r"""{%- for turn in messages %}
    {{- '<|im_start|>' + turn.role + '\n' + turn.content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
{%- endif %}
"""

DATE_PREAMBLE = r"""{{- '<|im_start|>system\nToday is ' }}
{{- strftime_now('%d %B %Y') + '<|im_end|>\n' }}
"""

REASONING_TEMPLATE = r"""{%- for turn in messages %}
    {%- set text = turn.content %}
    {%- if turn.role == 'assistant' and '</think>' in text %}
        {%- set text = text.split('</think>')[-1].lstrip('\n') %}
    {%- endif %}
    {{- '<|im_start|>' + turn.role + '\n' + text + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
    {%- if enable_thinking is defined and enable_thinking is false %}
        {{- '<think>\n\n</think>\n\n' }}
OTHERWISE    {%- endif %}
{%- endif %}
"""

OPEN_REASONING = r"""    {%- else %}
        {{- '<think>\n' }}
"""

MISTRAL_TEMPLATE = r"""{{- bos_token }}
{%- for turn in messages %}
    {%- if turn.role == 'user' %}
        {{- '[INST] ' }}
        {%- if loop.index0 == 1 and messages[0].role == 'system' %}
            {{- messages[0].content + '\n\n' }}
        {%- endif %}
        {{- turn.content + '[/INST]' }}
    {%- elif turn.role == 'assistant' %}
        {{- ' ' + turn.content | trim + eos_token }}
    {%- endif %}
{%- endfor %}
"""

GEMMA3_TEMPLATE = r"""{{- bos_token }}
{%- for turn in messages if turn.role != 'system' %}
    {{- '<start_of_turn>' + ('user' if turn.role == 'user' else 'model') + '\n' }}
    {%- if loop.first and messages[0].role == 'system' %}
        {{- messages[0].content + '\n\n' }}
    {%- endif %}
    {{- turn.content | trim + '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<start_of_turn>model\n' }}
{%- endif %}
"""

GEMMA4_TEMPLATE = r"""{{- bos_token }}
{%- for turn in messages %}
    {{- '<|turn>' + ('model' if turn.role == 'assistant' else turn.role) + '\n' }}
    {{- turn.content | trim + '<turn|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|turn>model\n' }}
{%- endif %}
"""

CHANNELS_TEMPLATE = r"""{{- '<|start|>system<|message|>Reasoning: ' + (reasoning_effort or 'medium') + '<|end|>' }}
{#- Earlier replies lose their <|channel|>analysis<|message|> part. #}
{%- for turn in messages %}
    {{- '<|start|>' + turn.role + ('<|channel|>final' if turn.role == 'assistant' else '') }}
    {{- '<|message|>' + turn.content + '<|end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|start|>assistant' }}
{%- endif %}
"""

GRANITE_TEMPLATE = r"""{%- for turn in messages %}
    {{- '<|start_of_role|>' + turn.role + '<|end_of_role|>' + turn.content + eos_token + '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|start_of_role|>assistant<|end_of_role|>' }}
{%- endif %}
"""

PHI3_TEMPLATE = r"""{%- for turn in messages %}
    {{- '<|' + turn.role + '|>\n' + turn.content + '<|end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|assistant|>\n' }}
{%- endif %}
"""


@dataclass(frozen=True)
class TokenizerSpec:
    """A byte-level tokenizer if it has a `pattern`, else a SentencePiece-style one."""

    class_name: str
    template: str
    control_tokens: tuple[str, ...]
    roles: dict[str, str]
    pattern: str | None = None
    plain_tokens: tuple[str, ...] = ()
    adds_bos: bool = False
    prefix_space: bool = False
    # Control tokens that swallow the white space after them. All text then begins with a space.
    swallowing_tokens: tuple[str, ...] = ()
    template_in_own_file: bool = False
    settings: dict[str, Any] = field(default_factory=dict)


THINK_TOKENS = ("<think>", "</think>")
LLAMA = TokenizerSpec(
    "PreTrainedTokenizerFast",
    "{{- bos_token }}\n" + CHATML_TEMPLATE,
    ("<|begin_of_text|>", "<|end_of_text|>", "<|im_start|>", "<|im_end|>"),
    {"bos_token": "<|begin_of_text|>", "eos_token": "<|im_end|>"},
    pattern=LLAMA_PATTERN,
    adds_bos=True,
)
SMOLLM3 = replace(
    LLAMA,
    template=DATE_PREAMBLE + CHATML_TEMPLATE,
    roles={"eos_token": "<|im_end|>", "pad_token": "<|im_end|>"},
    plain_tokens=THINK_TOKENS,
    adds_bos=False,
)
QWEN2 = TokenizerSpec(
    "Qwen2Tokenizer",
    CHATML_TEMPLATE,
    ("<|endoftext|>", "<|im_start|>", "<|im_end|>"),
    {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"},
    pattern=QWEN2_PATTERN,
    settings={"bos_token": None, "unk_token": None, "add_prefix_space": False},
)
QWEN3 = replace(
    QWEN2,
    template=REASONING_TEMPLATE.replace("OTHERWISE", ""),
    plain_tokens=THINK_TOKENS,
)
QWEN3_5 = replace(
    QWEN3,
    template=REASONING_TEMPLATE.replace("OTHERWISE", OPEN_REASONING),
    pattern=QWEN3_5_PATTERN,
    template_in_own_file=True,
)
MISTRAL = TokenizerSpec(
    "LlamaTokenizer",
    MISTRAL_TEMPLATE,
    ("<unk>", "<s>", "</s>", "[INST]", "[/INST]"),
    {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    adds_bos=True,
    prefix_space=True,
    settings={"add_prefix_space": True, "legacy": False},
)
GEMMA_CONTROL = ("<pad>", "<eos>", "<bos>", "<unk>", "<mask>")
GEMMA3 = TokenizerSpec(
    "GemmaTokenizer",
    GEMMA3_TEMPLATE,
    (*GEMMA_CONTROL, "<start_of_turn>", "<end_of_turn>"),
    {f"{token[1:-1]}_token": token for token in GEMMA_CONTROL},
    adds_bos=True,
    template_in_own_file=True,
)
GEMMA4 = replace(
    GEMMA3,
    template=GEMMA4_TEMPLATE,
    control_tokens=(*GEMMA_CONTROL, "<|turn>", "<turn|>", "<|channel>", "<channel|>"),
    settings={
        "sot_token": "<|turn>",
        "eot_token": "<turn|>",
        "soc_token": "<|channel>",
        "eoc_token": "<channel|>",
    },
)
GPT_OSS = TokenizerSpec(
    "PreTrainedTokenizerFast",
    CHANNELS_TEMPLATE,
    (
        "<|startoftext|>",
        "<|endoftext|>",
        "<|return|>",
        "<|channel|>",
        "<|start|>",
        "<|end|>",
        "<|message|>",
        "<|call|>",
    ),
    {"bos_token": "<|startoftext|>", "eos_token": "<|return|>", "pad_token": "<|endoftext|>"},
    pattern=GPT_4O_PATTERN,
    template_in_own_file=True,
)
GRANITE = TokenizerSpec(
    "PreTrainedTokenizerFast",
    GRANITE_TEMPLATE,
    ("<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>"),
    dict.fromkeys(("bos_token", "eos_token", "pad_token"), "<|end_of_text|>"),
    pattern=GPT2_PATTERN,
)
MINISTRAL3 = TokenizerSpec(
    "PreTrainedTokenizerFast",
    "{#- Reasoning goes between [THINK] and [/THINK]. #}\n" + MISTRAL_TEMPLATE,
    ("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[THINK]", "[/THINK]"),
    {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    pattern=TEKKEN_PATTERN,
    adds_bos=True,
    template_in_own_file=True,
)
PHI_TURNS = ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>")
PHI3 = TokenizerSpec(
    "LlamaTokenizer",
    PHI3_TEMPLATE,
    ("<unk>", "<s>", "</s>", "<|endoftext|>", *PHI_TURNS),
    {"bos_token": "<s>", "eos_token": "<|endoftext|>", "unk_token": "<unk>"},
    prefix_space=True,
    swallowing_tokens=("</s>", *PHI_TURNS),
    settings={"legacy": False},
)
PHI4 = TokenizerSpec(
    "GPT2Tokenizer",
    PHI3_TEMPLATE.replace("\\n", ""),
    ("<|endoftext|>", *PHI_TURNS),
    dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>"),
    pattern=GPT_4O_PATTERN,
)


def write_tokenizer(spec: TokenizerSpec, folder: Path) -> Tokenizer:
    """Writes the tokenizer's files into `folder`."""
    tokenizer = byte_level(spec) if spec.pattern else sentencepiece_style(spec)
    tokenizer.add_special_tokens(
        [AddedToken(text, normalized=False, rstrip=text in spec.swallowing_tokens) for text in spec.control_tokens]
    )
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in spec.plain_tokens])
    if spec.adds_bos:
        bos = spec.roles["bos_token"]
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{bos} $A",
            pair=f"{bos} $A {bos}:1 $B:1",
            special_tokens=[(bos, tokenizer.token_to_id(bos))],
        )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    added = json.loads(tokenizer.to_str())["added_tokens"]
    config = {
        "tokenizer_class": spec.class_name,
        "add_bos_token": spec.adds_bos,
        "clean_up_tokenization_spaces": False,
        "model_max_length": 4096,
        **spec.roles,
        **spec.settings,
        "added_tokens_decoder": {str(token.pop("id")): token for token in added},
    }
    if spec.template_in_own_file:
        (folder / "chat_template.jinja").write_text(spec.template)
    else:
        config["chat_template"] = spec.template
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")
    return tokenizer


def byte_level(spec: TokenizerSpec) -> Tokenizer:
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(spec.pattern or ""), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    merges = learn_merges([word for word, _ in splitter.pre_tokenize_str(CORPUS)])
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in merges]
    whole_words = spec.pattern in (LLAMA_PATTERN, GPT_4O_PATTERN, TEKKEN_PATTERN)
    tokenizer = Tokenizer(models.BPE(number(pieces), merges, ignore_merges=whole_words))
    if spec.pattern in (QWEN2_PATTERN, QWEN3_5_PATTERN):
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentencepiece_style(spec: TokenizerSpec) -> Tokenizer:
    # Mistral spells a newline as a byte; Gemma has pieces for runs of them.
    newlines = [] if spec.prefix_space else ["\n\n", "\n"]
    words = [
        word
        for line in CORPUS.splitlines()
        for word in line.replace(" ", " ▁").split()
        if not any(character.isdigit() for character in word)
    ]
    learned = [a + b for a, b in learn_merges(words)]
    characters = sorted(set("".join(words) + "0123456789"))
    pieces = learned + ["▁▁"] + newlines + characters
    # SentencePiece joins whichever neighbours spell the best piece, so every way of
    # splitting a piece is a merge, ranked by the piece.
    merges = [
        (piece[:cut], piece[cut:])
        for piece in pieces
        for cut in range(1, len(piece))
        if piece[:cut] in pieces and piece[cut:] in pieces
    ]
    byte_pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    vocabulary = number([*spec.control_tokens, *byte_pieces, *pieces])
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if spec.swallowing_tokens:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        steps.append(decoders.Strip(" ", left=1))
    elif spec.prefix_space:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace("▁", "first", split=False)
        steps.append(decoders.Strip(" ", left=1))
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def learn_merges(words: list[str]) -> list[tuple[str, str]]:
    """Byte-pair encoding, with ties going to the pair that appears first."""
    spellings = [list(word) for word in words]
    merges = []
    for _ in range(MERGE_COUNT):
        pairs = Counter(pair for spelling in spellings for pair in pairwise(spelling))
        left, right = pairs.most_common(1)[0][0]
        merges.append((left, right))
        for spelling in spellings:
            for at in range(len(spelling) - 1):
                if spelling[at : at + 2] == [left, right]:
                    spelling[at : at + 2] = [left + right]
    return merges


def number(pieces: list[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
