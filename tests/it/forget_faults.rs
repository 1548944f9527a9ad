//! Forgetting, with a kill or a failure at each of its calls on files in turn.

use crate::secret::*;
use crate::support::*;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static PRELOAD: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libfaults.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/preload.rs");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(&library);
    assert!(rustc.status().unwrap().success());
    library
});

/// `is_kept` says whether the text can still be read in retake.
fn at_each_step(cli: &mut Cli, destroy: impl Fn(&Cli) -> Attempt, is_kept: impl Fn(&Cli) -> bool) {
    assert_in_store_and_kv(cli);
    // The converted weights would only slow each search.
    let home = cli.path("home");
    let files = files_under(&home).into_iter().filter(|path| !path.starts_with(home.join("weights")));
    let before: Vec<(Vec<u8>, PathBuf)> = files.map(|path| (std::fs::read(&path).unwrap(), path)).collect();
    let usual = cli.variables.clone();
    for kind in ["kill", "once", "onward"] {
        let mut finished_later = 0;
        for step in 0.. {
            std::fs::remove_dir_all(&home).unwrap();
            for (bytes, path) in &before {
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, bytes).unwrap();
            }
            cli.variables.extend([
                ("LD_PRELOAD", PRELOAD.display().to_string()),
                ("FAULT_FOLDER", home.display().to_string()),
                ("FAULT_KIND", kind.into()),
                ("FAULT_STEP", step.to_string()),
            ]);
            let attempt = destroy(cli);
            cli.variables.clone_from(&usual);
            let _ = std::fs::remove_dir_all(home.join("weights"));
            let left_traces = !traces(cli).is_empty();
            assert!(!(attempt.claims_success && left_traces), "{kind} at {step}: {:?}", traces(cli));
            if !attempt.was_struck {
                assert!(attempt.claims_success);
                break;
            }

            // Any start will do, even one that has nothing to do with chats.
            cli.ok(&["models"], "");
            let has_traces = !traces(cli).is_empty();
            assert_eq!(has_traces, is_kept(cli), "{kind} at {step}: {:?}", traces(cli));
            if left_traces && !has_traces {
                finished_later += 1;
                if kind != "kill" {
                    assert_contains(&attempt.error, "next start finishes");
                }
            }
        }
        assert!(finished_later > 3, "{kind}: {finished_later}");
    }
}

struct Attempt {
    was_struck: bool,
    claims_success: bool,
    error: String,
}

fn run_to_its_end(cli: &Cli, arguments: &[&str]) -> Attempt {
    let output = cli.spawn(arguments).wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!errors.contains("panicked"), "{errors}");
    Attempt { was_struck: errors.contains("FAULT"), claims_success: !output.stdout.is_empty(), error: errors.into() }
}

#[test]
fn a_turn_is_either_kept_or_leaves_no_trace() {
    let mut cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], &format!("hello\nthe word is {SECRET}\nlast\n"));
    let armed = cli.path("armed");
    cli.variables.push(("FAULT_AFTER", armed.display().to_string()));
    let forget = |cli: &Cli| {
        let mut chat = cli.chat(&["-s", "a", "--no-background"]);
        chat.send("/history");
        chat.receive().unwrap();
        cli.write("armed", "");
        chat.send("/forget 2");
        let record = chat.receive().unwrap_or_default();
        let _ = chat.child.kill();
        let errors = std::io::read_to_string(chat.child.stderr.take().unwrap()).unwrap();
        assert!(!errors.contains("panicked"), "{errors}");
        std::fs::remove_file(&armed).unwrap();
        Attempt {
            was_struck: errors.contains("FAULT"),
            claims_success: record["type"] == "ok",
            error: record.to_string(),
        }
    };
    let is_kept = |cli: &Cli| match cli.exported("a").len() {
        6 => true,
        4 => false,
        other => panic!("{other} messages"),
    };
    at_each_step(&mut cli, forget, is_kept);
}

#[test]
fn a_chat_is_either_kept_or_leaves_no_trace() {
    let mut cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], &format!("the word is {SECRET}\n"));
    let is_kept = |cli: &Cli| !cli.json(&["sessions", "list"], "").is_empty();
    at_each_step(&mut cli, |cli| run_to_its_end(cli, &["sessions", "rm", "a"]), is_kept);
}

#[test]
fn a_prefix_is_either_kept_or_leaves_no_trace() {
    let mut cli = Cli::new("llama");
    cli.ok(&["cache", "add", "p", "--system", &format!("the word is {SECRET}")], "");
    let is_kept = |cli: &Cli| !cli.json(&["cache", "list"], "").is_empty();
    at_each_step(&mut cli, |cli| run_to_its_end(cli, &["cache", "rm", "p"]), is_kept);
}
