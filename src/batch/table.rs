//! Tables as people save them: with any usual delimiter, a title above the header, and empty rows and columns.

use super::Reading;
use super::file::Records;
use super::row::Fields;
use crate::error::Result;

/// How many rows from the top the header may be.
pub const HEADER_ROWS: usize = 30;
pub const DELIMITERS: [u8; 4] = *b",;\t|";
/// A row's line and its cells.
pub type Cells = (usize, Vec<String>);

/// Whether a line by itself looks like a header of several columns.
pub fn is_header(line: &str, reading: &Reading) -> bool {
    DELIMITERS.iter().any(|&delimiter| {
        let names: Vec<&str> = line.split(char::from(delimiter)).map(|name| name.trim().trim_matches('"')).collect();
        names.len() > 1
            && names.iter().all(|name| name.split(' ').count() <= 3 && !name.contains(['?', '.']))
            && reading.prompt_fields(&names).is_ok()
    })
}

/// The header's index among the first rows. Only narrower rows, which are titles, may stand above it, so a cell
/// that happens to say `text` makes no header of a row of data.
pub fn find_header(rows: &[Cells], reading: &Reading) -> Result<usize> {
    let fit = |(_, cells): &Cells| {
        reading
            .prompt_fields(&cells.iter().map(String::as_str).filter(|name| !name.trim().is_empty()).collect::<Vec<_>>())
            .map(drop)
    };
    let under_titles = |index: usize| rows[..index].iter().all(|above| width(above) < width(&rows[index]).max(2));
    let fitting = || (0..rows.len()).filter(|&index| fit(&rows[index]).is_ok() && under_titles(index));
    // A title such as "Questions" fits too. A wider row beats it if the next row is wide as well.
    let heads_a_table =
        |&index: &usize| width(&rows[index]) > 1 && rows.get(index + 1).is_some_and(|next| width(next) > 1);
    if let Some(index) = fitting().find(heads_a_table).or_else(|| fitting().next()) {
        return Ok(index);
    }
    let likeliest = rows
        .iter()
        .rev()
        .max_by_key(|row| width(row))
        .ok_or_else(|| error!(Request, "it has no rows").with_hint("put a header and prompts in it"))?;
    fit(likeliest).map(|()| 0)
}

pub fn width((_, cells): &Cells) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

pub fn under_header<'a>(rows: impl Iterator<Item = Result<Cells>> + 'a, reading: &Reading) -> Result<Records<'a>> {
    let mut rows = rows.filter(|row| !row.as_ref().is_ok_and(|row| width(row) == 0));
    let mut top = rows.by_ref().take(HEADER_ROWS).collect::<Result<Vec<_>>>()?;
    let titles = find_header(&top, reading)?;
    let (header_line, header) = top.drain(..=titles).next_back().expect("the header is among them");
    if titles > 0 {
        // The file is read more than once.
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| {
            crate::cli::terminal::note(format_args!("the header is on line {header_line}; what is above it is skipped"))
        });
    }
    let names: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
    if let Some(twice) =
        names.iter().enumerate().find(|(index, name)| !name.is_empty() && names[..*index].contains(name))
    {
        return Err(error!(Request, "line {header_line} has two columns named `{}`", twice.1).with_hint("rename one"));
    }
    let fields = move |cells: Vec<String>| {
        let spilt = cells.iter().skip(names.len()).any(|cell| !cell.trim().is_empty());
        ensure!(
            !spilt,
            error!(Request, "it has {} cells under a header of {}", cells.len(), names.len())
                .with_hint("put quotes around text that holds the delimiter")
        );
        let name = |(index, name): (usize, &String)| {
            if name.is_empty() { format!("column {}", index + 1) } else { name.clone() }
        };
        let padded = cells.into_iter().chain(std::iter::repeat(String::new()));
        let named = names
            .iter()
            .enumerate()
            .zip(padded)
            .filter(|((_, name), cell)| !name.is_empty() || !cell.trim().is_empty());
        Ok(named.map(|(column, cell)| (name(column), cell.into())).collect::<Fields>())
    };
    Ok(Box::new(top.into_iter().map(Ok).chain(rows).map(move |row| row.map(|(line, cells)| (line, fields(cells))))))
}
