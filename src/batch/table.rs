//! Tables as people save them: with a title above the header, and with empty rows and columns.

use super::columns;
use super::reading::Reading;
use super::records::{Fields, Record, Records, at_line};
use crate::Result;
use crate::lines::check_no_nul;

/// How many rows from the top the header may be.
pub const HEADER_ROWS: usize = 30;

/// One row of a table.
pub struct Cells {
    pub line: usize,
    pub texts: Vec<String>,
}

impl Cells {
    /// How many aren't blank.
    pub fn width(&self) -> usize {
        self.filled().count()
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(String::as_str).filter(|text| !text.trim().is_empty())
    }
}

/// Finds the header, and names each later row's cells by it.
pub fn under_header<'a>(rows: impl Iterator<Item = Result<Cells>> + 'a, reading: &Reading) -> Result<Records<'a>> {
    let mut rows = rows.filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0));
    let mut top = rows.by_ref().take(HEADER_ROWS).collect::<Result<Vec<_>>>()?;
    let found = find_header(&top, reading);
    // In a row of data it fails that row. Any higher up, it says more of the file than a missing column does.
    for row in top.iter().take(found.as_ref().map_or(1, |titles| titles + 1)) {
        check_no_nul(&row.texts.concat()).map_err(|cause| at_line(row.line, cause))?;
    }
    let titles = found?;
    let first_rows = top.split_off(titles + 1);
    let header = &top[titles];
    let names = names_in(header)?;
    let records = first_rows.into_iter().map(Ok).chain(rows).map(move |row| {
        let Cells { line, texts } = row?;
        Ok(Record { line, fields: named(&names, texts) })
    });
    Ok(Records { header_under_titles: (titles > 0).then_some(header.line), ..Records::new(records) })
}

/// The header's index among the first rows. Only narrower rows, which are titles, may stand above it, so a cell
/// that happens to say `text` makes no header of a row of data.
pub fn find_header(rows: &[Cells], reading: &Reading) -> Result<usize> {
    let prompt_fields =
        |row: &Cells| columns::prompt_fields(reading, &row.filled().collect::<Vec<_>>()).map(|found| found.len());
    let under_titles = |index: usize| rows[..index].iter().all(|above| above.width() < rows[index].width().max(2));
    let fitting = || (0..rows.len()).filter(|&index| prompt_fields(&rows[index]).is_ok() && under_titles(index));
    // A title such as "Questions" fits too. A wider row beats it if the next row is wide as well.
    let heads_a_table =
        |&index: &usize| rows[index].width() > 1 && rows.get(index + 1).is_some_and(|next| next.width() > 1);
    if let Some(index) = fitting().find(heads_a_table).or_else(|| fitting().next()) {
        return Ok(index);
    }
    // The first of the widest rows is the likeliest header, and the one to complain of.
    let Some(likeliest) = rows.iter().rev().max_by_key(|row| row.width()) else {
        return Err(error!(Request, "it has no rows").with_hint("put a header and prompts in it"));
    };
    prompt_fields(likeliest)?;
    Ok(0)
}

fn names_in(header: &Cells) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for name in header.texts.iter().map(|name| name.trim().to_owned()) {
        ensure!(
            name.is_empty() || !names.contains(&name),
            error!(Request, "line {} has two columns named `{name}`", header.line).with_hint("rename one")
        );
        names.push(name);
    }
    Ok(names)
}

/// A cell in a column without a name is named for its place, unless it is blank.
fn named(names: &[String], mut cells: Vec<String>) -> Result<Fields> {
    check_no_nul(&cells.concat())?;
    ensure!(
        cells.iter().skip(names.len()).all(|cell| cell.trim().is_empty()),
        error!(Request, "it has {} cells under a header of {}", cells.len(), names.len())
            .with_hint("put quotes around text that holds the delimiter")
    );
    cells.resize(names.len(), String::new());
    let mut fields = Fields::new();
    for (index, (name, cell)) in names.iter().zip(cells).enumerate() {
        if !name.is_empty() {
            fields.insert(name.clone(), cell.into());
        } else if !cell.trim().is_empty() {
            fields.insert(format!("column {}", index + 1), cell.into());
        }
    }
    Ok(fields)
}
