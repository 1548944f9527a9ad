//! The sheets of an xlsx workbook.

use super::reading::Reading;
use super::records::{Records, WHOLE_FILE_LIMIT_BYTES};
use super::table::{self, Cells, HEADER_ROWS};
use crate::{Error, Result, Setting};
use calamine::{Data, Reader, Xlsx};
use std::io::{BufReader, Read, Seek};

/// The sheet that is named, or else the only one that has prompts.
pub fn read(reader: impl Read + Seek, reading: &Reading) -> Result<Records<'static>> {
    let mut book = Xlsx::new(BufReader::new(reader)).map_err(damaged)?;
    let names = book.sheet_names();
    let records = |rows: Vec<Cells>| table::under_header(rows.into_iter().map(Ok), reading);
    if let Some(wanted) = &reading.sheet {
        let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(wanted)) else {
            let hint = format!("choose among: {}", names.join(", "));
            return Err(error!(Request, "there is no sheet `{wanted}`").with_hint(hint).about(Setting::Sheet));
        };
        return records(sheet(&mut book, name)?);
    }
    let mut found = None;
    let mut first_failure = None;
    for name in &names {
        match (records(sheet(&mut book, name)?), &found) {
            (Ok(_), Some((other, _))) => {
                let hint = phrase!["choose with ", Setting::Sheet];
                return Err(error!(Request, "the sheets `{other}` and `{name}` both have prompts").with_hint(hint));
            }
            (Ok(records), None) => found = Some((name, records)),
            (Err(cause), _) => first_failure = first_failure.or(Some(cause)),
        }
    }
    match found {
        Some((_, records)) => Ok(records),
        None => Err(first_failure.unwrap_or_else(|| error!(Request, "it has no sheets").with_hint("add one"))),
    }
}

/// Reads cell by cell, since one stray cell far away would make a dense sheet enormous.
fn sheet(book: &mut Xlsx<impl Read + Seek>, name: &str) -> Result<Vec<Cells>> {
    let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
    let mut rows: Vec<Cells> = Vec::new();
    let mut bytes = 0;
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let Some(text) = text_of(cell.get_value().clone().into()) else { continue };
        let (row_index, column) = cell.get_position();
        let line = row_index as usize + 1;
        let column = column as usize;
        if rows.last().is_none_or(|last| last.line != line) {
            rows.push(Cells { line, texts: Vec::new() });
        }
        let row = &mut rows.last_mut().expect("a row was just added").texts;
        bytes += text.len() + (column + 1).saturating_sub(row.len()) * size_of::<String>();
        ensure!(
            bytes <= WHOLE_FILE_LIMIT_BYTES,
            error!(Request, "the sheet `{name}` is over the limit of 256 MiB").with_hint("save it as CSV")
        );
        row.resize(row.len().max(column + 1), String::new());
        row[column] = text;
    }
    // A sheet has no delimiter to spill over, so a cell beside the table is just one more column.
    let widest = rows.iter().map(|row| row.texts.len()).max().unwrap_or(0);
    for row in rows.iter_mut().take(HEADER_ROWS) {
        row.texts.resize(widest, String::new());
    }
    Ok(rows)
}

fn text_of(data: Data) -> Option<String> {
    Some(match data {
        Data::Empty => return None,
        Data::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => other.to_string().replace("\r\n", "\n"),
    })
}

fn damaged(cause: calamine::XlsxError) -> Error {
    error!(Request, "it isn't a readable xlsx workbook ({cause})").with_hint("save it again, or as CSV")
}
