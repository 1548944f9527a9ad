//! `/takes` and `/pick`: several replies to the last turn, and choosing one.

use super::repl::{Repl, Response};
use crate::Result;
use crate::cli::terminal::{self, DIM, Form, Tickers};
use crate::cli::views;

impl Repl {
    /// Without a count, it only lists them.
    pub fn takes(&mut self, rest: &str) -> Result<Response> {
        let count = (!rest.is_empty()).then(|| rest.parse()).transpose();
        let count = count.map_err(|_| error!(Setting, "`{rest}` isn't a count of takes"))?;
        let turns = self.chat.turns();
        self.chat.history().check_range(turns..=turns)?;
        if let Some(count) = count {
            let shown = if self.form == Form::Text { count } else { 0 };
            let mut tickers = Tickers::new(shown, terminal::usual_width());
            self.chat.make_takes(count, |event| tickers.on(event))?;
            drop(tickers);
            self.note_if_greedy();
        }
        let tree = self.chat.history().tree();
        let advice = if tree.takes(tree.current).len() > 1 { "/pick K chooses one" } else { "/takes N makes N more" };
        let text = format!("{}\n{DIM}{advice}{DIM:#}", views::takes(&tree));
        Ok(Response::View { record: views::takes_record(&tree), text })
    }

    /// A take is given by its number, or else by a branch or a mark that ends in it.
    pub fn pick(&mut self, rest: &str) -> Result<Response> {
        let number = rest.parse().ok().or_else(|| self.take_named(rest));
        let number = number.ok_or_else(|| error!(Setting, "give a take's number, which /takes shows"))?;
        self.chat.pick(number)?;
        Ok(self.changed(format_args!("take {number} is now the reply")))
    }

    fn take_named(&self, name: &str) -> Option<usize> {
        let tree = self.chat.history().tree();
        let has_name =
            |&node: &usize| tree.nodes[node].branches.contains(&name) || tree.nodes[node].marks.contains(&name);
        tree.takes(tree.current).iter().position(has_name).map(|index| index + 1)
    }
}
