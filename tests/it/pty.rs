//! A chat on a real pseudo-terminal.

use crate::support::*;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

/// The editor turns bracketed paste on when it is ready for a line, and off when it has one.
pub const READY: &str = "\x1b[?2004h";
pub const LINE_TAKEN: &str = "\x1b[?2004l";
pub const UP: &str = "\x1b[A";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";

const ROWS: u16 = 40;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    /// What a person would see, as of all output that has come.
    screen: vt100::Parser,
    master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub fn open(cli: &Cli, arguments: &[&str]) -> Self {
        Self::open_wide(cli, 100, arguments)
    }

    pub fn open_wide(cli: &Cli, cols: u16, arguments: &[&str]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: ROWS, cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_retake"));
        command.args([&["chat", "-s", "a", "--seed", "1"], arguments].concat());
        command.cwd(cli.folder.path());
        command.env("TERM", "xterm");
        for name in ["VISUAL", "EDITOR", "NO_COLOR"] {
            command.env_remove(name);
        }
        for (name, value) in &cli.variables {
            command.env(name, value);
        }
        let child = pty.slave.spawn_command(command).unwrap();
        let mut reader = pty.master.try_clone_reader().unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..len].to_vec());
            }
        });
        let mut terminal = Self {
            child,
            keys: pty.master.take_writer().unwrap(),
            output,
            unread: Vec::new(),
            screen: vt100::Parser::new(ROWS.try_into().unwrap(), cols.try_into().unwrap(), 0),
            master: pty.master,
        };
        terminal.prompt();
        terminal
    }

    /// Waits for text, and returns all that came before it.
    pub fn read_until(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                let before = String::from_utf8_lossy(&self.unread[..at]).into_owned();
                self.unread.drain(..at + text.len());
                return before;
            }
            assert!(self.receive(), "no {text:?} in {:?}", String::from_utf8_lossy(&self.unread));
        }
    }

    /// Says whether any more came.
    fn receive(&mut self) -> bool {
        let Ok(more) = self.output.recv_timeout(PATIENCE) else { return false };
        self.screen.process(&more);
        self.unread.extend(more);
        true
    }

    /// Waits until the screen shows a text.
    pub fn see(&mut self, text: &str) -> &mut Self {
        while !self.lines().iter().any(|line| line.contains(text)) {
            assert!(self.receive(), "no {text:?} in:\n{}", self.lines().join("\n"));
        }
        self
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.screen.screen()
    }

    pub fn lines(&self) -> Vec<String> {
        self.screen().rows(0, u16::MAX).collect()
    }

    pub fn resize(&mut self, rows: u16, cols: u16) -> &mut Self {
        self.screen.set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self
    }

    /// Sends a signal, and reads all that the process still writes.
    pub fn end_by(&mut self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.process_id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        while self.receive() {}
        assert!(!self.child.wait().unwrap().success());
    }

    /// Whether the terminal's own line editing and echo are on, as a shell leaves them.
    pub fn is_cooked(&self) -> bool {
        let flags = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        flags.contains("ICANON") && flags.contains("ECHO |")
    }

    /// Waits for text, and passes over it.
    pub fn expect(&mut self, text: &str) -> &mut Self {
        self.read_until(text);
        self
    }

    pub fn prompt(&mut self) -> &mut Self {
        self.expect(READY)
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn leave(&mut self) {
        assert!(self.press(CTRL_D).child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}
