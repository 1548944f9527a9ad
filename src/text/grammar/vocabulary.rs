//! A model's tokens as llguidance needs them. Markers are no text to it, so only a grammar that names one allows it.
//!
//! After them comes one more marker for each tool. It is a hole in a grammar, where that tool's input goes.

use super::recent::Recent;
use super::sources::{self, MOST_TOOLS};
use crate::error::Result;
use crate::step::Token;
use crate::text::tokenizer::Tokenizer;
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{INVALID_TOKEN, SimpleVob, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use std::sync::Arc;

const KEPT_GRAMMARS: usize = 8;

pub struct Vocabulary {
    pub(super) tokenizer: Arc<Tokenizer>,
    factory: ParserFactory,
    first_hole: Token,
    /// Parsers that have seen no token, and are only copied.
    compiled: Recent<Arc<Matcher>>,
    pub(super) end_tokens: SimpleVob,
    /// The tokens that begin with a space.
    pub(super) spaced_tokens: SimpleVob,
}

struct Tokens {
    tokenizer: Arc<Tokenizer>,
    trie: TokTrie,
}

impl Vocabulary {
    /// `size` is the model's count of logits, which may differ from the tokenizer's count of tokens.
    pub fn new(tokenizer: &Arc<Tokenizer>, size: usize, end_tokens: &[Token]) -> Result<Self> {
        let word = |token: Token| match tokenizer.marker_spelling(token) {
            Some(spelling) => as_marker(&spelling),
            None if end_tokens.contains(&token) => Vec::new(),
            None => tokenizer.bytes(token),
        };
        let mut words: Vec<Vec<u8>> = (0..size as Token).map(word).collect();
        words.extend((0..MOST_TOOLS).map(|tool| as_marker(&format!("the input of tool {tool}"))));
        let mut trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, INVALID_TOKEN), &words);
        let end_tokens: Vec<Token> = end_tokens.iter().copied().filter(|&token| (token as usize) < size).collect();
        if !end_tokens.is_empty() {
            trie = trie.with_eos_tokens(&end_tokens);
        }
        let set_of = |has: &dyn Fn(Token) -> bool| {
            let mut set = trie.alloc_token_set();
            for token in (0..size as Token).filter(|&token| has(token)) {
                set.allow_token(token);
            }
            set
        };
        let spaced_tokens = set_of(&|token| words[token as usize].starts_with(b" "));
        let end_tokens = set_of(&|token| end_tokens.contains(&token));

        let tokens: TokEnv = Arc::new(Tokens { tokenizer: tokenizer.clone(), trie });
        let mut factory = ParserFactory::new_simple(&tokens)
            .map_err(|cause| error!(Model, "this model's tokens can't be constrained ({cause})"))?;
        *factory.quiet().limits_mut() = sources::limits();
        Ok(Self {
            tokenizer: tokenizer.clone(),
            factory,
            first_hole: size as Token,
            compiled: Recent::new(KEPT_GRAMMARS),
            end_tokens,
            spaced_tokens,
        })
    }

    /// It shares no state with any other, so what it does depends on its own reply alone.
    pub(super) fn matcher(&self, grammar: TopLevelGrammar) -> Result<Matcher> {
        let compile = |grammar| Arc::new(Matcher::new(self.factory.create_parser(grammar)));
        let unused = self.compiled.get_or_make(grammar, |grammar| sources::compile(grammar, compile))?;
        Ok(unused.deep_clone())
    }

    pub(super) fn tokenize(&self, text: &str) -> Vec<Token> {
        self.factory.tok_env().tokenize(text)
    }

    pub(super) fn trie(&self) -> &TokTrie {
        self.factory.tok_env().tok_trie()
    }

    /// The bytes of each token that is no marker.
    pub(super) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        let trie = self.trie();
        (0..self.first_hole).filter(|&token| !trie.is_special_token(token)).map(|token| trie.token(token))
    }

    /// As the trie has its token, or spelt out if it has none.
    pub(super) fn marker_bytes<'a>(&'a self, marker: &'a str) -> &'a [u8] {
        self.tokenizer.marker(marker).map_or(marker.as_bytes(), |token| self.trie().token(token))
    }

    /// `tool` is an index into a reply's tools.
    pub(super) fn hole_for(&self, tool: usize) -> Token {
        self.first_hole + tool as Token
    }

    pub(super) fn tool_of_hole(&self, token: Token) -> Option<usize> {
        token.checked_sub(self.first_hole).map(|tool| tool as usize)
    }
}

fn as_marker(spelling: &str) -> Vec<u8> {
    [&[TokTrie::SPECIAL_TOKEN_MARKER], spelling.as_bytes()].concat()
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    /// This is the rule that spells forced text: as the tokenizer would, or else by the longest tokens.
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        let is_text = |&token: &Token| !self.trie.token(token).is_empty() && !self.trie.is_special_token(token);
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let own = self.tokenizer.encode_exactly(text).filter(|tokens| tokens.iter().all(is_text));
            own.unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
