//! What `/browse`, `/takes`, `/tokens` and `/copy` put on a real pseudo-terminal.

use crate::pty::*;
use crate::support::*;
use serde_json::{Value, json};

const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const OTHER_SCREEN_LEFT: &str = "\x1b[?1049l";
/// The last line that a frame draws.
const KEYS: &str = "q leave";

/// The chat `a`, whose turn 2 has another reply on the branch `blue`.
fn cli_with_branches() -> Cli {
    let cli = Cli::new("llama");
    let script = "first\n/edit-reply 1 one\nsecond\n/edit-reply 2 the red fox\n\
                  /fork blue\n/edit-reply 2 the blue fox\n/switch main\nthird\n/edit-reply 3 a needle\n";
    cli.json(&["chat", "-s", "a"], script);
    cli
}

fn texts(cli: &Cli) -> Vec<Value> {
    cli.exported("a").into_iter().map(|mut message| message["content"].take()).collect()
}

impl Terminal {
    fn browse(&mut self) -> &mut Self {
        self.press("/browse\r").expect(LINE_TAKEN).see(KEYS)
    }

    fn quit(&mut self, keys: &str) -> &mut Self {
        self.press(keys).expect(OTHER_SCREEN_LEFT).prompt()
    }

    /// Presses keys that end the full screen, and waits for the prompt.
    fn choose(&mut self, keys: &str, outcome: &str) -> &mut Self {
        self.press(keys).expect(OTHER_SCREEN_LEFT).expect(outcome).prompt()
    }
}

#[test]
fn the_tree_previews_searches_and_compares_and_enter_goes_there() {
    let cli = cli_with_branches();
    let mut terminal = Terminal::open_wide(&cli, 80, &[]);
    terminal.browse().see("› 3 third → a needle [*main]").see("turn 3 of main");
    terminal.press("/ONE\r").see("match 1 of 1").see("› 1 first");
    terminal.press(DOWN).see("› ├─ 2 second → the blue fox");
    terminal.press("c").press(RIGHT).see("the [-blue-]{+red+} fox");
    terminal.press("c").choose(&format!("{RIGHT}\r"), "now on blue");
    assert!(!terminal.screen().alternate_screen());
    assert_eq!(texts(&cli), ["first", "one", "second", "the blue fox"]);

    terminal.browse().choose("gj\r", "now on the new branch fork-1");
    assert_eq!(texts(&cli), ["first", "one"]);
    terminal.press("/undo\r").expect("undid /fork · 2 turns").prompt().leave();
}

#[test]
fn keys_in_the_tree_erase_undo_edit_and_retry() {
    let cli = cli_with_branches();
    let mut terminal = Terminal::open_wide(&cli, 160, &[]);
    terminal.browse().press("kx").expect(OTHER_SCREEN_LEFT).see("erased turn 2; u undoes that");
    assert_eq!(texts(&cli), ["first", "one", "third", "a needle"]);
    terminal.press("u").expect(OTHER_SCREEN_LEFT).see("row 4 of 5").see("undid /erase");
    terminal.press("\x1b[200~xx\x1b[201~").choose("E", "press Enter");
    terminal.press(" ran\r").expect("edited turn 2").prompt();
    terminal.browse().choose("e", "press Enter").press("!\r").expect("edited turn 3").prompt();
    assert_eq!(texts(&cli), ["first", "one", "second", "the red fox ran", "third!", "a needle"]);
    terminal.browse().choose("gjr", "stays on the branch take-1").leave();
    assert_eq!(texts(&cli).len(), 2);
}

#[test]
fn a_thousand_turns_of_wide_characters_fit_a_window_that_is_resized() {
    let cli = Cli::new("llama");
    let turn = |number: usize| {
        let question = json!({ "role": "user", "content": format!("{} \x1b[2J", "日本語の質問🎉".repeat(20)) });
        [question, json!({ "role": "assistant", "content": format!("answer {number}") })]
    };
    cli.ok(&["sessions", "import", "-", "a"], &json!((1..=1000).flat_map(turn).collect::<Vec<_>>()).to_string());
    let mut terminal = Terminal::open_wide(&cli, 80, &["--no-background"]);
    terminal.browse().see("row 1001 of 1001").see("→ answer 1000 [*main]").see("␛[2J");
    terminal.press("/answer 500\r").see("row 501 of 1001").see("→ answer 500");
    terminal.resize(20, 160).see("│ 日本語").see("match 1 of 1");
    assert_contains(&terminal.lines()[19], "match 1 of 1");
    terminal.resize(3, 8).see("match 1").resize(40, 80).press("g").see("row 1 of 1001");
    terminal.quit("q").leave();
}

#[test]
fn the_terminal_is_given_back_however_the_tree_ends() {
    let cli = cli_with_branches();
    for signal in ["TERM", "HUP"] {
        let mut terminal = Terminal::open(&cli, &[]);
        terminal.browse();
        assert!(terminal.screen().alternate_screen());
        assert!(!terminal.is_cooked());
        terminal.end_by(signal);
        assert!(!terminal.screen().alternate_screen());
        assert!(!terminal.screen().hide_cursor());
        assert!(terminal.is_cooked());
    }
    let mut terminal = Terminal::open(&cli, &[]);
    terminal.browse().quit("qxx").browse().quit(CTRL_C).leave();
    assert_eq!(texts(&cli).len(), 6, "keys that were left over have erased a turn");
    assert!(terminal.is_cooked());
}

#[test]
fn takes_are_side_by_side_where_there_is_room() {
    for (columns, takes_in_first_row) in [(50, 1), (80, 2), (160, 4)] {
        let cli = Cli::new("llama");
        let mut terminal = Terminal::open_wide(&cli, columns, &["--max-tokens", "6"]);
        terminal.press("hello\r").expect("/continue goes on").prompt();
        terminal.press("/takes 3\r").expect("/pick K chooses one").prompt();
        let lines = terminal.lines();
        let heading = lines.iter().find(|line| line.starts_with("[1] current")).unwrap();
        assert_eq!(heading.matches("seed").count(), takes_in_first_row, "{heading}");
        terminal.see("[4]").press("/pick 3\r").expect("take 3 is now the reply").prompt().leave();
    }
}

#[test]
fn tokens_are_shaded_and_say_the_same_without_color() {
    let shown = |no_color: &str, columns| {
        let mut cli = Cli::new("llama");
        cli.variables.push(("NO_COLOR", no_color.into()));
        let mut terminal = Terminal::open_wide(&cli, columns, &["--max-tokens", "6"]);
        terminal.press("hello\r").expect("computed").prompt();
        let output = terminal.press("/tokens\r").expect(LINE_TAKEN).read_until(READY);
        let lines: Vec<String> = terminal.lines().into_iter().skip_while(|line| !line.contains("/tokens")).collect();
        (output.contains("\x1b[31m"), lines.into_iter().take_while(|line| !line.contains("--at")).collect::<Vec<_>>())
    };
    for columns in [80, 160] {
        let (has_red, colored) = shown("", columns);
        assert!(has_red);
        assert_eq!(shown("1", columns), (false, colored.clone()));
        assert_contains(&colored[1], "1?");
        assert_contains(&colored.join("\n"), "runners-up");
    }
}

#[test]
fn a_reply_is_copied_through_the_terminal() {
    let cli = cli_with_branches();
    let mut terminal = Terminal::open(&cli, &[]);
    terminal.press("/copy\r").expect("\x1b]52;c;YSBuZWVkbGU=\x07").prompt();
    terminal.press("/copy 1\r").expect("\x1b]52;c;b25l\x07").prompt().leave();
}
