//! Tables.

use super::print::usual_width;
use super::text::{BOLD, clip};
use unicode_width::UnicodeWidthStr;

const GAP: &str = "  ";
const LEAST_LAST_COLUMN: usize = 24;

/// Aligned columns under a heading. A heading that starts with `>` has its column to the right.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    wide_table(&heading, rows.into_iter().map(Vec::from).collect())
}

/// The same, where the last column is plain text, which is cut to what the others leave of the terminal.
pub fn fitted_table<const N: usize>(heading: [&str; N], mut rows: Vec<[String; N]>) -> String {
    let widest =
        |column: usize| rows.iter().map(|row| shown_width(&row[column])).fold(heading[column].len(), usize::max);
    let taken: usize = (0..N - 1).map(|column| widest(column) + GAP.len()).sum();
    let room = usual_width().saturating_sub(taken).max(LEAST_LAST_COLUMN);
    for row in &mut rows {
        row[N - 1] = clip(&row[N - 1], room);
    }
    table(heading, rows)
}

/// The same where the count of columns isn't fixed.
pub fn wide_table(heading: &[impl AsRef<str>], rows: Vec<Vec<String>>) -> String {
    let is_right = |column: usize| heading[column].as_ref().starts_with('>');
    let name = |column: usize| heading[column].as_ref()[usize::from(is_right(column))..].to_owned();
    let names: Vec<String> = (0..heading.len()).map(name).collect();
    let widest = |column: usize| rows.iter().chain([&names]).map(|row| shown_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..heading.len()).map(widest).collect();
    let aligned = |row: &Vec<String>| {
        let padded = |(column, cell): (usize, &String)| {
            let padding = " ".repeat(widths[column] - shown_width(cell));
            if is_right(column) { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        };
        row.iter().enumerate().map(padded).collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}", aligned(&names))];
    lines.extend(rows.iter().map(aligned));
    lines.join("\n")
}

/// The columns that styled text takes.
pub fn shown_width(cell: &str) -> usize {
    anstream::adapter::strip_str(cell).to_string().width()
}
