//! Tables.

use super::text::BOLD;
use unicode_width::UnicodeWidthStr;

/// Aligned columns under a heading. A heading that starts with `>` has its column to the right.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    wide_table(&heading, rows.into_iter().map(Vec::from).collect())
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
        row.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}", aligned(&names))];
    lines.extend(rows.iter().map(aligned));
    lines.join("\n")
}

/// The columns that styled text takes.
pub fn shown_width(cell: &str) -> usize {
    anstream::adapter::strip_str(cell).to_string().width()
}
