//! Tables.

use super::text::BOLD;
use unicode_width::UnicodeWidthStr;

/// Aligned columns under a heading. A heading that starts with `>` has its column to the right.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let names = heading.map(|name| name.trim_start_matches('>').to_owned());
    let rows: Vec<[String; N]> = rows.into_iter().collect();
    let widest = |column: usize| rows.iter().chain([&names]).map(|row| shown_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let aligned = |row: &[String; N]| {
        let cells: [String; N] = std::array::from_fn(|column| {
            let cell = &row[column];
            let padding = " ".repeat(widths[column] - shown_width(cell));
            if heading[column].starts_with('>') { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        });
        cells.join("  ").trim_end().to_owned()
    };
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}", aligned(&names))];
    lines.extend(rows.iter().map(aligned));
    lines.join("\n")
}

fn shown_width(cell: &str) -> usize {
    anstream::adapter::strip_str(cell).to_string().width()
}
