//! Holds a tool's one string to that tool's own grammar.
//!
//! That grammar is about the string as the tool gets it, and not as a call spells it. So it can't be part of the
//! reply's, which has a hole there. A second parser reads the bytes that the model's tokens mean.

use super::quoting::{END, Place, Quoting};
use super::recent::Recent;
use super::sources;
use crate::error::Result;
use crate::guide;
use llguidance::api::{GrammarWithLexer, TopLevelGrammar};
use llguidance::earley::{BiasComputer, ParserRecognizer};
use llguidance::toktrie::{ApproximateTokEnv, INVALID_TOKEN, Recognizer, SimpleVob, TokEnv, TokRxInfo, TokTrie};
use llguidance::{ParserFactory, TokenParser, panic_utils};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock, OnceLock};

const KEPT_GRAMMARS: usize = 32;

/// Parsers that have read nothing, and are only copied.
static COMPILED: LazyLock<Recent<Arc<TokenParser>>> = LazyLock::new(|| Recent::new(KEPT_GRAMMARS));

pub struct Input {
    parser: TokenParser,
    quoting: Quoting,
    /// The last bytes, while they may begin an escape or the ending.
    held: Vec<u8>,
    /// What the last search found. Along a line of free text, that holds for token after token.
    allowed: SimpleVob,
}

impl Input {
    pub fn check(grammar: &str) -> Result<()> {
        compiled(grammar).map(drop)
    }

    pub fn new(grammar: &str, quoting: Quoting) -> Result<Self> {
        Ok(Self { parser: compiled(grammar)?.deep_clone(), quoting, held: Vec::new(), allowed: SimpleVob::new() })
    }

    /// Which of a model's tokens may come next.
    pub fn allowed(&mut self, tokens: &TokTrie) -> Result<SimpleVob> {
        let search = Search { tokens, quoting: &self.quoting, held: &self.held, found: OnceLock::new() };
        let parser = &mut self.parser.parser;
        // The parser skips the search if its state hasn't changed since the last one. It adds its own tokens to the set
        // that it returns, so we take the search's instead.
        let outcome = panic_utils::catch_unwind(AssertUnwindSafe(|| Ok(parser.compute_bias(&search, &[]))));
        if let Some(cause) = parser.get_error() {
            return Err(sources::refusal(&cause.message()));
        }
        outcome.map_err(|cause| sources::refusal(&cause.to_string()))?;
        if let Some(found) = search.found.into_inner() {
            self.allowed = found;
        }
        Ok(self.allowed.clone())
    }

    /// Reads a token that was allowed. If the string ends in it, this gives the bytes after the ending.
    pub fn take(&mut self, token: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut place = Place::Within(&self.held);
        let mut meant = Vec::new();
        for &byte in token {
            place = self.quoting.read(place, byte, &mut meant).ok_or_else(guide::dead_end)?;
        }
        let consume = || meant.iter().try_for_each(|&byte| self.parser.consume_token(byte.into()).map(drop));
        panic_utils::catch_unwind(AssertUnwindSafe(consume)).map_err(|cause| sources::refusal(&cause.to_string()))?;
        match place {
            Place::Within(held) if held == self.held => {}
            Place::Within(held) => {
                self.held = held.into();
                self.parser.parser.invalidate_bias_cache();
            }
            Place::After(tail) => return Ok(Some(tail.into())),
        }
        Ok(None)
    }
}

fn compiled(source: &str) -> Result<Arc<TokenParser>> {
    COMPILED.get_or_make(source, |source| {
        let mut grammar = TopLevelGrammar::from_lark(format!("start: @input <[{END}]>"));
        let own = GrammarWithLexer { name: Some("input".into()), ..GrammarWithLexer::from_lark(source.into()) };
        grammar.grammars.push(own);
        let build = |grammar| {
            let mut factory = ParserFactory::new(&single_bytes(), Default::default(), &[])?;
            *factory.quiet().limits_mut() = sources::limits();
            factory.create_parser(grammar)
        };
        let built =
            sources::compile(grammar, |grammar| panic_utils::catch_unwind(AssertUnwindSafe(|| build(grammar))))?;
        let mut parser = built.map_err(|cause| sources::refusal(&format!("{cause:#}")))?;
        let lexemes = parser.parser.grammar().lexer_spec();
        ensure!(
            lexemes.token_range_lexemes(&lexemes.all_lexemes()).len() == 1,
            error!(Setting, "its grammar names a token by its id").with_hint("write the text instead")
        );
        ensure!(
            !lexemes.has_max_tokens && !lexemes.has_stop,
            error!(Setting, "its grammar has `max_tokens` or `stop`").with_hint("bound the text with a regex instead")
        );
        parser.start_without_prompt();
        Ok(Arc::new(parser))
    })
}

/// Each byte is the token with that id. [`END`] is a marker, and so begins with that byte.
fn single_bytes() -> TokEnv {
    let mut words: Vec<Vec<u8>> = (0..END).map(|byte| vec![byte]).collect();
    words.push([&[END][..], b"end"].concat());
    Arc::new(ApproximateTokEnv::new(TokTrie::from(&TokRxInfo::new(words.len() as u32, INVALID_TOKEN), &words)))
}

/// Finds the model's tokens that the parser would take.
struct Search<'a> {
    tokens: &'a TokTrie,
    quoting: &'a Quoting,
    held: &'a [u8],
    found: OnceLock<SimpleVob>,
}

impl BiasComputer for Search<'_> {
    fn compute_bias(&self, parser: &mut ParserRecognizer, _: &[u8]) -> SimpleVob {
        let start = Reached { place: Place::Within(self.held), meant_bytes: 0 };
        let mut walk = Walk { parser, quoting: self.quoting, path: vec![start], meant: Vec::new() };
        let mut allowed = self.tokens.alloc_token_set();
        self.tokens.add_bias(&mut walk, &mut allowed, &[]);
        // The trie has every marker after this byte, and the byte's own token is no part of one.
        if let Some(lone_byte) = self.tokens.token_id(&[TokTrie::SPECIAL_TOKEN_MARKER]) {
            allowed.disallow_token(lone_byte);
        }
        self.found.get_or_init(|| allowed).clone()
    }

    fn trie(&self) -> &TokTrie {
        self.tokens
    }
}

/// Goes up and down the trie of tokens, with the parser beside it.
struct Walk<'a, 'b> {
    parser: &'a mut ParserRecognizer<'b>,
    quoting: &'a Quoting,
    /// The start, and then one for each byte.
    path: Vec<Reached<'a>>,
    /// Room for what one byte means.
    meant: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Reached<'a> {
    place: Place<'a>,
    /// How many the parser has had since the start.
    meant_bytes: usize,
}

impl<'a> Walk<'a, '_> {
    fn last(&self) -> Reached<'a> {
        *self.path.last().expect("the start stays")
    }

    /// Held bytes must have some meaning that the grammar allows.
    fn can_go_on(&mut self, place: Place) -> bool {
        let Place::Within(held @ [_, ..]) = place else { return true };
        for meaning in self.quoting.meanings(held) {
            if push_all(self.parser, meaning) {
                self.parser.pop_bytes(meaning.len());
                return true;
            }
        }
        false
    }
}

impl Recognizer for Walk<'_, '_> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let last = self.last();
        self.meant.clear();
        let Some(place) = self.quoting.read(last.place, byte, &mut self.meant) else { return false };
        if !push_all(self.parser, &self.meant) {
            return false;
        }
        if !self.can_go_on(place) {
            self.parser.pop_bytes(self.meant.len());
            return false;
        }
        self.path.push(Reached { place, meant_bytes: last.meant_bytes + self.meant.len() });
        true
    }

    fn pop_bytes(&mut self, count: usize) {
        let before = self.last();
        self.path.truncate(self.path.len() - count);
        self.parser.pop_bytes(before.meant_bytes - self.last().meant_bytes);
    }

    fn collapse(&mut self) {}

    fn trie_started(&mut self, label: &str) {
        self.parser.trie_started(label);
    }

    fn trie_finished(&mut self) {
        self.parser.trie_finished();
    }
}

/// The parser takes all of the bytes, or none.
fn push_all(parser: &mut ParserRecognizer, bytes: &[u8]) -> bool {
    let taken = bytes.iter().take_while(|&&byte| parser.try_push_byte(byte)).count();
    if taken < bytes.len() {
        parser.pop_bytes(taken);
    }
    taken == bytes.len()
}
