//! Printing. Text from users, files and models never reaches a terminal with its control characters.

mod journal;
mod live;
mod markdown;
mod print;
mod progress;
mod table;
mod text;
mod tickers;

pub use journal::Journal;
pub use live::Live;
pub use markdown::Markdown;
pub use print::{Form, copy, error, json, line, note, show, summary, usual_width, warn, width, write};
pub use progress::{bar, notices};
pub use table::{fitted_table, shown_width, table, wide_table};
pub use text::{
    BOLD, CYAN, DIM, GREEN, PLAIN, Piece, RED, YELLOW, call_line, clip, counted, excerpt, harmless, styled,
};
pub use tickers::Tickers;
