//! `retake run`: one reply.

use super::flags::Flags;
use super::terminal::{self, Live};
use super::{input, interrupt};
use crate::error::{Error, Result};
use crate::runtime::{Request, Storing};
use crate::{FinishReason, Message, Reply, Runtime};
use std::io::IsTerminal;

#[derive(clap::Args)]
#[group(id = "run")]
pub struct Args {
    /// What to ask
    prompt: Vec<String>,
    /// Continue the text as it is, with no chat template
    #[arg(long)]
    raw: bool,
}

pub fn run(args: &Args, flags: &Flags) -> Result<()> {
    flags.settings(Default::default())?;
    let piped = if std::io::stdin().is_terminal() { String::new() } else { input::read_text("-".as_ref())? };
    let parts: Vec<String> =
        [piped, args.prompt.join(" ")].into_iter().filter(|part| !part.trim().is_empty()).collect();
    let question = parts.join("\n\n");
    crate::Message::check_text(&question).map_err(|cause| {
        if parts.is_empty() { error!(Setting, "{cause}, as an argument or through a pipe") } else { cause }
    })?;

    let started = flags.start(None)?;
    let (runtime, settings) = (&started.runtime, &started.preset.settings);
    ensure!(
        !args.raw || started.preset.system.is_none(),
        error!(Setting, "--raw has no system prompt").with_hint("put that text in the prompt")
    );
    let prompt = if args.raw {
        runtime.raw_prompt(&question)?
    } else {
        runtime.prompt(&Message::prompt(started.preset.system.as_deref(), &question), settings)?
    };
    interrupt::catch();
    let mut live = Live::new(!flags.json);
    let request = Request { storing: Storing::Always, owner: started.preset.owner, ..Request::new(prompt, settings) };
    let finished = runtime.finish(request, |event| live.on(event));
    live.finish()?;
    let reply = finished?.reply;
    if flags.json {
        terminal::json(&reply)?;
    }
    warn_if_context_ended(runtime, &reply);
    if reply.finish_reason == FinishReason::Interrupted { Err(Error::interrupted()) } else { Ok(()) }
}

pub fn warn_if_context_ended(runtime: &Runtime, reply: &Reply) {
    if reply.finish_reason == FinishReason::Length && reply.prompt_tokens + reply.token_ids.len() == runtime.context() {
        terminal::warn(format_args!(
            "the reply stopped at the end of the context ({} tokens); --ctx sets its size",
            runtime.context()
        ));
    }
}
