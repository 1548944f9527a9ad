//! A text that is to be forgotten, and the search for it in every byte of a home.

use crate::support::*;
use std::path::PathBuf;
use std::sync::LazyLock;

pub const SECRET: &str = "xylophone-plum";

/// The text, and runs of its token ids as a K/V file lists them. However pages cut it, some run is whole.
static TRACES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let tokens = open(&model("llama"), |_| {}).tokenize(SECRET).unwrap();
    let runs = tokens.windows(4).map(|run| run.iter().flat_map(|token| token.to_le_bytes()).collect());
    runs.chain([SECRET.into()]).collect()
});

pub fn traces(cli: &Cli) -> Vec<PathBuf> {
    let is_tainted = |path: &PathBuf| {
        let bytes = std::fs::read(path).unwrap();
        TRACES.iter().any(|trace| bytes.windows(trace.len()).any(|window| window == trace))
    };
    files_under(&cli.path("home")).into_iter().filter(is_tainted).collect()
}

#[track_caller]
pub fn assert_no_trace(cli: &Cli) {
    assert_eq!(traces(cli), [] as [PathBuf; 0]);
}

/// The search must be able to find what it later mustn't.
#[track_caller]
pub fn assert_in_store_and_kv(cli: &Cli) {
    let found = traces(cli);
    assert!(found.contains(&cli.path("home/chats.sqlite")), "{found:?}");
    assert!(found.iter().any(|path| path.starts_with(cli.path("home/kv"))), "{found:?}");
}
