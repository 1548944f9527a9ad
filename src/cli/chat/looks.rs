//! The commands that show something of a chat, and change nothing.

use super::repl::{Repl, Response};
use super::syntax::first_word;
use crate::cli::conclusion::Conclusion;
use crate::cli::terminal::{self, Form, Live};
use crate::cli::{interrupt, sessions, views};
use crate::{Event, Result, verify};
use serde_json::{Value, json};

const SHOWN_HITS: usize = 40;

impl Repl {
    pub fn history(&mut self, _: &str) -> Result<Response> {
        let history = self.chat.history();
        Ok(Response::View { record: views::history_record(&history.transcript()), text: views::history(history, 0) })
    }

    pub fn tree(&mut self, _: &str) -> Result<Response> {
        Ok(Response::text(views::tree(self.chat.history())))
    }

    pub fn diff(&mut self, rest: &str) -> Result<Response> {
        let (old, new) = first_word(rest);
        ensure!(!old.is_empty(), error!(Setting, "give one or two branches or marks"));
        let new = if new.is_empty() { self.chat.branch() } else { new };
        let history = self.chat.history();
        Ok(Response::text(views::diff(&history.version(old)?, &history.version(new)?)))
    }

    pub fn tokens(&mut self, _: &str) -> Result<Response> {
        let mut silent = Live::new(Form::Json);
        let tokens = self.chat.tokens(|event| silent.on(event))?;
        Ok(Response::View { record: views::tokens_record(&tokens), text: views::tokens(&tokens) })
    }

    pub fn blame(&mut self, _: &str) -> Result<Response> {
        let mut bar = None;
        let blames = self.chat.blame(|event| {
            if let Event::Prompt { done, total } = event {
                let start = || terminal::bar("leaving out each turn", total as u64, "{percent}%");
                bar.get_or_insert_with(start).set_position(done as u64);
            }
            interrupt::flow()
        })?;
        let text = views::blame(&blames, &self.chat.history().transcript());
        Ok(Response::View { record: views::blame_record(&blames), text })
    }

    pub fn search(&mut self, text: &str) -> Result<Response> {
        if self.is_ephemeral {
            terminal::note("an ephemeral chat searches only itself");
        }
        let hits = sessions::search(&self.chats, text)?;
        let mut lines: Vec<String> = views::hits(&hits[..hits.len().min(SHOWN_HITS)]).collect();
        if hits.len() > SHOWN_HITS {
            lines.push(format!("and {} more, which `retake sessions search` lists", hits.len() - SHOWN_HITS));
        }
        let record = json!({ "type": "hits", "hits": hits.iter().map(views::hit_record).collect::<Vec<_>>() });
        Ok(Response::View { record, text: lines.join("\n") })
    }

    pub fn context(&mut self, _: &str) -> Result<Response> {
        Ok(Response::text(views::context(&self.chat.fill()?, self.chat.runtime().context())))
    }

    pub fn stats(&mut self, _: &str) -> Result<Response> {
        let status = self.chat.runtime().status()?;
        let miss = self.chat.last_turn().map(|turn| turn.miss);
        let text = views::stats(&status, self.last_reply.as_ref().zip(miss));
        let tiers: Value = status.tiers.iter().map(|tier| (tier.name, tier.bytes)).collect();
        let record = json!({
            "type": "ok",
            "message": text,
            "stats": status.stats,
            "tier_bytes": tiers,
            "draft_kv_bytes": status.draft_kv_bytes,
        });
        Ok(Response::View { record, text })
    }

    pub fn verify(&mut self, _: &str) -> Result<Response> {
        let stage = verify::check_chat(&self.chat, |_| interrupt::flow())?;
        if stage.failed() {
            self.conclusion = Conclusion::Failed;
            let failure = error!(Request, "FAIL: the cached state differs from a cold run");
            return Err(failure.with_hint("please report this, and use --no-cache meanwhile"));
        }
        Ok(Response::View { record: json!({ "type": "ok", "stage": stage }), text: views::stages(&[stage]) })
    }
}
