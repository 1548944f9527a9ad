//! JSON Schema's keywords, by what we do with them.

/// Those that hold one schema, or a list of them.
pub const WITH_SCHEMAS: [&str; 7] =
    ["items", "prefixItems", "additionalItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
/// Those that hold schemas by name.
pub const WITH_NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

const ENFORCED: [&str; 20] = [
    "$ref",
    "type",
    "const",
    "enum",
    "required",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "properties",
    "patternProperties",
];

/// No grammar holds a reply to these. The last would change how llguidance reads the others.
pub const UNENFORCEABLE: [&str; 18] = [
    "not",
    "if",
    "then",
    "else",
    "uniqueItems",
    "contains",
    "minContains",
    "maxContains",
    "propertyNames",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedItems",
    "unevaluatedProperties",
    "$dynamicRef",
    "$recursiveRef",
    "contentSchema",
    "x-guidance",
];

/// Those that limit what is valid, and that we enforce. Any other word is only a note.
pub fn enforced() -> impl Iterator<Item = &'static str> {
    ENFORCED.into_iter().chain(WITH_SCHEMAS)
}

pub fn is_enforced(word: &str) -> bool {
    enforced().any(|keyword| keyword == word)
}

/// The keyword that an unknown word is all but: it differs in letter case, underscores or one slip.
pub fn misspelt(word: &str) -> Option<&'static str> {
    const SHORTEST_WITH_A_SLIP: usize = 5;
    let plain = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    let typed = plain(word);
    enforced().find(|&keyword| {
        let slips = usize::from(keyword.len() >= SHORTEST_WITH_A_SLIP);
        typed.len().abs_diff(keyword.len()) <= slips && strsim::damerau_levenshtein(&typed, &plain(keyword)) <= slips
    })
}
