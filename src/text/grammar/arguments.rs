//! The grammar of one tool's arguments, in each syntax. They may come in any order, as models write them.
//!
//! Whatever is JSON goes to llguidance's own compiler, which has already accepted the whole schema.

use super::lark::{Lark, NOTHING, either, literal, regex, tokens};
use super::sources::{self, ITEM_SEPARATOR, KEY_SEPARATOR};
use super::strings;
use crate::error::Result;
use crate::step::Token;
use crate::text::calls::{Syntax, bare, tagged};
use crate::text::schema::{self, Kind, Variant, kinds_of_parameter, not_in_this_format, variants};
use crate::tool::Tool;
use serde_json::{Value, json};
use std::collections::HashMap;

/// A rule's parameter has a bit for each of this many properties, which says that it has been written.
const TRACKED_PROPERTIES: usize = 64;
const DEEPEST: usize = 64;
/// How long copies of schemas may make a grammar.
const MOST_COPIED_BYTES: usize = 2 << 20;
const NOT_IN_OBJECTS: [&str; 4] = ["patternProperties", "minProperties", "maxProperties", "const"];
const BOUNDS: [&str; 5] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
const NOT_IN_ARRAYS: [&str; 3] = ["prefixItems", "additionalItems", "const"];
/// The name of a property that the schema doesn't list.
const OTHER_KEY: &str = r#"/[^\x00-\x20{}\[\],:<>"][^\x00-\x1f{}\[\],:<>"]*/"#;

pub fn rule(lark: &mut Lark, syntax: Syntax, parameters: &Value) -> Result<String> {
    let root = sources::of_parameters(parameters)?;
    let mut writer = Writer { lark, syntax, root: &root, rules: HashMap::new(), depth: 0 };
    match writer.arguments() {
        // What we can't put in any order, llguidance holds to the schema's.
        Err(_) if syntax == Syntax::Json => Ok(writer.lark.json(root.clone())),
        outcome => outcome,
    }
}

/// For a tool whose input has a grammar of its own. `hole` stands for that string and what ends it.
pub fn around_hole(lark: &mut Lark, syntax: Syntax, hole: Token) -> String {
    let key = plain_key(syntax, Tool::INPUT);
    let (before, after) = match syntax {
        // These are the terminals that other tools' arguments have, of which one long one would hide the beginning.
        Syntax::Json => (format!(r#""{{" {key} "\"""#), "}"),
        Syntax::Tagged => (key, tagged::END),
        Syntax::Bare => (format!(r#""{{" {key} {}"#, lark.spell(bare::QUOTE)), "}"),
    };
    lark.rule(&format!("{before} {} {}", tokens(&[hole]), literal(after)))
}

/// All that comes before a property's value, where its name needs no special care.
fn plain_key(syntax: Syntax, name: &str) -> String {
    match syntax {
        Syntax::Json => format!("{} {}", literal(&Value::from(name).to_string()), literal(KEY_SEPARATOR)),
        Syntax::Tagged => literal(&[tagged::BEFORE_KEY, name, tagged::AFTER_KEY].concat()),
        Syntax::Bare => literal(&format!("{name}:")),
    }
}

struct Writer<'a, 'b> {
    lark: &'a mut Lark<'b>,
    syntax: Syntax,
    root: &'a Value,
    /// The rule for each schema that has been met in the bare syntax, by its text. A schema may hold itself.
    rules: HashMap<String, String>,
    depth: usize,
}

impl Writer<'_, '_> {
    fn arguments(&mut self) -> Result<String> {
        let mut ways = Vec::new();
        for object in variants(self.root, self.root)? {
            ways.push(self.object(&object)?);
        }
        Ok(self.lark.rule(&either(&ways)))
    }

    fn object(&mut self, object: &Variant) -> Result<String> {
        refuse_any(object, &NOT_IN_OBJECTS)?;
        let required = object.get("required").and_then(Value::as_array).into_iter().flatten();
        let mut names: Vec<&str> = required.filter_map(Value::as_str).collect();
        names.sort_unstable();
        names.dedup();
        let required_count = names.len();
        ensure!(required_count <= TRACKED_PROPERTIES, not_in_this_format("required"));
        let listed = object.get("properties").and_then(Value::as_object).into_iter().flatten();
        let optional = listed.map(|(name, _)| name.as_str()).filter(|name| !names.contains(name));
        names.extend(optional.collect::<Vec<_>>());

        let mut properties = Vec::new();
        for (index, &name) in names.iter().enumerate() {
            if variants(self.root, object.property(name))?.is_empty() {
                ensure!(index >= required_count, not_in_this_format("required"));
                continue;
            }
            properties.push(format!("{} {}", self.key(name)?, self.value(name, object.property(name))?));
        }
        let has_others = *object.other_properties() != false;
        let other = has_others.then(|| self.other_property(&names, object.other_properties())).transpose()?;
        let [open, separator, close] = match self.syntax {
            Syntax::Json => ["{", ITEM_SEPARATOR, "}"],
            Syntax::Tagged => ["", "", tagged::END],
            Syntax::Bare => ["{", ",", "}"],
        };
        let inside = self.in_any_order(&properties, required_count, other, [separator, close].map(literal));
        Ok(format!("{} {inside}", literal(open)))
    }

    /// Each property at most once, the first `required_count` of them without fail, any number of `other`, and `close`.
    fn in_any_order(
        &mut self,
        properties: &[String],
        required_count: usize,
        other: Option<String>,
        [separator, close]: [String; 2],
    ) -> String {
        let one = self.lark.name();
        let rest = self.lark.name();
        let way = |(index, property): (usize, &String)| match index {
            0..TRACKED_PROPERTIES => format!("{property} {rest}::set_bit({index}) %if bit_clear({index})"),
            _ => format!("{property} {rest}::_"),
        };
        let mut ways: Vec<String> = properties.iter().enumerate().map(way).collect();
        ways.extend(other.iter().map(|other| format!("{other} {rest}::_")));
        if ways.is_empty() {
            return close;
        }
        let if_whole = if required_count > 0 { format!("%if is_ones([0:{required_count}])") } else { String::new() };
        let can_run_out = other.is_none() && properties.len() <= TRACKED_PROPERTIES;
        let if_any_left =
            if can_run_out { format!("%if not(is_ones([0:{}]))", properties.len()) } else { String::new() };
        self.lark.define(&format!("{one}::_"), &ways.join(" | "));
        self.lark.define(&format!("{rest}::_"), &format!("{close} {if_whole} | {separator} {one}::_ {if_any_left}"));
        if required_count > 0 { format!("{one}::0x0") } else { format!("({one}::0x0 | {close})") }
    }

    fn key(&mut self, name: &str) -> Result<String> {
        match self.syntax {
            Syntax::Tagged if name.contains(tagged::AFTER_KEY) => Err(not_in_this_format("properties")),
            Syntax::Bare if name.is_empty() || name.contains(bare::PUNCTUATION) || name.starts_with('<') => {
                Ok(format!(r#"{} ":""#, self.bare_string(&literal(name))))
            }
            syntax => Ok(plain_key(syntax, name)),
        }
    }

    fn other_property(&mut self, listed: &[&str], schema: &Value) -> Result<String> {
        let [before, after] = match self.syntax {
            Syntax::Json => return Err(not_in_this_format("additionalProperties")),
            Syntax::Tagged => [tagged::BEFORE_KEY, tagged::AFTER_KEY],
            Syntax::Bare => ["", ":"],
        };
        let unlisted: String = listed.iter().map(|name| format!(" & ~{}", literal(name))).collect();
        let key = self.lark.terminal(&format!("{} ({OTHER_KEY}{unlisted}) {}", literal(before), literal(after)));
        // No schema lists this name.
        Ok(format!("{key} {}", self.value("\0", schema)?))
    }

    fn value(&mut self, name: &str, schema: &Value) -> Result<String> {
        match self.syntax {
            Syntax::Json => self.json(schema),
            Syntax::Tagged => self.tagged_value(name, schema),
            Syntax::Bare => self.bare_value(schema),
        }
    }

    /// A part of the root that refers to others takes the root along.
    fn json(&mut self, schema: &Value) -> Result<String> {
        const ROOT: &str = "/$defs/root";
        if !schema.to_string().contains(r#""$ref""#) {
            return Ok(self.lark.json(schema.clone()));
        }
        ensure!(
            self.lark.len() + self.root.to_string().len() <= MOST_COPIED_BYTES,
            error!(Setting, "it has too many references into too large a schema").with_hint("simplify it")
        );
        let [part, root] = [schema, self.root].map(|one| schema::moved_to(one, ROOT));
        Ok(self.lark.json(json!({ "allOf": [part], "$defs": { "root": root } })))
    }

    /// With the tag that ends it. A string mustn't look like any other sort of value that the argument may have. The
    /// lexer never goes back, so it mustn't even begin like one that takes several terminals.
    fn tagged_value(&mut self, name: &str, schema: &Value) -> Result<String> {
        let variants = variants(self.root, schema)?;
        let mut lookalikes: Vec<&str> =
            kinds_of_parameter(self.root, name).into_iter().filter_map(tagged::pattern_of).collect();
        lookalikes.dedup();
        if variants.iter().any(|variant| variant.kind == Kind::Number && single_word(variant).is_none()) {
            lookalikes.push("[0-9-](?s:.*)");
        }
        let unlike: String = lookalikes.iter().map(|pattern| format!(" & ~{}", regex(pattern))).collect();
        let end = literal(tagged::AFTER_VALUE);
        let mut ways = Vec::new();
        for variant in variants {
            ways.push(match single_word(&variant) {
                Some(word) => self.lark.terminal(&format!("{word} {end}")),
                None if variant.kind == Kind::String => {
                    self.lark.up_to(&(strings::plain_text(&variant)? + &unlike), tagged::AFTER_VALUE)
                }
                None => format!("{} {end}", self.json(&variant.keywords.into())?),
            });
        }
        Ok(self.lark.rule(&either(&ways)))
    }

    fn bare_value(&mut self, schema: &Value) -> Result<String> {
        let text = schema.to_string();
        if let Some(rule) = self.rules.get(&text) {
            return Ok(rule.clone());
        }
        ensure!(self.depth < DEEPEST, error!(Setting, "it is nested over {DEEPEST} deep").with_hint("simplify it"));
        let rule = self.lark.name();
        self.rules.insert(text, rule.clone());
        self.depth += 1;
        let mut ways = Vec::new();
        for variant in variants(self.root, schema)? {
            ways.push(match variant.kind {
                Kind::String => self.bare_string(&strings::plain_text(&variant)?),
                Kind::Array => self.bare_array(&variant)?,
                Kind::Object => self.object(&variant)?,
                Kind::Null => regex(tagged::pattern_of(Kind::Null).unwrap_or_default()),
                Kind::Boolean | Kind::Number => self.json(&variant.keywords.into())?,
            });
        }
        self.depth -= 1;
        self.lark.define(&rule, &either(&ways));
        Ok(rule)
    }

    fn bare_string(&mut self, text: &str) -> String {
        format!("{} {}", self.lark.spell(bare::QUOTE), self.lark.up_to(text, bare::QUOTE))
    }

    fn bare_array(&mut self, array: &Variant) -> Result<String> {
        refuse_any(array, &NOT_IN_ARRAYS)?;
        let items = array.get("items").unwrap_or(&Value::Bool(true));
        ensure!(!items.is_array(), not_in_this_format("items"));
        let least = array.count("minItems").unwrap_or(0);
        let most = array.count("maxItems");
        let mut inside = NOTHING.to_owned();
        let may_have_items = most != Some(0) && !variants(self.root, items)?.is_empty();
        ensure!(may_have_items || least == 0, not_in_this_format("minItems"));
        if may_have_items {
            let item = self.bare_value(items)?;
            let most_more = most.map(|most| (most - 1).to_string()).unwrap_or_default();
            let more = format!(r#"("," {item}){{{},{most_more}}}"#, least.saturating_sub(1));
            inside =
                format!("({item} {}){}", if most == Some(1) { "" } else { &more }, if least == 0 { "?" } else { "" });
        }
        Ok(format!(r#""[" {inside} "]""#))
    }
}

/// The terminal for a null, a boolean, or a number with no bounds.
fn single_word(variant: &Variant) -> Option<String> {
    match (variant.kind, variant.get("const")) {
        (Kind::String | Kind::Array | Kind::Object, _) => None,
        (Kind::Number, _) if BOUNDS.iter().any(|word| variant.get(word).is_some()) => None,
        (_, Some(constant)) => Some(literal(&constant.to_string())),
        _ if variant.get("type").is_some_and(|name| name == "integer") => Some(regex("-?(0|[1-9][0-9]*)")),
        (kind, None) => tagged::pattern_of(kind).map(regex),
    }
}

fn refuse_any(variant: &Variant, words: &[&str]) -> Result<()> {
    words.iter().find(|word| variant.get(word).is_some()).map_or(Ok(()), |word| Err(not_in_this_format(word)))
}
