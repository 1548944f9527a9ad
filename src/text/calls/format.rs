//! The formats that models write calls in, as data. The grammar and the reader both come from an entry here.

use Part::{Arguments, Either, Id, Name, Text};

pub struct Format {
    /// What a template of this format writes, all of it, for a conversation with a tool and a call.
    signs: &'static [&'static str],
    /// Any of these ends the answer and begins the calls. A format that has none makes its calls in channels.
    pub openers: &'static [&'static str],
    /// Whether a reply may also begin with a call, and no opener.
    pub may_be_bare: bool,
    pub before_first: &'static [Part],
    /// The ways to write one call. In all of them, the same parts come right before the name and the arguments.
    pub calls: &'static [&'static [Part]],
    /// A format without this has one call in a reply.
    pub between: Option<&'static [Part]>,
    pub after_last: &'static [Part],
    pub syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Whatever in it is a marker of the model's is written as that token.
    Text(&'static str),
    /// The first is the usual one.
    Either(&'static [&'static [Part]]),
    Name,
    Arguments,
    /// Nine letters and digits. A call gets an id of ours all the same, since the model's needn't be unique.
    Id,
}

/// How arguments are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    /// Each in a tag, as `<parameter=city>`, with a string as plain text.
    Tagged,
    /// Like JSON, with bare keys, and strings as plain text between markers.
    Bare,
}

const NAME_KEY: Part = Text(r#""name": ""#);
const ARGUMENTS_KEY: Part = Text(r#""arguments": "#);
const OBJECT: &[Part] = &[Text("{"), NAME_KEY, Name, Text(r#"", "#), ARGUMENTS_KEY, Arguments, Text("}")];

/// Qwen 2.5 and 3, SmolLM3, Granite 4 and Hermes.
const TAGGED_JSON: Format = Format {
    signs: &["<tool_call>", r#""arguments""#],
    openers: &["<tool_call>"],
    may_be_bare: false,
    before_first: &[Text("\n")],
    calls: &[OBJECT],
    between: Some(&[Text("\n</tool_call>\n<tool_call>\n")]),
    after_last: &[Text("\n</tool_call>"), Either(&[&[], &[Text("\n")]])],
    syntax: Syntax::Json,
};

/// Qwen3.5 and later, and Qwen3-Coder.
const TAGGED_ARGUMENTS: Format = Format {
    signs: &["<tool_call>", "<function=", "<parameter="],
    calls: &[&[Text("<function="), Name, Text(">\n"), Arguments]],
    syntax: Syntax::Tagged,
    ..TAGGED_JSON
};

const LLAMA_PARAMETERS: Part = Text(r#"", "parameters": "#);
const LLAMA: Format = Format {
    signs: &[r#"", "parameters": {"zebras""#],
    openers: &["<|python_tag|>"],
    may_be_bare: true,
    before_first: &[],
    calls: &[
        &[Text("{"), NAME_KEY, Name, LLAMA_PARAMETERS, Arguments, Text("}")],
        &[Text(r#"{"type": "function", "#), NAME_KEY, Name, LLAMA_PARAMETERS, Arguments, Text("}")],
    ],
    between: Some(&[Either(&[&[Text("; ")], &[Text("\n")]])]),
    after_last: &[Either(&[&[], &[Text("\n")]])],
    syntax: Syntax::Json,
};

/// Granite 3. Its smaller models spell the opener out, and put the name last.
const GRANITE: Format = Format {
    signs: &["<|tool_call|>"],
    openers: &["<|tool_call|>", "<tool_call>"],
    may_be_bare: false,
    before_first: &[Text("[")],
    calls: &[OBJECT, &[Text("{"), ARGUMENTS_KEY, Arguments, Text(", "), NAME_KEY, Name, Text(r#""}"#)]],
    between: Some(&[Text(", ")]),
    after_last: &[Text("]")],
    syntax: Syntax::Json,
};

/// Mistral 7B and Nemo.
const MISTRAL_LIST: Format = Format {
    signs: &["[TOOL_CALLS]", r#""arguments""#],
    openers: &["[TOOL_CALLS]"],
    before_first: &[Either(&[&[Text("[")], &[Text(" [")]])],
    calls: &[&[
        Text("{"),
        NAME_KEY,
        Name,
        Text(r#"", "#),
        ARGUMENTS_KEY,
        Arguments,
        Either(&[&[Text("}")], &[Text(r#", "id": ""#), Id, Text(r#""}"#)]]),
    ]],
    ..GRANITE
};

/// Mistral Small 3.2, Ministral 3 and later.
const MISTRAL: Format = Format {
    signs: &["[TOOL_CALLS]", "[ARGS]"],
    openers: &["[TOOL_CALLS]"],
    may_be_bare: false,
    before_first: &[],
    calls: &[&[Name, Either(&[&[], &[Text("[CALL_ID]"), Id]]), Text("[ARGS]"), Arguments]],
    between: Some(&[Text("[TOOL_CALLS]")]),
    after_last: &[],
    syntax: Syntax::Json,
};

/// Gemma 4, which ends its calls by opening their results.
const GEMMA: Format = Format {
    signs: &["<|tool_call>call:"],
    openers: &["<|tool_call>"],
    may_be_bare: false,
    before_first: &[],
    calls: &[&[Text("call:"), Name, Arguments, Text("<tool_call|>")]],
    between: Some(&[Text("<|tool_call>")]),
    after_last: &[Either(&[&[], &[Text("<|tool_response>")]])],
    syntax: Syntax::Bare,
};

const RECIPIENT: Part = Text(" to=functions.");
const COMMENTARY: Part = Text("<|channel|>commentary");
const CONTENT_TYPE: Part = Either(&[&[Text(" json")], &[Text(" <|constrain|>json")], &[]]);
/// gpt-oss.
const CHANNELS: Format = Format {
    signs: &[" to=functions.", "<|channel|>commentary"],
    openers: &[],
    may_be_bare: false,
    before_first: &[],
    calls: &[
        &[RECIPIENT, Name, COMMENTARY, CONTENT_TYPE, Text("<|message|>"), Arguments],
        &[COMMENTARY, RECIPIENT, Name, CONTENT_TYPE, Text("<|message|>"), Arguments],
    ],
    between: None,
    after_last: &[],
    syntax: Syntax::Json,
};

/// The first whose signs a template shows is its format.
static KNOWN: [Format; 8] = [CHANNELS, GEMMA, MISTRAL, MISTRAL_LIST, GRANITE, TAGGED_ARGUMENTS, TAGGED_JSON, LLAMA];

/// What we ask for where a template has no format that we know. SmolLM2 was trained on it.
pub static DESCRIBED: Format =
    Format { signs: &[], openers: &["<tool_call>"], calls: &[OBJECT], after_last: &[Text("]</tool_call>")], ..GRANITE };

impl Format {
    /// `prompt` is a conversation with a tool, and a call with the one argument `zebras`.
    pub fn shown_in(prompt: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|format| format.signs.iter().all(|sign| prompt.contains(sign)))
    }

    /// The text that comes right before a call's name, or its arguments. There is none if those follow the name.
    pub fn cue_for(&self, wanted: Part) -> &'static str {
        match self.calls[0].iter().take_while(|&&part| part != wanted).last() {
            Some(Text(text)) => text,
            Some(_) => "",
            None => self.openers[0],
        }
    }

    /// Such a model knows ids of one shape, and its template may refuse any other.
    pub fn has_ids(&self) -> bool {
        self.calls[0].iter().any(|part| matches!(part, Either(ways) if ways.iter().any(|way| way.contains(&Id))))
    }

    pub fn name_may_come_last(&self) -> bool {
        !self.calls.iter().all(|call| has_name_first(call))
    }

    /// What a reply begins with if it is a call with no opener.
    pub fn bare_beginnings(&self) -> Vec<String> {
        let up_to_name = |call: &&[Part]| written(call.iter().take_while(|&&part| part != Name), "", "");
        self.calls.iter().filter(|_| self.may_be_bare).map(up_to_name).collect()
    }

    /// Calls, each a name and its arguments in JSON, for a template that leaves them out. Only such formats have one.
    pub fn write<'a>(&self, calls: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let plain = |parts: &[Part]| written(parts.iter(), "", "");
        let calls: Vec<String> =
            calls.map(|(name, arguments)| written(self.calls[0].iter(), name, arguments)).collect();
        let between = plain(self.between.unwrap_or_default());
        [self.openers[0], &plain(self.before_first), &calls.join(&between), &plain(self.after_last)].concat()
    }

    pub fn can_be_written(&self) -> bool {
        self.syntax == Syntax::Json && !self.openers.is_empty()
    }
}

fn written<'a>(parts: impl Iterator<Item = &'a Part>, name: &str, arguments: &str) -> String {
    let text_of = |part: &Part| match part {
        Text(text) => (*text).into(),
        Either(ways) => written(ways[0].iter(), name, arguments),
        Name => name.into(),
        Arguments => arguments.into(),
        Id => String::new(),
    };
    parts.map(text_of).collect()
}

pub fn has_name_first(call: &[Part]) -> bool {
    !call.iter().take_while(|&&part| part != Name).any(|&part| part == Arguments)
}
