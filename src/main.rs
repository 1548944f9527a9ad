//! The `retake` command.

fn main() -> std::process::ExitCode {
    retake::command_line()
}
