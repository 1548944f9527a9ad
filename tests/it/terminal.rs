//! The chat through a real pseudo-terminal.

use crate::support::*;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    fn open(cli: &Cli, arguments: &[&str]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: 40, cols: 100, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_retake"));
        command.args([&["chat", "-s", "a", "--seed", "1"], arguments].concat());
        command.cwd(cli.folder.path());
        command.env("TERM", "xterm");
        cli.variables.iter().for_each(|(name, value)| command.env(name, value));
        let (child, mut reader, (sender, output)) =
            (pty.slave.spawn_command(command).unwrap(), pty.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..len].to_vec());
            }
        });
        let mut terminal =
            Self { child, keys: pty.master.take_writer().unwrap(), output, unread: Vec::new(), _master: pty.master };
        terminal.prompt();
        terminal
    }

    /// Waits for text, and passes over it.
    fn expect(&mut self, text: &str) -> &mut Self {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                self.unread.drain(..at + text.len());
                return self;
            }
            let more = self.output.recv_timeout(Duration::from_secs(120));
            self.unread
                .extend(more.unwrap_or_else(|_| panic!("no {text:?} in {:?}", String::from_utf8_lossy(&self.unread))));
        }
    }

    /// The editor turns bracketed paste on when it is ready for a line.
    fn prompt(&mut self) -> &mut Self {
        self.expect("\x1b[?2004h")
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn leave(&mut self) {
        assert!(self.press("\x04").child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn a_paste_is_one_unchanged_message() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    let mut config = read_json(&format!("{}/config.json", model("llama")));
    config["max_position_embeddings"] = 16384.into();
    cli.write("m/config.json", config.to_string());
    let pastes = ["first\n\n/clear".to_owned(), "/clear\n\n\tlast".into(), "ten bytes\n".repeat(1024)];
    let mut terminal = Terminal::open(&cli, &["-m", "m", "--max-tokens", "2"]);
    for paste in &pastes {
        terminal.press(&format!("\x1b[200~{}\x1b[201~\r", paste.replace('\n', "\r"))).expect("computed").prompt();
    }
    terminal.press("\"\"\"a\rb\"\"\"\r").expect("computed").prompt().leave();
    let questions: Vec<_> =
        cli.exported("a").into_iter().step_by(2).map(|mut message| message["content"].take()).collect();
    assert_eq!(questions, [&pastes[0], &pastes[1], &pastes[2], "a\nb"]);
}

#[test]
fn tab_completes_commands_names_and_paths_and_lines_outlive_a_restart_until_forgotten() {
    let mut cli = Cli::new("llama");
    cli.write("notes.txt", "noted");
    cli.variables.push(("VISUAL", "sed -i s/secret/private/".into()));
    let mut terminal = Terminal::open(&cli, &["--max-tokens", "2"]);
    terminal.press("/fork elsewhere\r").prompt().press("/swi\t ma\t\r").expect("now on main").prompt();
    terminal
        .press("/read not\t\r")
        .expect("before your next message")
        .prompt()
        .press("a secret\r")
        .expect("computed")
        .prompt()
        .leave();

    let mut terminal = Terminal::open(&cli, &[]);
    terminal
        .press("\x1b[A")
        .expect("a secret")
        .press("\x03")
        .prompt()
        .press("/edit 1\r")
        .expect("edited turn 1")
        .prompt();
    terminal.press("/forget 1\r").expect("[y/N]").press("\r").expect("nothing was forgotten").prompt();
    assert_eq!(cli.exported("a")[0]["content"], "noted\n\na private");
    terminal.press("/forget 1\r").expect("[y/N]").press("y\r").expect("forgot turn 1").prompt().leave();
    assert!(!std::fs::read(cli.path("home/chats.sqlite")).unwrap().windows(6).any(|window| window == b"secret"));
}

#[test]
fn ctrl_c_keeps_a_partial_reply_takes_back_a_long_prompt_and_never_quits() {
    let cli = Cli::new("llama");
    cli.write("long.txt", "Some more words to read. ".repeat(1200));
    let mut terminal = Terminal::open(&cli, &["-m", smollm2(), "--temperature", "0", "--threads", "1"]);
    terminal.press("\x03").expect("/exit").prompt().press("\x03").expect("/exit").prompt();
    terminal
        .press("Write a very long story about a dragon.\r")
        .expect("\x1b[?2004l")
        .expect(" the")
        .press("\x03")
        .expect("interrupted")
        .prompt();
    terminal
        .press("/read long.txt\r")
        .prompt()
        .press("Summarize.\r")
        .expect("reading")
        .press("\x03")
        .expect("nothing has changed")
        .prompt()
        .leave();
    let messages = cli.exported("a");
    assert!(messages.len() == 2 && messages[1]["content"].as_str().unwrap().contains(" the"));
}

#[test]
fn redirected_output_has_no_escape_codes() {
    let ran = Cli::new("llama").ok(
        &["chat", "--max-tokens", "1", "--stop", "\x1b"],
        "hello \x1b[2J\n/fork b\n/history\n/tree\n/context\n/nope\n",
    );
    assert!(ran.out.contains("1> hello") && !ran.out.contains('\x1b') && !ran.err.contains('\x1b'));
}
