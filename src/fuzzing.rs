//! Entry points for the fuzz targets, which exist only in a fuzzing build.

use crate::{Device, Host, Message, Options, Runtime};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

static HOST: LazyLock<Host> = LazyLock::new(|| Host::new(256 << 20).unwrap());
static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Runs one of the tiny GGUF files, which the first byte picks, with the other bytes written over its beginning.
pub fn gguf(bytes: &[u8]) {
    let Some((fixture, start)) = pick("gguf", bytes, |path| path.extension().is_some_and(|end| end == "gguf")) else {
        return;
    };
    let _ = crate::model::gguf::check_start(start);
    let sound = fs::read(fixture).unwrap();
    let path = SCRATCH.path().join("model.gguf");
    fs::write(&path, [start, sound.get(start.len()..).unwrap_or_default()].concat()).unwrap();
    run(&path);
}

/// Runs one of the tiny checkpoints, which the first byte picks, with the other bytes as its configuration.
pub fn config(bytes: &[u8]) {
    let Some((fixture, config)) = pick("models", bytes, Path::is_dir) else { return };
    let copy = SCRATCH.path().join(fixture.file_name().unwrap());
    if fs::create_dir(&copy).is_ok() {
        for file in crate::files::entries(&fixture) {
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
    }
    fs::write(copy.join("config.json"), config).unwrap();
    run(&copy);
}

fn pick<'a>(folder: &str, bytes: &'a [u8], is_model: fn(&Path) -> bool) -> Option<(PathBuf, &'a [u8])> {
    let (&choice, rest) = bytes.split_first()?;
    let all = crate::files::entries(&Path::new(FIXTURES).join(folder)).map(|entry| entry.path());
    let mut fixtures: Vec<PathBuf> = all.filter(|path| is_model(path)).collect();
    fixtures.sort();
    Some((fixtures.swap_remove(usize::from(choice) % fixtures.len()), rest))
}

/// Any error will do. The fuzzer sees a panic on any thread, even one that is caught.
fn run(model: &Path) {
    let mut options = Options::new(model.to_str().unwrap());
    options.device = Device::Cpu;
    options.threads = Some(1);
    let Ok(runtime) = Runtime::open_on(&HOST, options) else { return };
    let mut settings = runtime.settings();
    settings.seed = Some(1);
    settings.max_tokens = Some(2);
    let _ = runtime.reply(&[Message::user("hi é")], &settings, |_| ControlFlow::Continue(()));
}

/// Reads bytes as a prompt file of each format.
pub fn prompt_file(bytes: &[u8]) {
    crate::batch::parse_every_way(bytes);
}

/// Reads bytes as a K/V file. What comes out can never be larger than what went in.
pub fn kv_file(mut bytes: &[u8]) {
    let len = bytes.len();
    if let Ok(header) = crate::cache::disk::file::Header::read(&mut bytes, len as u64) {
        header.label.id();
        assert!(header.read_layers(&mut bytes).is_ok_and(|layers| layers.len() < len));
    }
}
