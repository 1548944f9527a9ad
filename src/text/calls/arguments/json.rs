//! Arguments that are JSON already, of which only the end has to be found.

use super::transcriber::Transcriber;

#[derive(Default)]
pub struct Json {
    open_objects: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Transcriber for Json {
    fn take(&mut self, held: &mut String, json: &mut String) -> bool {
        let last = held.find(|c| self.is_last(c));
        json.extend(held.drain(..last.map_or(held.len(), |at| at + 1)));
        last.is_some()
    }
}

impl Json {
    fn is_last(&mut self, c: char) -> bool {
        match c {
            _ if self.is_escaped => self.is_escaped = false,
            '\\' => self.is_escaped = true,
            '"' => self.is_in_string = !self.is_in_string,
            '{' if !self.is_in_string => self.open_objects += 1,
            '}' if !self.is_in_string => {
                self.open_objects = self.open_objects.saturating_sub(1);
                return self.open_objects == 0;
            }
            _ => {}
        }
        false
    }
}
