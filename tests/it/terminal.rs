//! The chat through a real pseudo-terminal.

use crate::pty::*;
use crate::support::*;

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
    terminal.press("/fork elsewhere\r").prompt();
    terminal.press("/swi\t ma\t\r").expect("now on main").prompt();
    terminal.press("/read not\t\r").expect("before your next message").prompt();
    terminal.press("a secret\r").expect("computed").prompt();
    terminal.leave();

    let mut terminal = Terminal::open(&cli, &[]);
    terminal.press(UP).expect("a secret").press(CTRL_C).prompt();
    terminal.press("/edit 1\r").expect("edited turn 1").prompt();
    terminal.press("/forget 1\r").expect("[y/N]").press("\r").expect("nothing was forgotten").prompt();
    assert_eq!(cli.exported("a")[0]["content"], "noted\n\na private");
    terminal.press("/forget 1\r").expect("[y/N]").press("y\r").expect("forgot turn 1").prompt();
    terminal.leave();
    assert!(!file_holds(&cli.path("home/chats.sqlite"), b"secret"));
}

#[test]
fn ctrl_c_keeps_a_partial_reply_takes_back_a_long_prompt_and_never_quits() {
    let cli = Cli::new("llama");
    cli.write("long.txt", "Some more words to read. ".repeat(1200));
    let mut terminal =
        Terminal::open(&cli, &["-m", smollm2(), "--device", "cpu", "--temperature", "0", "--threads", "1"]);
    for _ in 0..2 {
        terminal.press(CTRL_C).expect("/exit").prompt();
    }
    terminal.press("Write a very long story about a dragon.\r").expect(LINE_TAKEN).expect(" the");
    terminal.press(CTRL_C).expect("interrupted").prompt();
    terminal.press("/read long.txt\r").prompt();
    terminal.press("Summarize.\r").expect("reading");
    terminal.press(CTRL_C).expect("nothing has changed").prompt();
    terminal.leave();
    let messages = cli.exported("a");
    assert_eq!(messages.len(), 2);
    assert_contains(string(&messages[1], "content"), " the");
}

/// The escape code that clears the screen, and how it is shown instead.
const CLEAR: &str = "\x1b[2J";
const CLEAR_SHOWN: &str = "␛[2J";
const ONE_GREEDY_TOKEN: [&str; 6] = ["-m", "m", "--temperature", "0", "--max-tokens", "1"];

/// Has a model `m` whose answer to `hello` starts with [`CLEAR`], since that is how its first token is spelled.
fn cli_with_a_model_that_clears_the_screen() -> Cli {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    let reply = cli.ok(&[&["run", "hello", "--json"][..], &ONE_GREEDY_TOKEN].concat(), "").records().remove(0);
    let mut tokenizer = read_json(&format!("{}/tokenizer.json", model("llama")));
    let vocabulary = tokenizer["model"]["vocab"].as_object_mut().unwrap();
    vocabulary.retain(|_, id| *id != reply["token_ids"][0]);
    // A byte-level vocabulary writes the byte 0x1b as this letter.
    vocabulary.insert(CLEAR.replace('\x1b', "ě"), reply["token_ids"][0].clone());
    cli.write("m/tokenizer.json", tokenizer.to_string());
    cli
}

#[test]
fn an_escape_code_in_a_reply_is_shown_on_a_terminal_and_not_obeyed() {
    let cli = cli_with_a_model_that_clears_the_screen();
    let mut terminal = Terminal::open(&cli, &ONE_GREEDY_TOKEN);
    let live = terminal.press("hello\r").read_until("computed");
    let history = terminal.prompt().press("/history\r").read_until(READY);
    terminal.leave();
    assert_eq!(cli.exported("a")[1]["content"], CLEAR);
    for screen in [live, history] {
        assert!(screen.contains(CLEAR_SHOWN), "{screen:?}");
        assert!(!screen.contains(CLEAR), "{screen:?}");
    }
}

#[test]
fn redirected_output_has_the_exact_reply_and_no_other_escape_codes() {
    let cli = cli_with_a_model_that_clears_the_screen();
    let script = format!("hello\n/edit 1 hello {CLEAR}\n/fork b\n/history\n/tree\n/context\n/nope\n");
    let ran = cli.ok(&[&["chat"][..], &ONE_GREEDY_TOKEN].concat(), &script);
    let (reply, views) = ran.out.split_once('\n').unwrap();
    assert_eq!(reply, CLEAR);
    assert!(views.contains(&format!("1> hello {CLEAR_SHOWN}\n{CLEAR_SHOWN}")), "{views:?}");
    assert!(!views.contains('\x1b'), "{views:?}");
    assert!(!ran.err.contains('\x1b'), "{:?}", ran.err);
}

#[test]
fn the_text_of_a_command_may_span_lines() {
    let cli = Cli::new("llama");
    let mut terminal = Terminal::open(&cli, &["--max-tokens", "2"]);
    terminal.press("/system \"\"\"\rone\r/two\r\"\"\"\r").expect("set the system prompt").prompt();
    terminal.press("a docstring opens with \"\"\"\r").expect("computed").prompt();
    terminal.press("/edit-reply 1 \"\"\"three\rfour\"\"\"\r").expect("edited turn 1").prompt().leave();
    let texts: Vec<_> = cli.exported("a").into_iter().map(|mut message| message["content"].take()).collect();
    assert_eq!(texts, ["one\n/two", "a docstring opens with \"\"\"", "three\nfour"]);
}

#[test]
fn forgetting_a_text_shows_what_will_go_and_keeps_neither_a_mistyped_line_nor_its_own() {
    let cli = Cli::new("llama");
    let mut terminal = Terminal::open(&cli, &["--max-tokens", "2"]);
    terminal.press("my key is xylophone\r").expect("computed").prompt();
    terminal.press("hello\r").expect("computed").prompt();
    terminal.press("/search xylo\r").expect("my key is").prompt();
    terminal.press("/erase 1\r").expect("still stored").prompt();
    terminal.press("/forgte --text xylophone\r").expect("there is no command /forgte; /help").prompt();
    terminal.press("/forget --text xylophone\r").expect("out of view").expect("my key is");
    terminal.expect("2 messages and 2 typed lines").press("n\r").expect("nothing was forgotten").prompt();
    terminal.press("/forget --text xylophone\r").expect("[y/N]").press("y\r").expect("for good · 1 turn").prompt();
    terminal.press(UP).expect("/erase 1").press(CTRL_C).prompt();
    assert!(!terminal.press("/clear\r").read_until("cleared;").contains("still stored"));
    terminal.prompt().leave();
    assert!(!file_holds(&cli.path("home/chats.sqlite"), b"xylo"));
}
