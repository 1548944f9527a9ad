//! Forgetting: what each way takes and spares, and that no other process brings it back.

use crate::gate::Gate;
use crate::secret::*;
use crate::support::*;
use retake::{Chat, ErrorKind, Event, Forget, Home, Host, Options, Prompt, Role, Runtime};
use serde_json::Value;

/// On a host of its own, it stands for a process: it shares only the files.
fn with_home(cli: &Cli) -> Runtime {
    let mut options = Options::new(model("llama"));
    options.threads = Some(1);
    options.device = retake::Device::Cpu;
    options.home = Some(Home::at(cli.path("home")));
    Runtime::open_on(&Host::new(1 << 30).unwrap(), options).unwrap()
}

fn open_chat(cli: &Cli) -> Chat {
    let mut chat = Chat::open(&with_home(cli), "a").unwrap();
    chat.reopen_with(seeded(1, 8)).unwrap();
    chat
}

fn converse(cli: &Cli, script: &str) -> Vec<Value> {
    let records = cli.json(&["chat", "-s", "a"], &script.replace("SECRET", SECRET));
    assert!(records.iter().all(|record| record["type"] != "error"), "{records:?}");
    records
}

/// The system prompt and the questions.
fn asked(cli: &Cli) -> Vec<String> {
    let messages = cli.exported("a").into_iter().filter(|message| message["role"] != "assistant");
    messages.map(|message| string(&message, "content").into()).collect()
}

#[test]
fn a_secret_out_of_view_is_reached_by_its_text_and_as_hidden() {
    let scripts = [
        "one\nis SECRET\ntwo\n/erase 2\n",
        "is SECRET\n/clear\none\ntwo\n",
        "one\nis SECRET\n/undo\ntwo\n",
        "one\n/fork b\nis SECRET\n/switch main\n/drop b\ntwo\n",
        "one\nis SECRET\n/edit 2 two\n",
        "one\n/edit-reply 1 is SECRET\ntwo\n/edit-reply 1 fine\n",
        "/system is SECRET\none\n/system off\ntwo\n",
    ];
    for script in scripts {
        for command in ["/forget --text SECRET\n", "/forget --hidden\n"] {
            let cli = Cli::new("llama");
            converse(&cli, script);
            let in_view = cli.exported("a");
            assert_in_store_and_kv(&cli);
            converse(&cli, command);
            assert_no_trace(&cli);
            assert_eq!(cli.exported("a"), in_view, "{script:?} {command}");
            assert_eq!(asked(&cli), ["one", "two"]);

            let walk = format!("/verify\n{}{}", "/undo\n/history\n".repeat(8), "/redo\n/history\n".repeat(8));
            let shown = cli.ok(&["chat", "-s", "a", "--json"], &walk);
            assert!(!shown.out.contains(SECRET), "{}", shown.out);
            assert_eq!(cli.exported("a"), in_view, "{script:?} {command}");
        }
    }
}

#[test]
fn a_text_in_view_takes_its_turns_and_no_others() {
    let cli = Cli::new("llama");
    converse(&cli, "/system be SECRET\none\nis SECRET\ntwo\nthree\n/edit-reply 4 a SECRET\n/forget --text SECRET\n");
    assert_no_trace(&cli);
    assert_eq!(asked(&cli), ["one", "two"]);
    // The fourth turn had an earlier version that is clean.
    converse(&cli, "/undo\n");
    assert_eq!(asked(&cli), ["one", "two", "three"]);
}

#[test]
fn an_undo_passes_over_an_erase_of_what_is_destroyed() {
    let cli = Cli::new("llama");
    converse(&cli, "one\nis SECRET\n/erase 2\n/forget --hidden\n/undo\n");
    assert_eq!(asked(&cli), [""; 0]);
}

#[test]
fn forgetting_the_system_prompt_takes_its_earlier_versions_and_spares_another_branchs_own() {
    let cli = Cli::new("llama");
    converse(&cli, "/system is SECRET\none\n/fork b\n/system for b\n/switch main\n/system later\ntwo\n");
    assert_in_store_and_kv(&cli);
    converse(&cli, "/forget system\n");
    assert_no_trace(&cli);
    assert_eq!(asked(&cli), ["one", "two"]);
    converse(&cli, "/switch b\n");
    assert_eq!(asked(&cli), ["for b", "one"]);
}

#[test]
fn what_is_left_elsewhere_is_named() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "other"], &format!("{SECRET}\n"));
    cli.ok(&["cache", "add", "handbook", "--system", SECRET], "");
    let records = converse(&cli, "SECRET\n/mark SECRET\n/forget --text SECRET\n");
    for words in ["forgot 2 messages", "a name or a setting of this chat", "(other)", "(handbook)"] {
        assert_contains(string(&records[2], "message"), words);
    }
    assert!(!records[2].to_string().contains(SECRET));
}

#[test]
fn forgetting_what_is_hidden_names_the_branches_that_still_show_an_erased_turn() {
    let cli = Cli::new("llama");
    let records = converse(&cli, "one\n/mark early\nis SECRET\n/retry\n/erase 2\n/forget --hidden\n");
    assert_contains(string(&records[5], "message"), "shown only on take-1 stays");
    converse(&cli, "/drop take-1\n/forget --hidden\n");
    assert_no_trace(&cli);
}

#[test]
fn a_forget_after_a_space_is_not_stored_as_a_message() {
    let cli = Cli::new("llama");
    let records = cli.json(&["chat", "-s", "a"], &format!("one\n /forget --text {SECRET}\n"));
    assert_contains(string(&records[1], "message"), "space");
    assert_no_trace(&cli);
}

#[test]
fn a_preview_names_what_goes_and_changes_nothing() {
    let cli = Cli::new("llama");
    converse(&cli, "/system be SECRET\nis SECRET\n/clear\n");
    let mut chat = open_chat(&cli);
    chat.note_typed_line(&format!("/sytem {SECRET}")).unwrap();
    chat.note_typed_line("/tree").unwrap();
    let what = Forget::Text(SECRET.into());
    let loss = chat.would_destroy(&what).unwrap();
    let roles = |messages: &[retake::Message]| messages.iter().map(|message| message.role).collect::<Vec<_>>();
    assert_eq!((roles(&loss.shown), roles(&loss.hidden)), (vec![Role::System], vec![Role::User, Role::Assistant]));
    assert_eq!(loss.typed_lines, 1);
    assert_in_store_and_kv(&cli);
    assert_eq!(chat.destroy(&what).unwrap(), loss);
    assert_no_trace(&cli);
    assert_eq!(refusal(chat.destroy(&Forget::Text(" ".into()))), ErrorKind::Setting);
}

#[test]
fn a_killed_editors_copy_goes_even_if_no_message_does() {
    let cli = Cli::new("llama");
    std::fs::create_dir_all(cli.path("home/scratch/left")).unwrap();
    cli.write("home/scratch/left/message.md", SECRET);
    assert!(open_chat(&cli).destroy(&Forget::Text(SECRET.into())).unwrap().is_empty());
    assert_no_trace(&cli);
}

#[test]
fn a_process_that_is_replying_writes_nothing_of_what_is_forgotten_meanwhile() {
    for way in ["turn", "chat"] {
        let cli = Cli::new("llama");
        converse(&cli, "one\nis SECRET\n");
        let chats = Home::at(cli.path("home")).chats().unwrap();
        let mut replier = open_chat(&cli);
        let mut forgetter = open_chat(&cli);
        let runtime = replier.runtime().clone();
        let mut is_done = false;

        let gate = Gate::hold(&runtime);
        let meanwhile = |event: Event| {
            if !std::mem::replace(&mut is_done, true) {
                if way == "turn" {
                    forgetter.forget(2..=2).unwrap()
                } else {
                    chats.remove("a").unwrap()
                }
                assert_no_trace(&cli);
                gate.open();
            }
            go_on(event)
        };
        assert!(replier.send("three", meanwhile).is_err());
        runtime.flush();
        assert_no_trace(&cli);

        let goes_on = replier.send("four", go_on);
        runtime.flush();
        assert_no_trace(&cli);
        assert_eq!(goes_on.is_ok(), way == "turn");
        assert_eq!(cli.kv_files().is_empty(), way == "chat");
    }
}

#[test]
fn a_chat_that_is_removed_elsewhere_says_so_and_can_still_be_read_and_left() {
    let cli = Cli::new("llama");
    let mut chat = cli.chat(&["-s", "a"]);
    chat.send(&format!("is {SECRET}"));
    chat.receive().unwrap();
    cli.ok(&["sessions", "rm", "a"], "");
    chat.send("more\n/history\n/exit");
    assert_contains(string(&chat.receive().unwrap(), "message"), "nothing more of it is saved");
    assert_eq!(chat.receive().unwrap()["type"], "history");
    chat.child.wait().unwrap();
    assert_no_trace(&cli);
}

#[test]
fn a_prefix_that_is_removed_while_in_use_is_not_written_again() {
    let cli = Cli::new("llama");
    cli.ok(&["cache", "add", "p", "--system", &format!("the word is {SECRET}")], "");
    let runtime = with_home(&cli);
    let preset = runtime.use_prefix(&Home::at(cli.path("home")).prefix("p").unwrap(), seeded(1, 8)).unwrap();
    let ask = |question: &str| {
        runtime.submit(preset.request(Prompt::question(question))).unwrap().wait().unwrap();
        runtime.flush();
    };
    ask("one");
    assert_in_store_and_kv(&cli);
    cli.ok(&["cache", "rm", "p"], "");
    ask("two");
    assert_no_trace(&cli);
}

#[test]
fn pages_that_a_chat_writes_again_are_its_own_whoever_computed_them() {
    let cli = Cli::new("llama");
    let mut chat = open_chat(&cli);
    let mut first = Chat::open(chat.runtime(), "first").unwrap();
    first.set_settings(seeded(1, 8)).unwrap();
    first.send(SECRET, go_on).unwrap();
    let chats = Home::at(cli.path("home")).chats().unwrap();
    chats.remove("first").unwrap();
    chat.send(SECRET, go_on).unwrap();
    chat.runtime().flush();
    assert_in_store_and_kv(&cli);
    chats.remove("a").unwrap();
    assert_no_trace(&cli);
}

#[test]
fn an_open_editor_is_named_as_what_is_left_and_cannot_store_the_text_again() {
    let mut cli = Cli::new("llama");
    converse(&cli, "one\nis SECRET\nthree\n");
    cli.write("editor", "touch opened; until [ -e close ]; do sleep 0.01; done; echo more >>\"$1\"");
    cli.variables.push(("VISUAL", "sh editor".into()));
    let mut editing = cli.chat(&["-s", "a", "--no-background"]);
    editing.send("/edit 2");
    wait_until("the editor is open", || cli.path("opened").exists());

    let left = open_chat(&cli).forget(2..=2).unwrap_err();
    cli.write("close", "");
    assert_contains(&left.to_string(), "the editor is still open");
    assert_contains(string(&editing.receive().unwrap(), "message"), "the edit wasn't saved");
    assert_eq!(asked(&cli), ["one", "three"]);
    assert_no_trace(&cli);
}

#[test]
fn an_edit_follows_its_turn_when_another_process_moves_it() {
    let cli = Cli::new("llama");
    converse(&cli, "one\ntwo\nthree\n");
    let mut editing = open_chat(&cli);
    converse(&cli, "/erase 1\n");
    editing.edit(2, "edited").unwrap();
    assert_eq!(asked(&cli), ["edited", "three"]);
}

#[test]
fn a_start_that_cannot_look_for_unfinished_removals_says_so() {
    let cli = Cli::new("llama");
    std::fs::create_dir_all(cli.path("home/chats.sqlite")).unwrap();
    assert_contains(&cli.ok(&["models"], "").err, "for removals to finish");
}

#[test]
fn kv_that_a_run_made_of_the_same_text_goes_and_another_chats_stays() {
    let cli = Cli::new("qwen3");
    let other = ["chat", "-s", "other", "--no-background", "--system", "Be brief, and plain in all that you say."];
    cli.json(&other, "one\n");
    let system = format!("the word is {SECRET}");
    cli.json(&["run", "another question", "--system", &system], "");
    assert!(!traces(&cli).is_empty());
    converse(&cli, &format!("/system {system}\n/forget system\n"));
    assert_no_trace(&cli);
    let again = &cli.json(&other[..4], "/undo\none\n")[1];
    assert_eq!(number(again, "disk_tokens"), number(again, "prompt_tokens") - 1);
}
